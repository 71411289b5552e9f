//! Making a call so that, among all who change the folder, it happens as if it were alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::Session;
use crate::effects::{Called, Catalog, Done, Door, Pending, Question, Stop, Stream};
use crate::gates::Tier;
use crate::workflow::SingleCall;
use crate::workspace::{FolderLock, Stage};

/// Asking the store takes as long as a small call does, so calls in a row share one answer.
const RECOVERY_INTERVAL: Duration = Duration::from_millis(5);

pub enum Made {
    /// It changed no file, and that is the end of it.
    Settled(Arc<Called>),
    /// It has changed files, has a price or must wait, all of which take a run.
    NeedsRun(SingleCall),
}

impl Session {
    pub(super) async fn make(
        &self,
        catalog: &Catalog,
        tool: &str,
        arguments: Value,
    ) -> Result<Made> {
        self.finish_cut_off_applies()?;
        // Only a run has a budget to charge.
        if self.gates.tools.terms(tool).price() > 0.0 {
            return Ok(self.unmade(tool, arguments));
        }
        let (mut result, mut lock) = (self.through_door(catalog, tool, arguments).await, None);
        if let Ok(first) = &result
            && !(first.done.outcome.ok && first.done.changes.is_empty())
            && !first.done.sent
            && catalog.tools[tool].tier() != Tier::High
        {
            (result, lock) = Box::pin(self.without_race(catalog, first.clone())).await?;
        }
        match result {
            Ok(called) if called.done.changes.is_empty() => {
                called.done.state.commit(&self.runs.store)?;
                Ok(Made::Settled(called))
            }
            Ok(called) => {
                let (tool, arguments, results) = (tool.into(), called.arguments.clone(), None);
                Ok(Made::NeedsRun(SingleCall {
                    tool,
                    arguments,
                    made: Some(called),
                    lock,
                    results,
                }))
            }
            Err(Stop::Waiting(ref waiting))
                if let [Pending { question: Question::Call { arguments, .. }, .. }] =
                    &waiting[..] =>
            {
                Ok(self.unmade(tool, arguments.clone()))
            }
            Err(Stop::Fatal(error)) => Err(error),
            Err(_) => Err(anyhow!("a call with no journal can wait only for approval")),
        }
    }

    /// The first try stands if all that it read is still so. Otherwise the call is made again,
    /// under the lock, where it cannot lose a second time.
    async fn without_race(
        &self,
        catalog: &Catalog,
        first: Arc<Called>,
    ) -> Result<(Result<Arc<Called>, Stop>, Option<FolderLock>)> {
        let Done { changes, reads, state, .. } = &first.done;
        if changes.is_empty() && !reads.is_stale() {
            return Ok((Ok(first), None));
        }
        let (workspace, mut is_lost) = (&self.around.workspace, changes.has_raced());
        let lock = match FolderLock::try_acquire(workspace, changes) {
            Some(lock) => lock,
            None => {
                // The lock's holder may be waiting for this call's state folder.
                is_lost |= state.take().is_some();
                FolderLock::acquire(workspace, changes).await?
            }
        };
        if !is_lost && !reads.is_stale() {
            return Ok((Ok(first), Some(lock)));
        }
        drop(state.take());
        Ok((self.through_door(catalog, &first.tool, first.arguments.clone()).await, Some(lock)))
    }

    async fn through_door(
        &self,
        catalog: &Catalog,
        tool: &str,
        arguments: Value,
    ) -> Result<Arc<Called>, Stop> {
        let (stream, results) = (&Stream::outside_run(), &self.results);
        let door = Door {
            tools: &catalog.tools,
            gates: &self.gates,
            stream,
            agent: "",
            books: None,
            results,
        };
        door.call(0, tool.into(), arguments, &Stage::default()).await
    }

    fn unmade(&self, tool: &str, arguments: Value) -> Made {
        let results = self.results.all();
        Made::NeedsRun(SingleCall { tool: tool.into(), arguments, made: None, lock: None, results })
    }

    fn finish_cut_off_applies(&self) -> Result<()> {
        let (mut last, now) = (self.last_recovery.lock(), Instant::now());
        if last.is_none_or(|last| now > last + RECOVERY_INTERVAL) {
            self.runs.finish_cut_off_applies(&self.around.workspace)?;
            *last = Some(now);
        }
        Ok(())
    }
}
