//! Advancing and reading runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::definition::Workflow;
use super::deliver::{Courier, Delivered};
use super::engine::run_workflow;
use super::equipment::Equipment;
use super::report::{RUN_STREAM, last_stop};
use super::run::{Run, Spec};
use super::scope::Scope;
use super::{FileChange, Report, RunSummary};
use crate::effects::{
    Answer, Event, Journal, Notice, Observer, Pending, Record, Status, StepOutcome, Stop, Stopped,
};
use crate::error::usage;
use crate::model::ModelChoice;
use crate::settings::{Settings, Sources};
use crate::skills::Registry;
use crate::store::{Lease, Store};
use crate::workspace::{Layer, Stage, patch};

/// The runs in one data folder. Wherever a run is named, the start of its id or `last` will do.
#[derive(Clone)]
pub struct Runs {
    pub(crate) store: Arc<Store>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) observer: Observer,
    pub(crate) config: Option<PathBuf>,
}

impl Runs {
    /// What a run pinned, with the declared grants as they are now, so that revoking one works.
    pub(super) fn pinned(&self, run: &str) -> Result<(Spec, Workflow)> {
        let mut spec = Spec::read(&self.store, run)?;
        let config = spec.config.as_deref().filter(|file| file.exists());
        let current = self.settings(&spec.workspace, config)?;
        // A server whose settings are no longer trusted must not be started.
        spec.pins.servers.retain(|name, _| {
            current.mcp.get(name).is_some_and(|it| it.digest() == spec.settings.mcp[name].digest())
        });
        spec.settings.skills = current.skills;
        let workflow = serde_json::from_slice(&self.store.blobs.read(&spec.workflow)?)?;
        Ok((spec, workflow))
    }

    pub(crate) fn settings(&self, workspace: &Path, config: Option<&Path>) -> Result<Settings> {
        Settings::load(&self.store, &Sources { workspace, config }, |warning| {
            (self.observer)(Notice::Warning(warning))
        })
    }

    pub(super) fn hold(&self, name: &str) -> Result<Arc<Journal>> {
        Ok(self.journal(self.store.lease(&self.store.find_run(name)?.id)?))
    }

    pub(super) fn journal(&self, lease: Lease) -> Arc<Journal> {
        Arc::new(Journal { store: self.store.clone(), lease, observer: self.observer.clone() })
    }

    /// Carries on from where a run stopped. `model` replaces its model from here on.
    pub async fn resume(&self, name: &str, model: &ModelChoice) -> Result<Report> {
        let journal = self.hold(name)?;
        let id = &journal.lease.run.clone();
        let (mut spec, workflow) = self.pinned(id)?;
        if self.store.find_run(id)?.status.parse::<Status>()? == Status::Done {
            Courier { journal: &journal, spec: &spec }.roll_forward()?;
            return self.report(id);
        }
        spec.settings.choose(model);
        let equipment = Equipment::new(spec, workflow, &self.registry)?;
        self.store.set_run_spec(&journal.lease, &serde_json::to_string(&equipment.spec)?)?;
        journal.append(RUN_STREAM, &Event::Resumed)?;
        self.advance(equipment, journal).await
    }

    /// Answers one of the questions that a run waits for, and carries the run on. The answer is
    /// bound to `pending`, so it fails if someone else has settled that first.
    pub async fn answer(&self, name: &str, pending: &Pending, answer: Answer) -> Result<Report> {
        let journal = self.hold(name)?;
        if !self.report(&journal.lease.run)?.waiting.contains(pending) {
            return Err(usage!("run {} no longer waits for that", journal.lease.run));
        } else if !pending.question.takes(&answer) {
            return Err(usage!(
                "that is not the kind of answer that run {} waits for",
                journal.lease.run
            ));
        }
        // Equipped first, so that a missing key does not use up the answer.
        let (spec, workflow) = self.pinned(&journal.lease.run)?;
        let equipment = Equipment::new(spec, workflow, &self.registry)?;
        let Pending { stream, effect, question } = pending.clone();
        journal.append(&stream, &Event::Answered { effect, question, answer })?;
        self.advance(equipment, journal).await
    }

