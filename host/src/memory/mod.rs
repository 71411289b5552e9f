//! Long-term memory: facts, documents and experience, each in a scope. It receives vectors, and
//! knows nothing of models or runs.

mod experience;
mod ingest;
mod mast;
mod passages;
mod search;
mod words;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use experience::{Case, Failure, Pattern, patterns};
pub use ingest::Ingested;
pub use mast::{FaultLayer, Mode};
pub use search::{Hit, Query, Snapshot, Vector};

use crate::error::usage;
use crate::store::{MemoryRow, Remembering, Shelf, Store};

/// In a scope: every project, principal or agent.
pub const EVERYONE: &str = "*";

/// What sort of thing is remembered.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// A statement by a person or an agent
    Fact,
    /// A passage of a file
    Document,
    /// A finished run
    Case,
}

/// Who a memory is for. In each part, `*` is everyone.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Scope {
    /// A workspace's path.
    pub project: String,
    /// Empty for the person at this machine.
    pub principal: String,
    /// An agent's name.
    pub agent: String,
}

/// Who is looking. A part that is `None` hides nothing.
#[derive(Clone, Default)]
#[expect(missing_docs, reason = "they are the parts of a scope")]
pub struct Viewer {
    pub project: Option<String>,
    pub principal: Option<String>,
    pub agent: Option<String>,
}

/// One thing that is remembered.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Memory {
    /// What to forget or accept it by.
    pub id: i64,
    /// What sort of thing it is.
    pub kind: Kind,
    /// Who it is for.
    #[serde(flatten)]
    pub scope: Scope,
    /// A file's path, a run, or what its author said.
    pub source: String,
    /// Where in the file it starts.
    pub line: Option<u32>,
    /// When it was learnt, or when its file was changed.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// What it says. For a case, the goal.
    pub text: String,
    /// The rest of a case.
    pub details: Value,
    /// It came from a run that had read outside content, and no run sees it until it is accepted.
    pub held: bool,
    /// The run that it came from.
    pub run: Option<String>,
}

/// All that one data folder remembers.
#[derive(Clone)]
pub struct Memories(pub(crate) Arc<Store>);

impl Viewer {
    /// An agent of a run, or with "" someone who sees only what all agents share.
    pub fn of(workspace: &Path, principal: Option<&str>, agent: &str) -> Self {
        let [project, principal, agent] =
            [&workspace.to_string_lossy(), principal.unwrap_or_default(), agent]
                .map(|it| Some(it.into()));
        Self { project, principal, agent }
    }

    fn sees(&self, shelf: &Shelf) -> bool {
        let parts = [
            (&self.project, &shelf.project),
            (&self.principal, &shelf.principal),
            (&self.agent, &shelf.agent),
        ];
        parts
            .into_iter()
            .all(|(own, its)| its == EVERYONE || own.as_ref().is_none_or(|own| own == its))
    }
}

impl Memory {
    /// One that is not yet stored.
    pub fn new(kind: Kind, scope: Scope, source: String, text: String) -> Self {
        Self {
            id: 0,
            kind,
            scope,
            source,
            line: None,
            at: Timestamp::now(),
            text,
            details: Value::Null,
            held: false,
            run: None,
        }
    }

    fn read(
        MemoryRow { id, shelf, source, line, at, text, details, held, run }: MemoryRow,
    ) -> Result<Self> {
        let Shelf { project, principal, agent, kind } = shelf;
        let details = serde_json::from_str(details.as_deref().unwrap_or("null"))?;
        Ok(Self {
            id,
            kind: kind.parse()?,
            scope: Scope { project, principal, agent },
            source,
            line,
            at,
            text,
            details,
            held,
            run,
        })
    }

    fn row(self) -> MemoryRow {
        let Self { id, kind, scope, source, line, at, text, details, held, run } = self;
        let details = (!details.is_null()).then(|| details.to_string());
        MemoryRow { id, shelf: scope.shelf(kind), source, line, at, text, details, held, run }
    }

    fn store(self, change: &Remembering) -> Result<i64> {
        let words = words::indexed(&self.text);
        change.add(&self.row(), &words)
    }
}

impl Scope {
    fn shelf(self, kind: Kind) -> Shelf {
        Shelf {
            project: self.project,
            principal: self.principal,
            agent: self.agent,
            kind: kind.to_string(),
        }
    }
}

impl Memories {
    /// Stores `memory`, unless the same is there already. Returns its id if it is new.
    pub fn add(&self, memory: Memory) -> Result<Option<i64>> {
        self.0.remember(|change| {
            (!change.has(&memory.clone().row())?).then(|| memory.store(change)).transpose()
        })
    }

    /// The newest first, below the id `before`. With no `kinds`, all.
    pub fn list(
        &self,
        viewer: &Viewer,
        kinds: &[Kind],
        only_held: bool,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<Memory>> {
        let mut rows = Vec::new();
        for shelf in self.shelves(viewer, kinds)? {
            rows.extend(self.0.memories(shelf, only_held, before.unwrap_or(i64::MAX), limit)?);
        }
        rows.sort_by_key(|row| -row.id);
        rows.into_iter().take(limit as usize).map(Memory::read).collect()
    }

    /// One that `viewer` may see.
    pub fn get(&self, viewer: &Viewer, id: i64) -> Result<Memory> {
        let row = self.0.memory(id, Timestamp::now())?.filter(|row| viewer.sees(&row.shelf));
        Memory::read(row.ok_or_else(|| {
            usage!("there is no memory {id} here. `tackroom memory list` shows those that are")
        })?)
    }

    /// Deletes them at once, for runs that are under way too.
    pub fn forget(&self, viewer: &Viewer, ids: &[i64]) -> Result<()> {
        ids.iter().try_for_each(|id| self.get(viewer, *id).map(drop))?;
        self.0.remember(|change| ids.iter().try_for_each(|id| change.delete(*id)))
    }

    /// Takes back the facts that `run` added.
    pub(crate) fn forget_facts_of(&self, run: &str) -> Result<()> {
        self.0.remember(|change| change.delete_facts_of(run))
    }

    /// Lets later runs see one that was held. It gets a new id, which no snapshot so far includes.
    pub fn accept(&self, viewer: &Viewer, id: i64) -> Result<i64> {
        let memory = Memory { held: false, ..self.get(viewer, id)? };
        self.0.remember(|change| change.delete(id).and_then(|()| memory.store(change)))
    }

    fn shelves(&self, viewer: &Viewer, kinds: &[Kind]) -> Result<Vec<i64>> {
        let is_wanted =
            |shelf: &Shelf| kinds.is_empty() || kinds.iter().any(|it| it.to_string() == shelf.kind);
        let shelves = self.0.shelves(viewer.project.as_deref())?.into_iter();
        Ok(shelves
            .filter(|(_, shelf)| viewer.sees(shelf) && is_wanted(shelf))
            .map(|(id, _)| id)
            .collect())
    }
}
