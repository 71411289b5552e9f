//! Runs that the host starts for its own purposes.

use super::equipment::Equipment;
use super::run::Spec;
use super::{Report, Runs, Underway};
use crate::effects::{Called, Event, Pins};
use crate::settings::{OnAsk, Settings};
use crate::workspace::FolderLock;
use anyhow::Result;
use serde_json::{Value, json};
use std::path::Path;
use std::sync::Arc;

/// A call from outside any run.
pub struct SingleCall {
    pub tool: String,
    pub arguments: Value,
    /// What came of it, if it has been made.
    pub made: Option<Arc<Called>>,
    /// The lock under which it was made, or found to be current.
    pub lock: Option<FolderLock>,
    /// What came before it, for rules to read.
    pub results: Option<Vec<Value>>,
}

impl Runs {
    /// Gives a call from outside any run a run of its own, because it must wait for a person or
    /// has changed files. If the call has been made, the run finds it in its journal.
    pub(crate) async fn adopt(
        &self,
        (workspace, settings): (&Path, &Settings),
        pins: Pins,
        SingleCall { tool, arguments, made, lock, results }: SingleCall,
    ) -> Result<Report> {
        let (mut spec, workflow) = self.fresh(workspace.into(), settings.clone(), "call")?;
        (spec.goal, spec.pins, spec.results) = (format!("call {tool}"), pins, results);
        spec.input = json!({ "tool": tool, "arguments": arguments });

        let equipment = Equipment::new(spec, workflow, self)?;
        *equipment.folder_lock.lock() = lock;
        let journal = self.create(None, &equipment.spec)?;
        if let Some(called) = made {
            journal.append("call#1", &Event::Called(called))?;
        }
        Underway::new(self, equipment, journal).finish().await
    }

    /// Runs one of the host's own workflows `about` another run. It never waits.
    pub(crate) async fn errand(
        &self,
        name: &str,
        (workspace, mut settings): (&Path, Settings),
        about: &str,
        input: Value,
    ) -> Result<Report> {
        settings.on_ask = OnAsk::Fail;
        let (spec, workflow) = self.fresh(workspace.into(), settings, name)?;
        let spec = Spec {
            goal: format!("{name} {about}"),
            input,
            pins: Pins { skills: self.registry.pins()?, ..Pins::default() },
            ..spec
        };
        let equipment = Equipment::new(spec, workflow, self)?;
        let journal = self.create(None, &equipment.spec)?;
        Underway::new(self, equipment, journal).finish().await
    }
}
