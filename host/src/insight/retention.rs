//! `gc`: old successes are reduced to their summary and costs, and what nothing names is freed.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;

use crate::effects::{Event, Record, StepOutcome, Stopped};
use crate::workflow::{RUN_STREAM, Report, Runs, Spec};

/// Another process may be about to name a file that it has just made.
const GRACE: Duration = Duration::from_secs(3600);

/// What collecting would remove.
#[derive(Default, Serialize)]
pub struct Garbage {
    /// The runs to reduce.
    pub runs: Vec<String>,
    /// The size of their journals.
    pub journal_bytes: u64,
    /// Old runs that stay whole, as they are marked for review, labelled bad, or hold unapplied changes.
    pub kept: usize,
    /// Records of calls outside runs, and cached replies.
    pub records: u64,
    /// Blobs, compiled code and leftovers.
    pub files: Vec<PathBuf>,
    /// Their size.
    pub file_bytes: u64,
    #[serde(skip)]
    before_ms: i64,
}

impl Runs {
    /// Finds what has been idle for `days`, and removes nothing.
    pub fn garbage(&self, days: u32) -> Result<Garbage> {
        let before_ms = jiff::Timestamp::now().as_millisecond() - i64::from(days) * 86_400_000;
        let mut garbage = Garbage {
            before_ms,
            records: self.store.old_records(before_ms)? as u64,
            ..Garbage::default()
        };
        for (run, bytes) in self.store.old_runs(before_ms)? {
            if self.may_reduce(&self.report(&run)?)? {
                garbage.runs.push(run);
                garbage.journal_bytes += bytes as u64;
            } else {
                garbage.kept += 1;
            }
        }
        garbage.files = self.store.alone(|alone| self.unused_files(&garbage.runs, alone))?;
        let entries = garbage.files.iter().flat_map(walkdir::WalkDir::new).flatten();
        garbage.file_bytes = entries
            .filter_map(|it| it.metadata().ok())
            .filter(|it| it.is_file())
            .map(|it| it.len())
            .sum();
        Ok(garbage)
    }

    /// Removes that, and nothing that has come into use since.
    pub fn collect(&self, garbage: &Garbage) -> Result<()> {
        garbage.runs.iter().try_for_each(|run| self.reduce(run))?;
        self.store.alone(|alone| {
            let unused: HashSet<_> = self.unused_files(&[], alone)?.into_iter().collect();
            for path in garbage.files.iter().filter(|it| unused.contains(*it)) {
                if path.is_dir() {
                    std::fs::remove_dir_all(path)
                } else {
                    std::fs::remove_file(path)
                }?;
            }
            Ok(())
        })?;
        self.store.drop_old_records(garbage.before_ms)
    }

    fn may_reduce(&self, report: &Report) -> Result<bool> {
        let is_applied =
            report.changes.iter().all(|it| it.applied) && report.facts.iter().all(|it| it.applied);
        Ok(report.review.is_empty()
            && report.good != Some(false)
            && (is_applied || Spec::read(&self.store, &report.run.id)?.recordings.is_some()))
    }

    fn reduce(&self, run: &str) -> Result<()> {
        // Since it was chosen, someone may have taken it up or undone it.
        let Ok(journal) = self.hold(run) else { return Ok(()) };
        let report = self.report(run)?;
        if self.store.applying_runs()?.iter().any(|it| it.0 == run) || !self.may_reduce(&report)? {
            return Ok(());
        }
        let past: Vec<Record> = journal.read()?;
        self.store_costs(run, &past)?;
        let stopped = Stopped {
            status: report.run.status,
            outcome: StepOutcome::done(report.output),
            ..Stopped::default()
        };
        let labels =
            past.into_iter().map(|it| it.event).filter(|it| matches!(it, Event::Labelled { .. }));
        let kept = labels.chain([
            Event::Reduced {
                usage: report.usage,
                usd: report.usd,
                estimated: report.usd_is_estimate,
            },
            Event::Stopped(stopped),
        ]);
        let rows =
            kept.map(|event| Ok((RUN_STREAM, (&event).into(), serde_json::to_string(&event)?)));
        self.store.reduce_run(journal.lease(), &rows.collect::<Result<Vec<_>>>()?)
    }

    /// As things will be once the runs `reduced` are.
    fn unused_files(&self, reduced: &[String], alone: bool) -> Result<Vec<PathBuf>> {
        let reduced: HashSet<_> = reduced.iter().map(String::as_str).collect();
        let mut named = self.store.named_blobs(&reduced)?;
        named.extend(self.registry.pins()?.values().map(|pin| pin.digest.hex()));
        let is_unused = |folder: &str, name: &str| match folder {
            "blobs" | "unpacked" => !named.contains(name),
            "cache" => !self
                .registry
                .sandbox
                .compiled_from(name)
                .is_some_and(|digest| named.contains(digest)),
            "runs" => reduced.contains(name) || self.store.run_spec(name).is_err(),
            // Another process may hold these open.
            _ => alone,
        };
        let is_settled =
            |changed: SystemTime| alone || changed.elapsed().is_ok_and(|age| age > GRACE);
        let mut unused = Vec::new();
        for folder in ["blobs", "unpacked", "cache", "runs", "tmp", "leases"] {
            for entry in self.store.home().join(folder).read_dir().into_iter().flatten().flatten() {
                if is_unused(folder, &entry.file_name().to_string_lossy())
                    && entry.metadata()?.modified().is_ok_and(is_settled)
                {
                    unused.push(entry.path());
                }
            }
        }
        Ok(unused)
    }
}