    pub(super) async fn advance(
        &self,
        equipment: Equipment,
        journal: Arc<Journal>,
    ) -> Result<Report> {
        let run = Arc::new(Run::new(equipment, journal.clone())?);
        let mut scope =
            Scope::new(run.clone(), run.workflow.clone(), None, 0, run.spec.input.clone());
        let mut inherited = Stage::default();
        inherited.absorb(&run.spec.inherited);
        let mut stage = inherited.fork();
        let mut result = run_workflow(&mut scope, "", &mut stage).await;

        inherited.absorb(stage.own());
        let changes = inherited.own().net();
        if run.spec.apply && result.as_ref().is_ok_and(|outcome| outcome.error.is_none()) {
            match (Courier { journal: &journal, spec: &run.spec }).deliver(&changes) {
                Ok(None) => {}
                Ok(Some(reason)) => {
                    result =
                        Ok(StepOutcome::failed(format!("The changes were not applied: {reason}")))
                }
                Err(stop) => result = Err(stop),
            }
        }
        let stopped = Stopped { changes, outputs: scope.outputs(), ..Stopped::default() };
        let fatal = |error: anyhow::Error, stopped| Stopped {
            status: Status::Failed,
            outcome: StepOutcome::failed(format!("{error:#}")),
            resumable: true,
            ..stopped
        };
        let stopped = match result {
            Ok(outcome) if outcome.error.is_none() => {
                Stopped { status: Status::Done, outcome, ..stopped }
            }
            Ok(outcome) => Stopped { status: Status::Failed, outcome, ..stopped },
            Err(Stop::Waiting(waiting)) => Stopped { status: Status::Waiting, waiting, ..stopped },
            Err(Stop::Diverged) => {
                fatal(anyhow!("The journal does not match the workflow"), stopped)
            }
            Err(Stop::Fatal(error)) => fatal(error, stopped),
        };
        journal.append(RUN_STREAM, &Event::Stopped(stopped))?;
        self.report(&journal.lease.run)
    }

    /// Puts a run's staged changes into the real folder: all of them, or those at `paths`.
    pub fn apply(&self, name: &str, paths: &[PathBuf]) -> Result<Vec<FileChange>> {
        self.deliver(name, |courier, run| {
            courier.apply(&last_stop(&self.store, run)?.changes, paths)
        })
    }

    /// Takes back all that a run has applied.
    pub fn undo(&self, name: &str) -> Result<Vec<FileChange>> {
        self.deliver(name, |courier, _| courier.undo())
    }

    fn deliver(
        &self,
        name: &str,
        work: impl FnOnce(Courier, &str) -> Result<Layer>,
    ) -> Result<Vec<FileChange>> {
        let journal = self.hold(name)?;
        let spec = Spec::read(&self.store, &journal.lease.run)?;
        let changes = work(Courier { journal: &journal, spec: &spec }, &journal.lease.run)?;
        Ok(FileChange::list(&changes, &changes, &spec.workspace))
    }

    /// A run's changes, as a patch that `git apply` accepts.
    pub fn diff(&self, name: &str) -> Result<Vec<u8>> {
        let run = RunSummary::read(&self.store, self.store.find_run(name)?)?;
        let mut changes = last_stop(&self.store, &run.id)?.changes;
        if run.status == Status::Running {
            (self.observer)(Notice::Warning(
                "the run has not stopped, so its latest changes may be missing",
            ));
            changes.absorb(&Delivered::read(&self.store, &run.id)?.applied);
        }
        // Git reads a patch's paths from the top of the repository, wherever it is run.
        let workspace = Spec::read(&self.store, &run.id)?.workspace;
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists());
        Ok(patch(&changes, top.unwrap_or(&workspace), &self.store.blobs)?)
    }

    /// The newest runs, newest first.
    pub fn list(&self, limit: u32) -> Result<Vec<RunSummary>> {
        self.store.runs(limit)?.into_iter().map(|row| RunSummary::read(&self.store, row)).collect()
    }

    /// Where a run stands.
    pub fn report(&self, name: &str) -> Result<Report> {
        Report::read(&self.store, name)
    }

    /// A run's whole journal, in order.
    pub fn events(&self, name: &str) -> Result<Vec<Record>> {
        Record::read_all(self.store.events(&self.store.find_run(name)?.id, None)?)
    }
}
