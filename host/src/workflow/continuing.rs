//! A run that starts from where another ended.

use super::Runs;
use super::definition::Workflow;
use super::deliver::Courier;
use super::report::last_stop;
use super::run::{Spec, notes_in};
use crate::effects::Status;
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
        let earlier = self.store.find_run(earlier)?;
        let journal = self.hold(&earlier.id)?;
        let (old, workflow) = self.pinned(&earlier.id)?;
        if earlier.status.parse::<Status>()? == Status::Running {
            return Err(usage!(
                "run {0} was interrupted. Finish it first: tackroom resume {0}",
                earlier.id
            ));
        }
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
        let stopped = last_stop(&self.store, &earlier.id)?;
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
        let (mut spec, workflow) = match &request.workflow {
            Some(name) => self.fresh(old.workspace.clone(), settings, name)?,
            None => (Spec { settings, ..old }, workflow),
        };
        spec.config = self.config.clone().or(spec.config);
        spec.inherited = stopped.changes.beyond(&delivered.applied);
        delivered.undone.iter().for_each(|path| _ = spec.inherited.split_off(path));
        (spec.previous, spec.apply, spec.marked, spec.forked) = (previous, true, marked, None);
        Ok((spec, workflow))
    }
}
