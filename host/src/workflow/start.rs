//! Starting a run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::contract::misfit;
use super::definition::Workflow;
use super::equipment::Equipment;
use super::identity::identity;
use super::library::team_prefixes;
use super::load::Loader;
use super::run::{Spec, no_results};
use super::{Report, Runs, Underway};
use crate::effects::{Journal, Notice, Pins};
use crate::error::{suggest, usage};
use crate::memory::Snapshot;
use crate::settings::Overrides;
use crate::settings::Settings;
use crate::store::Digest;
use crate::workspace::{Layer, real_folder};

/// What to start a run with.
#[derive(Clone, Default)]
pub struct RunRequest {
    /// What to do, in words.
    pub goal: String,
    /// The workflow's `input`.
    pub input: Value,
    /// The folder to work on. Default: the current one.
    pub workspace: Option<PathBuf>,
    /// A built-in workflow's name, or a file. Default: `default`.
    pub workflow: Option<String>,
    /// They take the place of settings.
    pub overrides: Overrides,
    /// A request with a key that its principal has used before gets that run, and starts none.
    pub idempotency_key: Option<String>,
    /// Plans need no approval.
    pub approve_plan: bool,
    /// Leave the changes staged, even on success.
    pub no_apply: bool,
    /// A run whose settings, findings, lessons and changes this one starts from.
    pub continues: Option<String>,
    /// With these, even none, nothing is applied, sent or remembered.
    pub recordings: Option<Vec<crate::effects::Recording>>,
}

impl Runs {
    /// Starts a run, and advances it until it ends or waits.
    pub async fn start(&self, request: RunRequest) -> Result<Report> {
        self.begin(request).await?.finish().await
    }

    /// [`Self::start`], for a caller that will not wait.
    pub async fn begin(&self, request: RunRequest) -> Result<Underway> {
        let (spec, workflow) = self.specify(&request)?;
        if let Some(why) =
            workflow.accepts.as_deref().and_then(|it| misfit(&workflow, "input", it, &spec.input))
        {
            return Err(usage!("{why}"));
        }
        let id = request.idempotency_key.map(|key| {
            Digest::of(json!([spec.settings.principal, key]).to_string().as_bytes()).hex()[..24]
                .to_owned()
        });
        if let Some(id) = id.as_ref().filter(|id| self.store.find_run(id).is_ok()) {
            return self.repeated(id, &spec);
        }
        let equipment = self.equip(spec, workflow).await?;
        let journal = match (self.create(id.clone(), &equipment.spec), id) {
            // The same request came twice at once.
            (Err(_), Some(id)) if self.store.find_run(&id).is_ok() => {
                return self.repeated(&id, &equipment.spec);
            }
            (created, _) => created?,
        };
        (self.observer)(Notice::Created(&journal.run));
        Ok(Underway::new(self, equipment, journal))
    }

    /// Finds what would stop `request` whatever its input. Gives what sets it apart from other
    /// requests, the tools that it would use, and the schema of its input.
    pub(crate) async fn vet(&self, request: &RunRequest) -> Result<[Value; 3]> {
        let (spec, workflow) = self.specify(request)?;
        let Spec { goal, input, workspace, workflow: digest, settings, apply, .. } = &spec;
        let identity = json!([
            goal,
            input,
            workspace,
            digest,
            settings.model,
            settings.agents,
            apply,
            request.idempotency_key
        ]);
        let accepts = workflow.accepts.as_ref().map(|name| workflow.schemas[name].clone());
        let Spec { pins, settings, .. } = self.equip(spec, workflow).await?.spec;
        Ok([identity, json!([pins, settings.commands]), accepts.unwrap_or_default()])
    }

    fn specify(&self, request: &RunRequest) -> Result<(Spec, Workflow)> {
        if request.goal.trim().is_empty() {
            return Err(usage!("the goal is empty. Say what you want done"));
        }
        let (mut spec, workflow) = match &request.continues {
            Some(earlier) => self.continuing(earlier, request)?,
            None => {
                let workspace =
                    real_folder(request.workspace.as_deref().unwrap_or(Path::new(".")))?;
                let settings = self.settings(&workspace, self.config.as_deref())?;
                self.fresh(workspace, settings, request.workflow.as_deref().unwrap_or("default"))?
            }
        };
        request.overrides.apply(&mut spec.settings)?;
        (spec.goal, spec.approve_plan) = (request.goal.clone(), request.approve_plan);
        spec.recordings = request.recordings.clone().or(spec.recordings);
        spec.apply &= !request.no_apply && spec.recordings.is_none();
        if !request.input.is_null() {
            spec.input = request.input.clone();
        }
        Ok((spec, workflow))
    }

