//! The times that a guest sets on files. They last for its call, since a layer has no times.

use std::collections::HashMap;
use std::time::SystemTime;

use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types::NewTimestamp;

use crate::workspace::Stat;

/// By each file's identity.
#[derive(Default)]
pub struct FileTimes(HashMap<u64, Setting>);

struct Setting {
    /// The file's own size and time when this was set. A write changes them, and so ends this.
    over: (u64, SystemTime),
    times: Times,
}

#[derive(Clone, Copy)]
pub struct Times {
    pub accessed: Option<Datetime>,
    pub modified: Option<Datetime>,
}

impl FileTimes {
    pub fn of(&self, stat: &Stat) -> Times {
        match self.0.get(&stat.identity) {
            Some(setting) if setting.over == (stat.size, stat.modified) => setting.times,
            _ => {
                let own = stat.modified.try_into().ok();
                Times { accessed: own, modified: own }
            }
        }
    }

    pub fn set(&mut self, stat: &Stat, accessed: NewTimestamp, modified: NewTimestamp) {
        let chosen = |new, old| match new {
            NewTimestamp::NoChange => old,
            NewTimestamp::Now => SystemTime::now().try_into().ok(),
            NewTimestamp::Timestamp(time) => Some(time),
        };
        let old = self.of(stat);
        let times = Times {
            accessed: chosen(accessed, old.accessed),
            modified: chosen(modified, old.modified),
        };
        self.0.insert(stat.identity, Setting { over: (stat.size, stat.modified), times });
    }
}
