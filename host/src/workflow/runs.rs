//! Advancing and reading runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use futures::future::BoxFuture;

use super::advance::failed;
use super::definition::Workflow;
use super::deliver::Courier;
use super::equipment::Equipment;
use super::progress::current_state;
use super::report::{RUN_STREAM, last_stop};
use super::run::Spec;
use super::unattended::expired;
use super::{Report, RunSummary, Underway};
use crate::effects::{
    Answer, CANCELLED, Event, Journal, Notice, Observer, Pending, Recall, Record, Status,
};
use crate::error::usage;
use crate::memory::Memories;
use crate::model::Clients;
use crate::settings::Overrides;
use crate::settings::{Settings, Sources};
use crate::skills::Registry;
use crate::store::{Lease, RunFilter, RunRow, Store};
use crate::workspace::real_folder;

const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

/// The runs in one data folder. Wherever a run is named, the start of its id will do, and so
/// will `last`, for the newest in the current folder.
#[derive(Clone)]
pub struct Runs {
    pub(crate) store: Arc<Store>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) observer: Observer,
    pub(crate) config: Option<PathBuf>,
    pub(crate) ignores_project_settings: bool,
    pub(crate) clients: Arc<Clients>,
    pub(crate) native: Arc<crate::effects::Toolbox>,
    pub(crate) on_stop: OnStop,
}

/// Hears of each run that stops, with its journal.
pub type OnStop =
    for<'a> fn(&'a Runs, &'a Spec, &'a Report, &'a [Record]) -> BoxFuture<'a, Result<()>>;

impl Runs {
    /// What a run pinned, with the grants and gates as they are now, so that revoking and denying work.
    pub(super) fn pinned(&self, run: &str) -> Result<(Spec, Workflow)> {
        let mut spec = Spec::read(&self.store, run)?;
        let config = spec.config.as_deref().filter(|file| file.exists());
        let current = self.settings(&spec.workspace, config)?;
        // A server whose settings are no longer trusted must not be started.
        spec.pins.servers.retain(|name, _| {
            current.mcp.get(name).is_some_and(|it| it.digest() == spec.settings.mcp[name].digest())
        });
        spec.settings.update_gates(current);
        let workflow = serde_json::from_slice(&self.store.blobs.read(&spec.workflow)?)?;
        Ok((spec, workflow))
    }

    pub(crate) fn settings(&self, workspace: &Path, config: Option<&Path>) -> Result<Settings> {
        let warn = |warning: &str| (self.observer)(Notice::Warning(warning));
        let sources = Sources { workspace, config, ignores_project: self.ignores_project_settings };
        let mut settings = Settings::load(&self.store, &sources, warn)?;
        for row in self.store.learned_rules(Some(&workspace.to_string_lossy()))? {
            settings.rules.add(row.name, &row.body, row.enforced)?;
        }
        Ok(settings)
    }

    /// Long-term memory, with the embeddings that `settings` name.
    pub fn recall(&self, settings: &Settings) -> Result<Recall> {
        Recall::new(Memories(self.store.clone()), &settings.memory, &self.clients)
    }

    /// The id of the newest run in `workspace`.
    pub fn last(&self, workspace: &Path) -> Result<String> {
        let workspace = real_folder(workspace)?;
        let none = || {
            usage!(
                "there are no runs yet in {}. `tackroom run` starts one, and `tackroom runs --all` lists those elsewhere",
                workspace.display()
            )
        };
        Ok(self.store.last_run(&workspace.to_string_lossy())?.ok_or_else(none)?.id)
    }

    pub(super) fn find(&self, name: &str) -> Result<RunRow> {
        match name {
            "last" => self.store.find_run(&self.last(Path::new("."))?),
            _ => self.store.find_run(name),
        }
    }

    pub(crate) fn hold(&self, name: &str) -> Result<Arc<Journal>> {
        Ok(self.journal(self.store.lease(&self.find(name)?.id)?))
    }

    pub(super) fn journal(&self, lease: Lease) -> Arc<Journal> {
        Arc::new(Journal {
            store: self.store.clone(),
            run: lease.run.clone(),
            lease: Some(lease),
            observer: self.observer.clone(),
        })
    }

    /// Carries on from where a run stopped. `overrides` hold from here on.
    pub async fn resume(&self, name: &str, overrides: &Overrides) -> Result<Report> {
        self.begin_resuming(name, overrides)?.finish().await
    }

