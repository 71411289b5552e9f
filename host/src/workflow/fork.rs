//! A new run that shares another's journal up to a step.

use std::collections::BTreeSet;

use anyhow::Result;

use super::delivered::Delivered;
use super::equipment::Equipment;
use super::report::RUN_STREAM;
use super::{Report, Runs, Underway};
use crate::effects::{Event, Notice, Record};
use crate::error::{suggest, usage};
use crate::settings::Overrides;

impl Runs {
    /// Goes on live from the first visit to `step`, which may also be a stream's whole name. The
    /// changes are left staged.
    pub async fn fork(&self, name: &str, step: &str, overrides: &Overrides) -> Result<Report> {
        let id = self.find(name)?.id;
        let ((mut spec, workflow), past) = (self.pinned(&id)?, self.events(&id)?);
        let starts =
            || past.iter().enumerate().filter(|(_, it)| matches!(it.event, Event::Started { .. }));
        let is_it = |stream: &str| {
            [Some(stream), stream.rsplit('/').next(), Some(step_of(stream))].contains(&Some(step))
        };
        let Some((cut, _)) = starts().find(|(_, it)| is_it(&it.stream)) else {
            let steps: BTreeSet<_> = starts().map(|(_, it)| step_of(&it.stream)).collect();
            let (nearest, all) =
                (suggest(step, steps.iter().copied()), Vec::from_iter(steps).join(", "));
            return Err(usage!(
                "run {id} never reached a step `{step}`.{nearest} It reached {all}"
            ));
        };
        overrides.apply(&mut spec.settings)?;
        (spec.forked, spec.apply) = (Some(Delivered::read(&self.store, &id)?.applied), false);
        let equipment = Equipment::new(spec, workflow, self)?;
        let journal = self.create(None, &equipment.spec)?;
        (self.observer)(Notice::Created(&journal.run));

        let (shared, later) = past.split_at(cut);
        for Record { stream, event, .. } in shared.iter().filter(|it| it.stream != RUN_STREAM) {
            journal.copy(stream, event)?;
        }
        // What the run went on to send has been sent, so sending it again must ask.
        for Record { stream, event, .. } in
            later.iter().filter(|it| matches!(it.event, Event::Sending { .. }))
        {
            journal.copy(&format!("{id}:{stream}"), event)?;
        }
        journal.append(RUN_STREAM, &Event::Copied { from: id })?;
        Underway::new(self, equipment, journal).finish().await
    }
}

/// The name of the step or branch that a stream is a visit to.
pub fn step_of(stream: &str) -> &str {
    let last = stream.rsplit('/').next().unwrap_or(stream);
    last.split(['#', '~']).next().unwrap_or(last)
}
