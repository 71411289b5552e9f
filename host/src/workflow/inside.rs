//! What a page about a run shows beside its journal.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Runs;
use super::definition::Workflow;
use super::run::{Spec, notes_in};
use crate::effects::Record;
use crate::text::excerpt;

const DIFF_BYTES: usize = 2 << 20;

/// A run's steps, lessons and changes. All are empty once it has been reduced.
#[derive(Default, Serialize, JsonSchema)]
pub struct Inside {
    /// The first step.
    pub start: String,
    /// Those of its main workflow.
    pub steps: Vec<StepInfo>,
    /// Its notes, by file.
    pub notes: BTreeMap<String, String>,
    /// As of its last stop. It is cut at 2 MiB.
    pub diff: String,
}

/// A step, and where it can lead.
#[derive(Serialize, JsonSchema)]
pub struct StepInfo {
    /// Its name.
    pub name: String,
    /// One of the five kinds.
    pub kind: &'static str,
    /// Steps, `done` and `failed`.
    pub next: Vec<String>,
}

impl Runs {
    /// For showing a run.
    pub fn inside(&self, name: &str) -> Result<Inside> {
        let id = self.find(name)?.id;
        let Ok(spec) = Spec::read(&self.store, &id) else { return Ok(Inside::default()) };
        let Workflow { start, steps, .. } =
            serde_json::from_slice(&self.store.blobs.read(&spec.workflow)?)?;
        let steps = steps.into_iter().map(|(name, step)| StepInfo {
            name,
            kind: (&step.work.action).into(),
            next: step.next.into_iter().map(|it| it.to).collect(),
        });
        Ok(Inside {
            start,
            steps: steps.collect(),
            notes: notes_in(&Record::read_all(self.store.events(&id, Some("noted"))?)?),
            diff: excerpt(&String::from_utf8_lossy(&self.diff(&id)?), DIFF_BYTES).into(),
        })
    }
}
