//! Notices when a context goes round in circles.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Called, SUBMIT};
use crate::store::Digest;

const WARN_AT: u32 = 3;
const END_AT: u32 = 5;

#[derive(Default)]
pub struct Loops {
    seen: HashSet<Digest>,
    /// How often each call has failed in the same way since the files last took a new turn.
    failures: HashMap<Digest, u32>,
    /// Batches in a row that brought nothing new.
    idle: u32,
}

impl Loops {
    /// Takes in a batch of calls. Gives a correction for the model, or why the attempt must end.
    pub fn watch(&mut self, batch: &[Arc<Called>]) -> Result<Option<&'static str>, String> {
        let (mut is_new, mut worst) = (false, (0, ""));
        let mut failed = HashSet::new();
        for called in batch {
            let Called { tool, arguments, done, .. } = &**called;
            let what = serde_json::to_vec(&(tool, arguments, &done.outcome, &done.changes));
            let what = Digest::of(&what.expect("it has been journaled"));
            // Invalid submissions have a limit of their own.
            if self.seen.insert(what) || (tool == SUBMIT && !done.outcome.ok) {
                is_new = true;
                if !done.changes.is_empty() {
                    self.failures.clear();
                }
            }
            if !done.outcome.ok && tool != SUBMIT && failed.insert(what) {
                let count = self.failures.entry(what).or_default();
                *count += 1;
                worst = worst.max((*count, tool));
            }
        }
        self.idle = if is_new { 0 } else { self.idle + 1 };
        match (worst, self.idle) {
            ((END_AT.., tool), _) => {
                Err(format!("made the same failing call to `{tool}` {END_AT} times"))
            }
            (_, END_AT..) => {
                Err(format!("went round in circles: {END_AT} replies in a row brought nothing new"))
            }
            ((WARN_AT.., _), _) => Ok(Some(
                "This call keeps failing in the same way. Do something different, or submit what stops you. Repeating it will end this attempt.",
            )),
            (_, WARN_AT..) => Ok(Some(
                "You are repeating calls that you have made, with the same results. Do something different, or submit. Going on like this will end this attempt.",
            )),
            _ => Ok(None),
        }
    }
}
