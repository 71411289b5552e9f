//! How steps and runs end. Like events, these are a stored format.
#![expect(missing_docs, reason = "each type says what its fields are")]

use super::{Fact, Pending};
use crate::workspace::Layer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const CANCELLED: &str = "The run was cancelled";

/// How a step, branch or workflow ended. A failure may have an output too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepOutcome {
    pub output: Value,
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

/// The failures that the host can tell from the rest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Timeout,
    NeedInfo,
    OutOfTurns,
    Looping,
    Overflow,
    /// A value did not fit its schema.
    Invalid,
    /// An assertion did not hold.
    Unmet,
}

impl StepOutcome {
    pub(crate) fn done(output: Value) -> Self {
        Self { output, ..Self::default() }
    }

    pub(crate) fn failed_by(cause: Cause, error: impl Into<String>) -> Self {
        Self { cause: Some(cause), ..Self::failed(error) }
    }

    pub(crate) fn failed(error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..Self::default() }
    }
}

/// The transition that was taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub to: Next,
    pub reason: Option<String>,
    /// The workflow's file changes so far were dropped.
    pub discard: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Step(String),
    Done(Value),
    Failed,
}

/// Where a run stands.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::Display,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Running,
    Waiting,
    Done,
    Failed,
}

/// The state in which a process left a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stopped {
    pub status: Status,
    pub outcome: StepOutcome,
    /// The cause lay outside the workflow, so `resume` may get further.
    pub resumable: bool,
    pub waiting: Vec<Pending>,
    /// The run layer.
    pub changes: Layer,
    /// What it wants remembered. They are staged, like its changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    /// The last output of each top-level step.
    pub outputs: Map<String, Value>,
}
