//! The ways in which a run comes to be.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::definition::Workflow;
use super::deliver::Courier;
use super::equipment::Equipment;
use super::identity::identity;
use super::load::load;
use super::report::last_stop;
use super::run::{Spec, notes};
use super::{Report, Runs};
use crate::effects::{Called, Event, Journal, Notice, Pins, Status};
use crate::error::{suggest, usage};
use crate::model::ModelChoice;
use crate::settings::Settings;
use crate::workspace::{Layer, real_folder};

/// What to start a run with.
#[derive(Default)]
pub struct RunRequest {
    /// What to do, in words.
    pub goal: String,
    /// The workflow's `input`.
    pub input: Value,
    /// The folder to work on. Default: the current one.
    pub workspace: Option<PathBuf>,
    /// A built-in workflow's name, or a file. Default: `default`.
    pub workflow: Option<String>,
    /// Takes the place of the model in the settings.
    pub model: ModelChoice,
    /// Plans need no approval.
    pub approve_plan: bool,
    /// Leave the changes staged, even on success.
    pub no_apply: bool,
    /// A run whose settings, findings, lessons and changes this one starts from.
    pub continues: Option<String>,
}

impl Runs {
    /// Starts a run, and advances it until it ends or waits.
    pub async fn start(&self, request: RunRequest) -> Result<Report> {
        if request.goal.trim().is_empty() {
            return Err(usage!("the goal is empty. Say what you want done"));
        }
        let (mut spec, workflow) = match &request.continues {
            Some(earlier) => self.continuing(earlier, &request)?,
            None => {
                let workspace =
                    real_folder(request.workspace.as_deref().unwrap_or(Path::new(".")))?;
                let settings = self.settings(&workspace, self.config.as_deref())?;
                self.fresh(workspace, settings, request.workflow.as_deref().unwrap_or("default"))?
            }
        };
        spec.settings.choose(&request.model);
        let around = spec.settings.surroundings(&spec.workspace);
        spec.pins =
            Pins::current(&self.registry, &spec.settings.mcp, &around, &self.observer).await?;
        spec.identity = identity(&spec.workspace, &self.store);
        (spec.goal, spec.approve_plan) = (request.goal, request.approve_plan);
        spec.apply &= !request.no_apply;
        if !request.input.is_null() {
            spec.input = request.input;
        }

        let agents: BTreeSet<_> = workflow
            .files()
            .iter()
            .flat_map(|file| file.agents.keys().map(String::as_str))
            .collect();
        for unknown in spec.settings.unknown_agents(&agents) {
            let nearest = suggest(unknown, agents.iter().copied());
            (self.observer)(Notice::Warning(&format!(
                "[agents.{unknown}] names no agent of this workflow.{nearest}"
            )));
        }
        let equipment = Equipment::new(spec, workflow, &self.registry)?;
        let journal = self.create(&equipment.spec)?;
        (self.observer)(Notice::Created(&journal.lease.run));
        self.advance(equipment, journal).await
    }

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
        let equipment = Equipment::new(spec, workflow, &self.registry)?;
        let journal = self.create(&equipment.spec)?;
        if let Some(called) = made {
            journal.append("call#1", &Event::Called(called))?;
        }
        self.advance(equipment, journal).await
    }

    fn fresh(
        &self,
        workspace: PathBuf,
        settings: Settings,
        workflow: &str,
    ) -> Result<(Spec, Workflow)> {
        let (workflow, sources) = load(workflow)?;
        let spec = Spec {
            goal: String::new(),
            input: json!({}),
            workflow: self.store.blobs.put(&serde_json::to_vec(&workflow)?)?,
            pins: Pins::default(),
            identity: String::new(),
            config: self.config.clone(),
            approve_plan: false,
            apply: true,
            previous: Value::Null,
            inherited: Layer::default(),
            workspace,
            settings,
            sources,
        };
        Ok((spec, workflow))
    }

    fn continuing(&self, earlier: &str, request: &RunRequest) -> Result<(Spec, Workflow)> {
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
        let mut goals = old.previous["goals"].as_array().cloned().unwrap_or_default();
        goals.push(old.goal.as_str().into());
        let mut all_notes = old.previous["notes"].as_object().cloned().unwrap_or_default();
        all_notes.extend(
            notes(&self.store, &earlier.id)?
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
        (spec.previous, spec.apply) = (previous, true);
        Ok((spec, workflow))
    }

    fn create(&self, spec: &Spec) -> Result<Arc<Journal>> {
        Ok(self.journal(self.store.create_run(&spec.goal, &serde_json::to_string(spec)?)?))
    }
}
