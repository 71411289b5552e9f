//! A run that starts from where another ended.

use super::Runs;
use super::definition::Workflow;
use super::deliver::Courier;
use super::progress::current_state;
use super::run::{Spec, notes_in};
use crate::error::usage;
use crate::workspace::real_folder;
use anyhow::Result;
use serde_json::json;

use super::RunRequest;

impl Runs {
    pub(super) fn continuing(
        &self,
        earlier: &str,
        request: &RunRequest,
    ) -> Result<(Spec, Workflow)> {
        let earlier = match (earlier, &request.workspace) {
            ("last", Some(workspace)) => self.find(&self.last(workspace)?)?,
            _ => self.find(earlier)?,
        };
        let journal = self.hold(&earlier.id)?;
        let (old, workflow) = self.pinned(&earlier.id)?;
        if request
            .workspace
            .as_deref()
            .map(real_folder)
            .transpose()?
            .is_some_and(|it| it != old.workspace)
        {
            return Err(usage!(
                "run {} worked on {}, and so must a run that continues it",
                earlier.id,
                old.workspace.display()
            ));
        }
        let delivered = Courier { journal: &journal, spec: &old }.roll_forward()?;
        let stopped = current_state(&self.store, &earlier.id)?;
        let past = journal.read()?;
        let marked = old.has_taken_in(&past);
        let mut goals = old.previous["goals"].as_array().cloned().unwrap_or_default();
        goals.push(old.goal.as_str().into());
        let mut all_notes = old.previous["notes"].as_object().cloned().unwrap_or_default();
        all_notes.extend(
            notes_in(&past)
                .into_iter()
                .map(|(file, text)| (format!("{}/{file}", earlier.id), text.into())),
        );
        let previous = json!({
            "goals": goals,
            "status": stopped.status,
            "error": stopped.outcome.error,
            "steps": stopped.outputs,
            "notes": all_notes,
        });

        let settings = match &self.config {
            Some(config) => {
                let mut settings = self.settings(&old.workspace, Some(config))?;
                settings.choose(&settings.choice().or(&old.settings.choice()));
                settings.principal = old.settings.principal.clone();
                settings
            }
            None => old.settings.clone(),
        };
        let results = old.earlier_results(&settings);
        past.iter().filter_map(|it| it.event.called()).for_each(|called| results.note(called));
        let mut inherited_earlier = old.inherited_earlier.clone();
        inherited_earlier.extend((!old.inherited.is_empty()).then(|| old.inherited.clone()));
        let config = self.config.clone().or(old.config.clone());
        let (mut spec, workflow) = match &request.workflow {
            Some(name) => self.fresh(old.workspace.clone(), settings, name)?,
            None => (Spec { settings, small_contexts: Default::default(), ..old }, workflow),
        };
        (spec.config, spec.results, spec.inherited_earlier) =
            (config, results.all(), inherited_earlier);
        spec.inherited_facts = delivered.missing(&stopped.facts);
        spec.inherited_facts.retain(|_| !delivered.has_undone_facts);
        spec.inherited = stopped.changes.beyond(&delivered.applied);
        delivered.undone.iter().for_each(|path| _ = spec.inherited.split_off(path));
        (spec.previous, spec.apply, spec.marked, spec.forked) = (previous, true, marked, None);
        Ok((spec, workflow))
    }
}
