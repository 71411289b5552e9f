//! Runs that the host starts for its own purposes.

use super::equipment::Equipment;
use super::run::Spec;
use super::{Report, Runs, Underway};
use crate::effects::{Called, Event, Pins};
use crate::settings::{OnAsk, Settings};
use anyhow::Result;
use serde_json::Value;
use std::path::Path;
use std::sync::Arc;

impl Runs {
    /// Gives a call from outside any run a run of its own, because it must wait for a person or
    /// has changed files. If the call has been made, the run finds it in its journal.
    pub(crate) async fn adopt(
        &self,
        (workspace, settings): (&Path, &Settings),
        pins: Pins,
        call: Value,
        made: Option<Arc<Called>>,
    ) -> Result<Report> {
        let (mut spec, workflow) = self.fresh(workspace.into(), settings.clone(), "call")?;
        spec.goal = format!("call {}", call["tool"].as_str().unwrap_or_default());
        spec.pins = pins;
        spec.input = call;

        let equipment = Equipment::new(spec, workflow, self)?;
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
