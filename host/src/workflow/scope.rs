//! The variables that a workflow's expressions can use.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::action::Action;
use super::definition::{Step, Workflow};
use super::run::Run;
use super::{blackboard, messages};
use crate::effects::{StepOutcome, Tool};
use crate::expression::Expression;
use crate::text::excerpt;
use crate::workspace::{Stage, patch};

const DIFF_BYTES: usize = 60_000;

/// Those that every expression has.
pub const VARIABLES: [&str; 20] = [
    "experience",
    "goal",
    "input",
    "reason",
    "steps",
    "history",
    "visits",
    "changed",
    "diff",
    "notes",
    "answers",
    "board",
    "messages",
    "agents",
    "tools",
    "signatures",
    "workflows",
    "previous",
    "sent",
    "options",
];

/// One use of a workflow, or one branch: where it is, and what it knows so far.
#[derive(Clone)]
pub struct Scope {
    pub run: Arc<Run>,
    pub file: Arc<Workflow>,
    /// Which of the file's workflows this is. `None` is the main one.
    pub part: Option<String>,
    pub depth: usize,
    /// How many agents wait for this one, and the id of the request that it serves.
    pub callers: usize,
    pub request: Option<u64>,
    /// `input`, `reason`, and in a branch `item` and `needs`.
    pub given: Map<String, Value>,
    /// Every outcome of every step, by step.
    history: Map<String, Value>,
}

impl Scope {
    pub fn new(
        run: Arc<Run>,
        file: Arc<Workflow>,
        part: Option<String>,
        depth: usize,
        input: Value,
    ) -> Self {
        let history =
            file.part(part.as_deref()).steps.keys().map(|step| (step.clone(), json!([]))).collect();
        let given = Map::from_iter([("input".into(), input), ("reason".into(), Value::Null)]);
        Self { run, file, part, depth, callers: 0, request: None, given, history }
    }

    /// A branch sees only what its step hands it.
    pub fn branch(&self, given: Map<String, Value>) -> Self {
        Self {
            run: self.run.clone(),
            file: self.file.clone(),
            part: None,
            depth: self.depth + 1,
            callers: self.callers,
            request: self.request,
            given,
            history: Map::new(),
        }
    }

    pub fn steps(&self) -> &IndexMap<String, Step> {
        self.file.part(self.part.as_deref()).steps
    }

    /// How many contexts its own agent steps have had.
    pub fn agent_visits(&self) -> usize {
        let is_agent = |step: &&String| matches!(self.steps()[*step].work.action, Action::Agent(_));
        self.history.keys().filter(is_agent).map(|step| self.visits(step)).sum()
    }

    pub fn visits(&self, step: &str) -> usize {
        self.history[step].as_array().map_or(0, Vec::len)
    }

    pub fn record(&mut self, step: &str, outcome: &StepOutcome) {
        if let Some(Value::Array(outcomes)) = self.history.get_mut(step) {
            outcomes.push(json!(outcome));
        }
    }

    pub fn last_output(&self, step: &str) -> Option<&Value> {
        Some(&self.history.get(step)?.as_array()?.last()?["output"])
    }

    /// Puts a person's edit in the place of what a step returned.
    pub fn replace_output(&mut self, step: &str, output: Value) {
        if let Some(last) = self.history.get_mut(step).and_then(|it| it.as_array_mut()?.last_mut())
        {
            last["output"] = output;
        }
    }

    pub fn outputs(&self) -> Map<String, Value> {
        self.history
            .keys()
            .map(|step| (step.clone(), self.last_output(step).cloned().unwrap_or_default()))
            .collect()
    }

    pub fn evaluate(&self, expression: &Expression, stage: &Stage) -> Result<Value> {
        expression.evaluate(|name| self.lookup(name, stage))
    }

    pub fn holds(&self, expression: &Expression, stage: &Stage) -> Result<bool> {
        expression.holds(|name| self.lookup(name, stage))
    }

    fn for_each_tool(&self, describe: impl Fn(&str, &dyn Tool) -> Value) -> Value {
        let tools = |agent| self.run.tools_of(&self.file, &self.run.agent(&self.file, agent));
        let list =
            |agent| tools(agent).iter().map(|(name, it)| describe(name, &**it)).collect::<Value>();
        self.file.agents.keys().map(|agent| (agent, list(agent))).collect()
    }

    pub fn lookup(&self, name: &str, stage: &Stage) -> Result<Option<Value>> {
        let (run, spec) = (&self.run, &self.run.spec);
        // What a run inherits is applied with its own changes, so it must be judged with them.
        let changes = || {
            if self.depth == 0 && spec.forked.is_none() { stage.all() } else { stage.since_fork() }
        };
        Ok(Some(match name {
            "sent" | "notes" | "answers" | "board" | "messages" | "tools" | "signatures"
                if run.journal.is_replay() =>
            {
                return Err(super::replay::Shifting.into());
            }
            "goal" => spec.goal.as_str().into(),
            "experience" => spec.experience.clone(),
            "previous" => spec.previous.clone(),
            "options" => json!({
                "approve_plan": spec.approve_plan,
                "validator": spec.settings.validator,
                "check": spec.check_command().is_some(),
            }),
            "sent" => run.books.history.sent(),
            "steps" => self.outputs().into(),
            "history" => self.history.clone().into(),
            "visits" => self.history.keys().map(|step| (step.clone(), self.visits(step))).collect(),
            "notes" => json!(*run.notes.lock()),
            "answers" => run.answers.clone().into(),
            "board" => blackboard::latest(&run.books.log.entries()),
            "messages" => messages::all(&run.books.log.entries()).map(|it| json!(it)).collect(),
            "agents" => {
                let agents = self.file.agents.iter();
                agents.map(|(name, it)| (name, it.description.clone())).collect()
            }
            "workflows" => {
                let imported = self.file.imported.iter();
                imported.map(|(name, it)| (name, it.description.clone())).collect()
            }
            "tools" => self.for_each_tool(|name, _| name.into()),
            "signatures" => self.for_each_tool(|name, tool| {
                let (description, parameters) = (tool.description(), &tool.parameters().json);
                json!({ "name": name, "description": description, "parameters": parameters })
            }),
            "changed" => {
                let changes = changes();
                changes
                    .relative_to(&spec.workspace)
                    .map(|(path, verb)| format!("{verb} {}", path.display()))
                    .collect()
            }
            "diff" => {
                let patch = patch(&changes(), &spec.workspace, &run.journal.store.blobs)?;
                excerpt(&String::from_utf8_lossy(&patch), DIFF_BYTES).into()
            }
            _ => return Ok(self.given.get(name).cloned()),
        }))
    }
}
