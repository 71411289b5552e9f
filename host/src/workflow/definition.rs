//! A workflow file. docs/workflows.md describes each key.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::Work;
use crate::expression::Expression;
use crate::sandbox::Seconds;
use crate::settings::AgentSettings;

pub const DONE: &str = "done";
pub const FAILED: &str = "failed";

/// A Tackroom workflow.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    /// What it is for.
    #[serde(default)]
    pub description: String,
    /// Its steps run the user's check, so the host need not do so again at the end.
    #[serde(default)]
    pub runs_check: bool,
    /// The schema of its input.
    pub accepts: Option<String>,
    /// The schema of its output.
    pub output: Option<String>,
    /// What must hold for it to be done.
    #[serde(default)]
    pub assert: Vec<Assertion>,
    /// The first step.
    pub start: String,
    pub steps: IndexMap<String, Step>,
    #[serde(default)]
    pub agents: BTreeMap<String, Agent>,
    /// JSON Schemas, by name.
    #[serde(default)]
    pub schemas: BTreeMap<String, Value>,
    /// The blackboard's keys, or patterns with `*`, each with the schema of its values.
    #[serde(default)]
    pub board: IndexMap<String, String>,
    #[serde(default)]
    pub team: Team,
    /// Workflows that share this file's agents and schemas.
    #[serde(default)]
    pub workflows: BTreeMap<String, Inner>,
    // Other files that its steps name. The loader fills this in, so that a run pins them too.
    #[serde(default)]
    #[schemars(skip)]
    pub imported: BTreeMap<String, Arc<Workflow>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inner {
    accepts: Option<String>,
    output: Option<String>,
    #[serde(default)]
    assert: Vec<Assertion>,
    start: String,
    steps: IndexMap<String, Step>,
}

/// One of a file's workflows: the main one, or an inner one.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub accepts: Option<&'a str>,
    pub output: Option<&'a str>,
    pub assert: &'a [Assertion],
    pub start: &'a str,
    pub steps: &'a IndexMap<String, Step>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// What it is good at, for planners and callers.
    #[serde(default)]
    pub description: String,
    /// The agents that it may call as tools.
    #[serde(default)]
    pub calls: Vec<String>,
    /// The agents that it may send messages to.
    #[serde(default)]
    pub peers: Vec<String>,
    /// The schema of a call to it. Default: a `task` in words.
    pub accepts: Option<String>,
    /// The schema of its artifact, unless a step names another. Default: a `summary`.
    pub output: Option<String>,
    /// The time limit of a call to it.
    pub seconds: Option<Seconds>,
    #[serde(flatten)]
    pub settings: AgentSettings,
}

/// Limits on how agents work together.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Team {
    /// How deeply calls to agents may nest.
    pub depth: NonZeroUsize,
    /// How many calls to agents one context may make.
    pub fan_out: NonZeroUsize,
    /// How many messages two peers may exchange in a run.
    pub exchanges: NonZeroUsize,
}

impl Default for Team {
    fn default() -> Self {
        let [depth, fan_out, exchanges] =
            [3, 8, 12].map(|it| NonZeroUsize::new(it).expect("not zero"));
        Self { depth, fan_out, exchanges }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// One visit more fails the workflow. Every cycle needs a step that has this.
    pub max_visits: Option<NonZeroU32>,
    /// The first that applies is taken.
    pub next: Vec<Transition>,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assertion {
    pub that: Expression,
    /// The error, if it does not hold.
    pub message: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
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
    /// Marks the run for review, with the reason.
    #[serde(default)]
    pub review: bool,
    /// Gives the name of a file, kept with the run, that the reason is added to.
    pub note: Option<Expression>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Ending {
    #[default]
    Success,
    /// A timeout is a failure too.
    Failure,
    Either,
    Timeout,
    NeedInfo,
}

impl Ending {
    /// Whether a transition on this is taken for that.
    pub fn covers(self, that: Self) -> bool {
        self == that
            || self == Self::Either
            || (self == Self::Failure && !matches!(that, Self::Success | Self::Either))
    }
}

impl Workflow {
    /// With `None`, the main one.
    pub fn part(&self, name: Option<&str>) -> Part<'_> {
        let (accepts, output, assert, start, steps) = match name.map(|it| &self.workflows[it]) {
            Some(it) => (&it.accepts, &it.output, &it.assert, &it.start, &it.steps),
            None => (&self.accepts, &self.output, &self.assert, &self.start, &self.steps),
        };
        Part { accepts: accepts.as_deref(), output: output.as_deref(), assert, start, steps }
    }

    pub fn parts(&self) -> impl Iterator<Item = Option<&str>> {
        [None].into_iter().chain(self.workflows.keys().map(|name| Some(name.as_str())))
    }

    /// This file, and all that it imports.
    pub fn files(&self) -> Vec<&Workflow> {
        [self].into_iter().chain(self.imported.values().flat_map(|it| it.files())).collect()
    }

    pub fn reads_experience(&self) -> bool {
        let inputs =
            self.files().into_iter().flat_map(Self::works).flat_map(|work| work.action.input());
        inputs.flat_map(|(_, it)| it.variables()).any(|name| name == "experience")
    }

    /// All work in this file, that inside parallel steps included.
    pub fn works(&self) -> impl Iterator<Item = &Work> {
        self.parts().flat_map(|name| self.part(name).works())
    }
}

impl<'a> Part<'a> {
    pub fn works(self) -> impl Iterator<Item = &'a Work> {
        self.steps.values().flat_map(|step| step.work.with_inner())
    }
}