    /// [`Self::resume`], for a caller that will not wait.
    pub fn begin_resuming(&self, name: &str, overrides: &Overrides) -> Result<Underway> {
        let journal = self.hold(name)?;
        let id = &journal.run.clone();
        let (mut spec, workflow) = self.pinned(id)?;
        if self.store.find_run(id)?.status.parse::<Status>()? == Status::Done {
            let courier = Courier { journal: &journal, spec: &spec };
            return match &courier.roll_forward()?.skipped[..] {
                [] => Ok(Underway::idle(self, id)),
                skipped => courier.refuse(&courier.shown(skipped)),
            };
        }
        overrides.apply(&mut spec.settings)?;
        let equipment = Equipment::new(spec, workflow, self)?;
        self.store.set_run_spec(journal.lease(), &serde_json::to_string(&equipment.spec)?)?;
        journal.append(RUN_STREAM, &Event::Resumed)?;
        Ok(Underway::new(self, equipment, journal))
    }

    /// Answers one of the questions that a run waits for, and carries the run on. The answer is
    /// bound to `pending`, so it fails if someone else has settled that first.
    pub async fn answer(&self, name: &str, pending: &Pending, answer: Answer) -> Result<Report> {
        self.begin_answering(name, pending, answer, None)?.finish().await
    }

    /// [`Self::answer`], for a caller that will not wait. The journal records who it is `by`.
    pub fn begin_answering(
        &self,
        name: &str,
        pending: &Pending,
        answer: Answer,
        by: Option<&str>,
    ) -> Result<Underway> {
        let journal = self.hold(name)?;
        if !self.waiting(&journal.run)?.contains(pending) {
            return Err(usage!("run {} no longer waits for that", journal.run));
        } else if !pending.question.takes(&answer) {
            return Err(usage!(
                "that is not the kind of answer that run {} waits for",
                journal.run
            ));
        }
        // Equipped first, so that a missing key does not use up the answer.
        let (spec, workflow) = self.pinned(&journal.run)?;
        let is_rejection = matches!(answer, Answer::Reject(_));
        if !is_rejection
            && expired(&journal.read()?, spec.settings.approval_seconds).contains(pending)
        {
            return Err(usage!(
                "that request has expired. `tackroom resume {}` carries on as if it were rejected",
                journal.run
            ));
        }
        let equipment = Equipment::new(spec, workflow, self)?;
        journal.answer(pending.clone(), answer, by)?;
        Ok(Underway::new(self, equipment, journal))
    }

    /// Stops a run, whichever process has it. Its work is kept, and nothing is applied.
    pub async fn cancel(&self, name: &str) -> Result<Report> {
        let id = &self.find(name)?.id;
        let (mut request, asked) = (None, Instant::now());
        while asked.elapsed() < CANCEL_PATIENCE {
            request = request.or(self.store.request_stop(id)?);
            if request.is_some() && !self.store.is_leased(id)? {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let journal = self.hold(id)?;
        match self.store.find_run(id)?.status.parse()? {
            Status::Done => {
                return Err(usage!("run {id} is done. `tackroom undo {id}` takes it back"));
            }
            Status::Failed => {}
            Status::Running | Status::Waiting => {
                let stopped = failed(anyhow!(CANCELLED), current_state(&self.store, id)?);
                journal.append(RUN_STREAM, &Event::Stopped(stopped))?;
            }
        }
        self.report(id)
    }

    /// The newest runs, newest first.
    pub fn list(&self, filter: &RunFilter) -> Result<Vec<RunSummary>> {
        self.store.runs(filter)?.into_iter().map(|row| RunSummary::read(&self.store, row)).collect()
    }

    /// A run as it is listed, which reads no journal.
    pub fn summary(&self, name: &str) -> Result<RunSummary> {
        RunSummary::read(&self.store, self.find(name)?)
    }

    /// What a run waits for, if it does.
    pub fn waiting(&self, name: &str) -> Result<Vec<Pending>> {
        let run = self.summary(name)?;
        Ok(if run.status == Status::Waiting {
            last_stop(&self.store, &run.id)?.waiting
        } else {
            Vec::new()
        })
    }

    /// The next few hundred events of the run with this whole id.
    pub fn events_after(&self, id: &str, seq: i64) -> Result<Vec<Record>> {
        Record::read_all(self.store.events_after(id, seq)?)
    }

    /// Each time since `seq` that any run has stopped, with the `seq` to ask with next.
    pub fn stops_after(&self, seq: i64) -> Result<(i64, Vec<(String, Record)>)> {
        let (last, rows) = self.store.news("stopped", seq)?;
        Ok((
            last,
            rows.into_iter()
                .map(|(run, row)| Ok((run, Record::read(row)?)))
                .collect::<Result<_>>()?,
        ))
    }

    /// Where a run stands.
    pub fn report(&self, name: &str) -> Result<Report> {
        let id = self.find(name)?.id;
        Report::read(&self.store, &id, &self.events(&id)?)
    }

    /// A run's whole journal, in order.
    pub fn events(&self, name: &str) -> Result<Vec<Record>> {
        Record::read_all(self.store.events(&self.find(name)?.id, None)?)
    }
}