    async fn equip(&self, mut spec: Spec, workflow: Workflow) -> Result<Equipment> {
        let warn = |warning: String| (self.observer)(Notice::Warning(&warning));
        let around = spec.settings.surroundings(&spec.workspace);
        spec.pins =
            Pins::current(&self.registry, &spec.settings.mcp, &around, &self.observer).await?;
        self.finish_cut_off_applies(&spec.workspace)?;
        spec.identity = identity(&spec.workspace, &self.store);
        let recall = self.recall(&spec.settings)?;
        spec.memory = recall.memories.snapshot()?;
        if spec.learns() && workflow.reads_experience() {
            let vector = recall.vector(&spec.goal).await.unwrap_or_else(|error| {
                warn(format!("earlier runs are matched by keywords alone, as {error:#}"));
                None
            });
            spec.experience = recall.memories.experience(&spec.viewer(), &spec.goal, vector)?;
        }
        let agents: BTreeSet<_> = workflow
            .files()
            .iter()
            .flat_map(|file| file.agents.keys().map(String::as_str))
            .collect();
        for unknown in spec.settings.unknown_agents(&agents) {
            let nearest = suggest(unknown, agents.iter().copied());
            warn(format!("[agents.{unknown}] names no agent of this workflow.{nearest}"));
        }
        let equipment = Equipment::new(spec, workflow, self)?;
        let tools: Vec<_> = equipment.tools.keys().map(String::as_str).collect();
        equipment.gates.misspellings(&tools, &team_prefixes()).into_iter().for_each(warn);
        Ok(equipment)
    }

    /// The run that an idempotency key has already started, finished first if it was interrupted.
    fn repeated(&self, id: &str, new: &Spec) -> Result<Underway> {
        // Of one that has been reduced, there is nothing left to compare.
        let Ok(old) = Spec::read(&self.store, id) else { return Ok(Underway::idle(self, id)) };
        if (&old.goal, &old.input, &old.workspace, old.workflow)
            != (&new.goal, &new.input, &new.workspace, new.workflow)
        {
            return Err(usage!(
                "that idempotency key belongs to run {id}, which was asked for something else"
            ));
        }
        match self.summary(id)?.interrupted {
            true => self.begin_resuming(id, &Overrides::default()),
            false => Ok(Underway::idle(self, id)),
        }
    }

    pub(super) fn fresh(
        &self,
        workspace: PathBuf,
        settings: Settings,
        name: &str,
    ) -> Result<(Spec, Workflow)> {
        let mut loader = Loader::default();
        let (workflow, sources) = (loader.load(name)?, loader.files);
        let spec = Spec {
            goal: String::new(),
            input: json!({}),
            workflow: self.store.blobs.put(&serde_json::to_vec(&workflow)?)?,
            workflow_name: name.into(),
            memory: Snapshot::default(),
            experience: Value::Null,
            pins: Pins::default(),
            identity: String::new(),
            small_contexts: BTreeMap::new(),
            config: self.config.clone(),
            approve_plan: false,
            apply: true,
            previous: Value::Null,
            inherited: Layer::default(),
            inherited_earlier: Vec::new(),
            inherited_facts: Vec::new(),
            results: no_results(),
            marked: false,
            forked: None,
            recordings: None,
            offline: false,
            workspace,
            settings,
            sources,
        };
        Ok((spec, workflow))
    }

    pub(super) fn create(&self, id: Option<String>, spec: &Spec) -> Result<Arc<Journal>> {
        let principal = spec.settings.principal.as_deref().unwrap_or_default();
        let about =
            [&spec.goal, &*spec.workspace.to_string_lossy(), principal, &spec.workflow_name];
        Ok(self.journal(self.store.create_run(id, about, &serde_json::to_string(spec)?)?))
    }
}
