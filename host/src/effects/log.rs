//! A run's keyed log, which holds its messages, its blackboard and its task board.

use std::collections::BTreeMap;

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, Invocation, Record};

/// One version of one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// What it is filed under.
    pub key: String,
    /// From 1.
    pub version: u64,
    /// The agent that wrote it, or the stream if no agent did.
    pub by: String,
    /// What it holds.
    pub value: Value,
}

#[derive(Default)]
pub struct Entries(BTreeMap<String, Vec<Entry>>);

impl Entries {
    /// Oldest first.
    pub fn of(&self, key: &str) -> &[Entry] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn latest(&self) -> impl Iterator<Item = &Entry> {
        self.0.values().filter_map(|versions| versions.last())
    }

    fn push(&mut self, entry: Entry) {
        self.0.entry(entry.key.clone()).or_default().push(entry);
    }
}

pub struct Log(Mutex<Entries>);

impl Log {
    pub fn new(past: &[Record]) -> Self {
        let mut entries = Entries::default();
        past.iter().filter_map(|it| posted(&it.event)).for_each(|it| entries.push(it.clone()));
        Self(entries.into())
    }

    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock()
    }

    /// Adds the key and value that `decide` gives, with nothing able to come between. This is the
    /// `nth` entry of `call`, and is not added again if the call is resumed.
    pub fn post(
        &self,
        call: &Invocation,
        nth: usize,
        decide: impl FnOnce(&Entries) -> Result<(String, Value), String>,
    ) -> Result<Result<Entry, String>> {
        if let Some(entry) = call.stream.earlier(call.effect).iter().filter_map(posted).nth(nth) {
            return Ok(Ok(entry.clone()));
        }
        let mut entries = self.0.lock();
        let (key, value) = match decide(&entries) {
            Ok(decided) => decided,
            Err(why) => return Ok(Err(why)),
        };
        let version = entries.of(&key).len() as u64 + 1;
        let entry = Entry { key, version, by: call.author().into(), value };
        call.stream.append(&Event::Posted { effect: call.effect, entry: entry.clone() })?;
        entries.push(entry.clone());
        Ok(Ok(entry))
    }
}

fn posted(event: &Event) -> Option<&Entry> {
    if let Event::Posted { entry, .. } = event { Some(entry) } else { None }
}
