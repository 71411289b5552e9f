//! What a guest may use.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmtime::ResourceLimiter;

use super::engine::{INSTANCES_EACH, MEMORIES_EACH, TABLE_ELEMENTS, TABLES_EACH};
use crate::workspace::Quota;

/// The `[limits]` table of the settings. Each applies to one call, phase or compilation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Wall time of a tool call, sleeping and waiting included.
    pub call_seconds: Seconds,
    /// A phase's own time, without what its model and tools take.
    pub phase_seconds: Seconds,
    /// All of an instance's memories and tables together.
    pub memory_mib: u32,
    /// Bytes written, holes included, and saved copies of the files that are replaced.
    pub write_mib: u32,
    /// Files and folders created, changed or removed.
    pub write_files: u32,
    /// A call's arguments, and its result.
    pub result_mib: u32,
    /// How much of a guest's stdout and stderr is kept.
    pub log_kib: u32,
    /// Open files, streams and other resources.
    pub handles: u32,
    /// One request's or response's body.
    pub http_body_mib: u32,
    /// Requests in a call, redirects included.
    pub http_requests: u32,
    /// A component's file.
    pub component_mib: u32,
    /// Wall time of the compiler.
    pub compile_seconds: Seconds,
    /// Memory of the compiler.
    pub compile_mib: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            call_seconds: Seconds(30.0),
            phase_seconds: Seconds(30.0),
            memory_mib: 256,
            write_mib: 512,
            write_files: 10_000,
            result_mib: 16,
            log_kib: 16,
            handles: 512,
            http_body_mib: 16,
            http_requests: 100,
            component_mib: 128,
            compile_seconds: Seconds(180.0),
            compile_mib: 4096,
        }
    }
}

impl Limits {
    pub(crate) fn component_bytes(&self) -> usize {
        mib(self.component_mib)
    }

    pub(crate) fn too_large(&self) -> String {
        format!("it is larger than {} MiB (limits.component_mib)", self.component_mib)
    }

    pub(crate) fn write_bytes(&self) -> u64 {
        mib(self.write_mib) as u64
    }

    /// What one call may write.
    pub(crate) fn quota(&self) -> Quota {
        Quota::new(self.write_bytes(), self.write_files.into())
    }

    pub(crate) fn result_bytes(&self) -> usize {
        mib(self.result_mib)
    }
}

pub fn mib(count: u32) -> usize {
    (count as usize) << 20
}

/// A length of time that is positive, and at most a year.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Seconds(f64);

impl Seconds {
    /// The same length of time.
    pub fn duration(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }
}

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        match seconds > 0.0 && seconds <= 31_536_000.0 {
            true => Ok(Self(seconds)),
            false => Err("a number of seconds must be above 0, and at most a year"),
        }
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} s", self.0)
    }
}

/// Ends a call. It reads as the end of a sentence about the skill.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OverLimit(pub String);

/// Wasmtime's own limiter judges each memory and table alone. This one sums them.
pub struct MemoryMeter {
    pub limit_mib: u32,
    pub used: usize,
}

impl MemoryMeter {
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > mib(self.limit_mib) {
            let limit = self.limit_mib;
            return Err(OverLimit(format!(
                "used more than {limit} MiB of memory (limits.memory_mib)"
            ))
            .into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryMeter {
    fn memory_growing(
        &mut self,
        now: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(wanted - now)
    }

    fn table_growing(
        &mut self,
        now: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if wanted > TABLE_ELEMENTS {
            return Err(OverLimit(format!(
                "wanted a table of more than {TABLE_ELEMENTS} elements"
            ))
            .into());
        }
        self.grow((wanted - now) * size_of::<usize>())
    }

    fn instances(&self) -> usize {
        INSTANCES_EACH as usize
    }

    fn tables(&self) -> usize {
        TABLES_EACH as usize
    }

    fn memories(&self) -> usize {
        MEMORIES_EACH as usize
    }
}
