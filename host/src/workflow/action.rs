//! What a step or a branch does, as a workflow file says it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::definition::Assertion;
use crate::expression::Expression;
use crate::sandbox::Seconds;

/// What a step is given, by name, in the order that a model will read it.
pub type Inputs = IndexMap<String, Expression>;

/// An action, with its limits and what it must satisfy.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Work {
    /// Fresh tries after a failure or a timeout.
    #[serde(default)]
    pub retries: u8,
    /// The time limit of each try, without waiting for people.
    pub seconds: Option<Seconds>,
    /// The schema of its input.
    pub accepts: Option<String>,
    /// The schema of its output.
    pub output: Option<String>,
    /// What must hold for it to succeed.
    #[serde(default)]
    pub assert: Vec<Assertion>,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Agent(AgentStep),
    Tool(ToolStep),
    Approval(ApprovalStep),
    Parallel(ParallelStep),
    Workflow(WorkflowStep),
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentStep {
    pub agent: String,
    /// Gives another agent's name, or null.
    pub route: Option<Expression>,
    /// Gives the names of the only tools to keep, or null.
    pub narrow: Option<Expression>,
    #[serde(default)]
    pub input: Inputs,
    pub tasks: Option<TaskList>,
    /// Its file changes are kept.
    #[serde(default)]
    pub writes: bool,
}

/// Says that a field of the artifact is a graph of tasks for these agents.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskList {
    pub field: String,
    /// The first takes the tasks that name none.
    pub agents: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolStep {
    /// Called with `input` as its arguments.
    pub tool: Option<String>,
    #[serde(default)]
    pub input: Inputs,
    /// In place of those two: gives `{tool, arguments}`.
    pub call: Option<Expression>,
    /// The call is made in this agent's name, and only its tools will do.
    pub agent: Option<String>,
    /// Its file changes are kept.
    #[serde(default)]
    pub writes: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalStep {
    /// The step whose output a person approves, edits or rejects.
    pub of: Option<String>,
    /// In place of that: gives a question for a person to answer.
    pub question: Option<Expression>,
    /// When this holds, the output is approved without asking.
    pub unless: Option<Expression>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ParallelStep {
    #[serde(default)]
    pub input: Inputs,
    #[serde(default)]
    pub branches: IndexMap<String, Branch>,
    /// In place of named branches: gives a list, and `body` runs for each item.
    pub each: Option<Expression>,
    pub body: Option<Arc<Work>>,
    #[serde(default = "four")]
    pub at_once: NonZeroUsize,
    /// When this holds for a branch's `output`, no further branch starts.
    pub stop_when: Option<Expression>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    #[serde(default)]
    pub depends_on: Vec<String>,
    #[serde(flatten)]
    pub work: Arc<Work>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowStep {
    /// One in this file, a built-in one, or a path from this file.
    pub workflow: String,
    /// Gives the name of one `among` these to run instead, or null.
    pub route: Option<Expression>,
    #[serde(default)]
    pub among: Vec<String>,
    #[serde(default)]
    pub input: Inputs,
    /// In place of `input`: gives the whole of it.
    pub with: Option<Expression>,
    /// Its file changes are kept even if it fails.
    #[serde(default)]
    pub keeps: bool,
}

fn four() -> NonZeroUsize {
    NonZeroUsize::new(4).expect("not zero")
}

impl Work {
    pub fn with_inner(&self) -> Vec<&Work> {
        let Action::Parallel(ParallelStep { branches, body, .. }) = &self.action else {
            return vec![self];
        };
        let inner = branches.values().map(|branch| &branch.work).chain(body);
        [self].into_iter().chain(inner.flat_map(|work| work.with_inner())).collect()
    }

    /// The workflows that it may run.
    pub fn workflows(&self) -> Vec<&String> {
        match &self.action {
            Action::Workflow(step) => [&step.workflow].into_iter().chain(&step.among).collect(),
            _ => Vec::new(),
        }
    }
}

impl Action {
    pub fn input(&self) -> impl Iterator<Item = (&String, &Expression)> {
        let input = match self {
            Self::Agent(AgentStep { input, .. })
            | Self::Tool(ToolStep { input, .. })
            | Self::Parallel(ParallelStep { input, .. })
            | Self::Workflow(WorkflowStep { input, .. }) => Some(input),
            Self::Approval(_) => None,
        };
        input.into_iter().flatten()
    }

    /// Its other expressions that are evaluated as it starts, by key.
    pub fn controls(&self) -> impl Iterator<Item = (&'static str, &Expression)> {
        let controls = match self {
            Self::Agent(it) => vec![("route", &it.route), ("narrow", &it.narrow)],
            Self::Tool(it) => vec![("call", &it.call)],
            Self::Approval(it) => vec![("question", &it.question), ("unless", &it.unless)],
            Self::Parallel(it) => vec![("each", &it.each)],
            Self::Workflow(it) => vec![("route", &it.route), ("with", &it.with)],
        };
        controls.into_iter().filter_map(|(key, expression)| Some((key, expression.as_ref()?)))
    }
}
