//! Where a run stands, read from its journal.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::delivered::Delivered;
use super::progress::so_far;
use super::run::{Spec, notes_folder, notes_in};
use crate::amounts::{Amount, Amounts, Measure};
use crate::effects::{Event, Fact, Pending, Record, Status, Stopped};
use crate::model::Usage;
use crate::store::{RunRow, Store};
use crate::workspace::Layer;

/// The stream of events about the run as a whole.
pub const RUN_STREAM: &str = "run";

/// A run, as listed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RunSummary {
    /// Any start of it that is unique names the run too.
    pub id: String,
    /// Where it stands.
    pub status: Status,
    /// It is `running`, and no process is working on it.
    pub interrupted: bool,
    /// It is `failed` because someone cancelled it.
    pub cancelled: bool,
    /// What it had applied has been taken back.
    pub undone: bool,
    /// When it was started.
    #[schemars(with = "String")]
    pub created: Timestamp,
    /// What it was asked to do.
    pub goal: String,
    /// The folder that it works on.
    pub workspace: PathBuf,
    /// Who it acts for.
    pub principal: Option<String>,
    /// A built-in workflow's name, or a file's.
    pub workflow: String,
    /// In and out, as of its last stop.
    pub tokens: u64,
    /// Likewise.
    pub cost_usd: f64,
}

/// A run, with its result or what it waits for.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Report {
    /// Its id, status and goal.
    #[serde(flatten)]
    pub run: RunSummary,
    /// What its workflow returned.
    pub output: Value,
    /// Why it failed.
    pub error: Option<String>,
    /// Why a person should look at its result.
    pub review: Vec<String>,
    /// What a person has labelled it.
    pub good: Option<bool>,
    /// Resuming it may get further.
    pub resumable: bool,
    /// What it waits for.
    pub waiting: Vec<Pending>,
    /// The files that it has changed.
    pub changes: Vec<FileChange>,
    /// What its agents want later runs to know.
    pub facts: Vec<FactChange>,
    /// The files kept with it, such as lessons.
    pub notes: Vec<PathBuf>,
    /// Tokens, over all of its model calls.
    pub usage: Usage,
    /// What it cost. A local model costs nothing.
    pub usd: Option<Amount>,
    /// That is an estimate, since a model whose price is not known was charged at a high rate.
    pub usd_is_estimate: bool,
}

/// A fact, which is staged like a file.
#[derive(Debug, Serialize, JsonSchema)]
pub struct FactChange {
    /// What it says.
    #[serde(flatten)]
    pub fact: Fact,
    /// It has gone into memory.
    pub applied: bool,
}

/// One changed path.
#[derive(Debug, Serialize, JsonSchema)]
pub struct FileChange {
    /// Relative to the workspace, if it is inside it.
    pub path: PathBuf,
    /// `added`, `changed` or `deleted`.
    pub change: &'static str,
    /// It is in the real folder.
    pub applied: bool,
    /// What happened on its way there, such as a merge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl FileChange {
    pub(super) fn list(changes: &Layer, delivered: &Delivered, workspace: &Path) -> Vec<Self> {
        let outstanding = changes.beyond(&delivered.applied);
        let change = |(path, change): (&Path, _)| Self {
            applied: !outstanding.contains(&workspace.join(path)),
            note: delivered.notes.get(&workspace.join(path)).cloned(),
            path: path.into(),
            change,
        };
        changes.relative_to(workspace).map(change).collect()
    }
}

impl RunSummary {
    pub(super) fn read(
        store: &Store,
        RunRow {
            id,
            created,
            status,
            goal,
            workspace,
            principal,
            workflow,
            cost,
            undone,
            cancelled,
        }: RunRow,
    ) -> Result<Self> {
        let status = status.parse()?;
        Ok(Self {
            interrupted: status == Status::Running && !store.is_leased(&id)?,
            id,
            status,
            cancelled,
            undone,
            created,
            goal,
            workflow,
            tokens: cost.0 as u64,
            cost_usd: cost.1,
            workspace: workspace.into(),
            principal: Some(principal).filter(|it| !it.is_empty()),
        })
    }
}

/// The state in which the run was last left.
pub fn last_stop(store: &Store, run: &str) -> Result<Stopped> {
    Ok(match store.last_event(run, RUN_STREAM, "stopped")?.map(Record::read).transpose()? {
        Some(Record { event: Event::Stopped(stopped), .. }) => stopped,
        _ => Stopped::default(),
    })
}

impl Report {
    pub(super) fn read(store: &Store, id: &str, past: &[Record]) -> Result<Self> {
        let mut run = RunSummary::read(store, store.find_run(id)?)?;

        let stopped = match run.status {
            Status::Running => {
                Stopped { resumable: run.interrupted, ..so_far(&Spec::read(store, id)?, past) }
            }
            _ => last_stop(store, id)?,
        };
        let (mut usage, mut spent, mut good) = (Usage::default(), Amounts::default(), None);
        let mut usd_is_estimate = false;
        for Record { event, .. } in Record::own(past) {
            event.spent().inspect(|(_, more)| spent.add(more, 1.0));
            if let Some((charge, more)) = event.charge() {
                usage += more;
                usd_is_estimate |= charge.estimated;
            }
            match event {
                Event::Labelled { good: label, .. } => good = Some(*label),
                Event::Reduced { usage: all, usd, estimated } => {
                    usd_is_estimate = *estimated;
                    (usage, spent) = (*all, Amounts::of(usd.map(|it| (Measure::Usd, it.into()))))
                }
                _ => {}
            }
        }
        (run.tokens, run.cost_usd) = (usage.input + usage.output, spent.count(Measure::Usd));
        let flag = |it: &Record| {
            if let Event::Flagged { reason } = &it.event { Some(reason.clone()) } else { None }
        };
        let folder = notes_folder(store, &run.id);
        let delivered = Delivered::read(store, id)?;
        let fact = |fact| FactChange { applied: delivered.facts.contains(&fact), fact };
        Ok(Self {
            changes: FileChange::list(&stopped.changes, &delivered, &run.workspace),
            facts: stopped.facts.into_iter().map(fact).collect(),
            usd_is_estimate,
            notes: notes_in(past).keys().map(|file| folder.join(file)).collect(),
            review: past.iter().filter_map(flag).collect(),
            output: stopped.outcome.output,
            error: stopped.outcome.error,
            resumable: stopped.resumable,
            waiting: stopped.waiting,
            run,
            good,
            usage,
            usd: spent.get(Measure::Usd),
        })
    }
}
