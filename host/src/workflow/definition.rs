//! A workflow file. docs/workflows.md describes each key.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::expression::Expression;
use crate::settings::AgentSettings;

pub const DONE: &str = "done";
pub const FAILED: &str = "failed";

/// What a step is given, by name, in the order that a model will read it.
pub type Inputs = IndexMap<String, Expression>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    #[serde(default)]
    pub description: String,
    /// Its steps run the user's check, so the host need not do so again at the end.
    #[serde(default)]
    pub runs_check: bool,
    pub start: String,
    pub steps: IndexMap<String, Step>,
    #[serde(default)]
    pub agents: BTreeMap<String, AgentSettings>,
    #[serde(default)]
    pub schemas: BTreeMap<String, Value>,
    /// Workflows that share this file's agents and schemas.
    #[serde(default)]
    pub workflows: BTreeMap<String, Part>,
    /// Other files that its steps name. The loader fills this in, so that a run pins them too.
    #[serde(default)]
    pub imported: BTreeMap<String, Arc<Workflow>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub start: String,
    pub steps: IndexMap<String, Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    #[serde(default = "once")]
    pub max_visits: NonZeroU32,
    /// The first that applies is taken.
    pub next: Vec<Transition>,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Agent(AgentStep),
    Tool(ToolStep),
    Approval(ApprovalStep),
    Parallel(ParallelStep),
    Workflow(WorkflowStep),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentStep {
    pub agent: String,
    /// Gives another agent's name, or null.
    pub route: Option<Expression>,
    /// Gives the names of the only tools to keep, or null.
    pub narrow: Option<Expression>,
    #[serde(default)]
    pub input: Inputs,
    /// The name of the artifact's schema.
    pub output: String,
    pub tasks: Option<TaskList>,
    #[serde(default)]
    pub writes: bool,
}

/// Says that a field of the artifact is a graph of tasks for these agents.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskList {
    pub field: String,
    /// The first takes the tasks that name none.
    pub agents: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolStep {
    /// Called with `input` as its arguments.
    pub tool: Option<String>,
    #[serde(default)]
    pub input: Inputs,
    /// In place of those two: gives `{tool, arguments}`.
    pub call: Option<Expression>,
    #[serde(default)]
    pub writes: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApprovalStep {
    /// The step whose output a person approves, edits or rejects.
    pub of: Option<String>,
    /// In place of that: gives a question for a person to answer.
    pub question: Option<Expression>,
    /// When this holds, the output is approved without asking.
    pub unless: Option<Expression>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParallelStep {
    #[serde(default)]
    pub input: Inputs,
    #[serde(default)]
    pub branches: IndexMap<String, Branch>,
    /// In place of named branches: gives a list, and `body` runs for each item.
    pub each: Option<Expression>,
    pub body: Option<Arc<Action>>,
    #[serde(default = "four")]
    pub at_once: NonZeroUsize,
    /// When this holds for a branch's `output`, no further branch starts.
    pub stop_when: Option<Expression>,
}

#[derive(Serialize, Deserialize)]
pub struct Branch {
    #[serde(default)]
    pub depends_on: Vec<String>,
    #[serde(flatten)]
    pub action: Arc<Action>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorkflowStep {
    /// One in this file, a built-in one, or a path from this file.
    pub workflow: String,
    #[serde(default)]
    pub input: Inputs,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transition {
    #[serde(default)]
    pub on: Ending,
    pub when: Option<Expression>,
    /// A step, `done` or `failed`.
    pub to: String,
    /// Kept in the journal, and passed to the next step as `reason`.
    pub reason: Option<Expression>,
    /// With `done`: the workflow's output, if not this step's.
    pub output: Option<Expression>,
    /// Drops the file changes that this workflow has made.
    #[serde(default)]
    pub discard: bool,
    /// Gives the name of a file, kept with the run, that the reason is added to.
    pub note: Option<Expression>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Success,
    Failure,
    Either,
}

fn once() -> NonZeroU32 {
    NonZeroU32::MIN
}

fn four() -> NonZeroUsize {
    NonZeroUsize::new(4).expect("not zero")
}

impl Workflow {
    /// The first step and all steps of one of this file's workflows, or with `None` the main one.
    pub fn part(&self, name: Option<&str>) -> (&str, &IndexMap<String, Step>) {
        let part = name.map(|name| &self.workflows[name]);
        part.map_or((&self.start, &self.steps), |part| (&part.start, &part.steps))
    }

    pub fn parts(&self) -> impl Iterator<Item = Option<&str>> {
        [None].into_iter().chain(self.workflows.keys().map(|name| Some(name.as_str())))
    }

    /// This file, and all that it imports.
    pub fn files(&self) -> Vec<&Workflow> {
        [self].into_iter().chain(self.imported.values().flat_map(|it| it.files())).collect()
    }

    /// Every action in this file, those inside parallel steps included.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.parts()
            .flat_map(|name| self.part(name).1.values())
            .flat_map(|step| step.action.with_inner())
    }
}

impl Action {
    pub fn with_inner(&self) -> Vec<&Action> {
        let Self::Parallel(ParallelStep { branches, body, .. }) = self else { return vec![self] };
        let inner = branches.values().map(|branch| &branch.action).chain(body);
        [self].into_iter().chain(inner.flat_map(|action| action.with_inner())).collect()
    }

    pub fn input(&self) -> Option<&Inputs> {
        match self {
            Self::Agent(AgentStep { input, .. })
            | Self::Tool(ToolStep { input, .. })
            | Self::Parallel(ParallelStep { input, .. })
            | Self::Workflow(WorkflowStep { input, .. }) => Some(input),
            Self::Approval(_) => None,
        }
    }

    /// Its other expressions that are evaluated as it starts, by key.
    pub fn controls(&self) -> impl Iterator<Item = (&'static str, &Expression)> {
        let controls = match self {
            Self::Agent(it) => vec![("route", &it.route), ("narrow", &it.narrow)],
            Self::Tool(it) => vec![("call", &it.call)],
            Self::Approval(it) => vec![("question", &it.question), ("unless", &it.unless)],
            Self::Parallel(it) => vec![("each", &it.each)],
            Self::Workflow(_) => Vec::new(),
        };
        controls.into_iter().filter_map(|(key, expression)| Some((key, expression.as_ref()?)))
    }
}
