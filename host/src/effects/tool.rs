//! What stands behind the door.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::results::SHOWN_BYTES;
use super::{Answer, Books, Fact, Log, Question, Stop, Stream};
use crate::gates::{Tier, ToolKind};
use crate::sandbox::{HostRule, Leave};
use crate::skills::PendingState;
use crate::text::{excerpt, plain};
use crate::validation::Schema;
use crate::workspace::{Layer, ReadSet, Seen, Stage};

pub type Toolbox = BTreeMap<String, Arc<dyn Tool>>;

#[async_trait]
pub trait Tool: Send + Sync {
    fn kind(&self) -> ToolKind;

    fn description(&self) -> &str;

    fn parameters(&self) -> &Schema;

    /// The error says what to repair.
    fn check(&self, arguments: &Value) -> Result<(), String> {
        self.parameters().check(arguments)
    }

    /// The JSON Schema of its results, unless they are plain text.
    fn result_schema(&self) -> Option<Value> {
        None
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    /// The hosts that it can reach without asking for them.
    fn hosts(&self) -> Vec<HostRule> {
        Vec::new()
    }

    fn can_send(&self) -> bool {
        self.hosts().iter().any(|rule| !rule.only_reads())
    }

    /// Whether its calls may overlap their neighbours in a batch.
    fn only_reads(&self) -> bool {
        false
    }

    /// Whether this call could change something outside, and so must happen at most once.
    fn may_send(&self, _: &Invocation) -> Result<bool> {
        Ok(false)
    }

    /// An error is the host's own trouble. A failure of the tool is an outcome.
    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed>;
}

pub struct Invocation<'a> {
    pub arguments: &'a Value,
    pub stage: &'a Stage,
    /// The context that makes it.
    pub stream: &'a Stream,
    pub effect: u32,
    /// Empty when no agent makes it.
    pub agent: &'a str,
    /// What people have said about this very call.
    pub answers: Vec<(&'a Question, &'a Answer)>,
    /// `None` outside a run.
    pub books: Option<&'a Books>,
    pub leave: Leave,
    /// The run has taken in outside content, which may be steering this call.
    pub marked: bool,
}

impl Invocation<'_> {
    /// An argument that is text, or "" if it was left out.
    pub fn text(&self, name: &str) -> &str {
        self.arguments[name].as_str().unwrap_or_default()
    }

    pub fn author(&self) -> &str {
        if self.agent.is_empty() { &self.stream.name } else { self.agent }
    }

    pub fn log(&self) -> &Log {
        &self.books.expect("only a run has tools that use the log").log
    }
}

pub enum Performed {
    Done(Done),
    /// Nothing has happened. Once this is answered, the call is made afresh.
    Needs(Question),
    /// Work within the call has stopped, and goes on when the call is made again.
    Stopped(Stop),
}

/// All that a call did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    /// What it returned.
    pub outcome: Outcome,
    /// The files that it changed.
    #[serde(default, skip_serializing_if = "Layer::is_empty")]
    pub changes: Layer,
    #[serde(default, skip_serializing_if = "Seen::is_empty")]
    pub(crate) seen: Seen,
    #[serde(skip)]
    pub(crate) reads: ReadSet,
    /// Its change to its state folder, which is made when the call is recorded.
    #[serde(skip)]
    pub(crate) state: PendingState,
    /// In place of that, where state folders must not change. Only the run's later calls see it.
    #[serde(default, skip_serializing_if = "Layer::is_empty")]
    pub(crate) staged_state: Layer,
    /// What it wants remembered, once the run is applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fact: Option<Fact>,
    /// It may have changed something outside.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sent: bool,
    /// It took in content from the web or an MCP server.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub took_in: bool,
}

impl From<Outcome> for Done {
    fn from(outcome: Outcome) -> Self {
        let (changes, seen, reads, state, staged_state) = Default::default();
        Self {
            outcome,
            changes,
            seen,
            reads,
            state,
            staged_state,
            fact: None,
            sent: false,
            took_in: false,
        }
    }
}

impl From<Outcome> for Performed {
    fn from(outcome: Outcome) -> Self {
        Self::Done(outcome.into())
    }
}

/// What came of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// Whether it succeeded. If not, it changed no file.
    pub ok: bool,
    /// The result, or the error.
    pub value: Value,
    /// What the host has to add, such as refusals that the skill may have hidden.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Outcome {
    pub(crate) fn success(value: impl Into<Value>) -> Self {
        Self { ok: true, value: value.into(), notes: Vec::new() }
    }

    pub(crate) fn failure(error: impl Into<Value>) -> Self {
        Self { ok: false, ..Self::success(error) }
    }

    /// In words, cut to a size that a model can be shown.
    pub fn text(&self) -> String {
        self.framed(|text| excerpt(text, SHOWN_BYTES).into())
    }

    pub(super) fn framed(&self, cut: impl FnOnce(&str) -> String) -> String {
        let value = plain(&self.value);
        let value = if value.is_empty() || self.value.is_null() { "(no output)" } else { &value };
        let prefix = if self.ok { "" } else { "Error: " };
        let notes: String = self.notes.iter().map(|note| format!("\n[host] {note}")).collect();
        format!("{prefix}{}{notes}", cut(value))
    }
}
