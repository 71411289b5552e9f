//! A run that this process has taken up, and is about to advance.

use std::sync::Arc;

use anyhow::Result;
use tracing::Instrument;

use super::advance::advance;
use super::equipment::Equipment;
use super::{Report, Runs};
use crate::effects::{Journal, Notice, spans};

/// What was asked of a run is in its journal. If this is dropped, `resume` takes it from there.
#[must_use]
pub struct Underway {
    runs: Runs,
    /// The run.
    pub id: String,
    work: Option<(Arc<Equipment>, Arc<Journal>)>,
}

impl Underway {
    pub(super) fn new(runs: &Runs, equipment: Equipment, journal: Arc<Journal>) -> Self {
        Self {
            runs: runs.clone(),
            id: journal.run.clone(),
            work: Some((equipment.into(), journal)),
        }
    }

    /// For a run that has nowhere to go, or that another process has.
    pub(super) fn idle(runs: &Runs, id: &str) -> Self {
        Self { runs: runs.clone(), id: id.into(), work: None }
    }

    /// Returns once someone wants the run cancelled, which they can do when this is dropped.
    pub async fn asked_to_stop(&self) {
        if let Some((_, journal)) = &self.work {
            journal.asked_to_stop().await;
        }
    }

    /// Advances the run until it ends or waits.
    pub async fn finish(self) -> Result<Report> {
        let Self { runs, id, work } = self;
        let Some((equipment, journal)) = work else { return runs.report(&id) };
        runs.finish_cut_off_applies(&equipment.spec.workspace)?;
        advance(&equipment, &journal)
            .instrument(spans::workflow(&id, &equipment.spec.workflow_name))
            .await?;
        let past = journal.read()?;
        // Whoever hears that it has stopped may answer it at once.
        drop(journal);
        let report = Report::read(&runs.store, &id, &past)?;
        // The run's result stands, whatever becomes of this.
        if let Err(error) = (runs.on_stop)(&runs, &equipment.spec, &report, &past).await {
            (runs.observer)(Notice::Warning(&format!(
                "nothing was learnt from this run: {error:#}"
            )));
        }
        Ok(report)
    }
}
