//! Checks that an expression's variables and fields will be there.

use indexmap::IndexMap;
use serde_json::Value;

use super::Checker;
use crate::expression::Expression;
use crate::workflow::action::{Action, ParallelStep, Work};
use crate::workflow::contract::output_schema;
use crate::workflow::definition::{Assertion, Ending, Part, Step, Workflow};
use crate::workflow::scope::VARIABLES;

/// What an expression can see from where it stands.
#[derive(Clone, Copy)]
pub struct Sight<'a> {
    file: &'a Workflow,
    /// A branch has none.
    pub steps: Option<&'a IndexMap<String, Step>>,
    input: Option<&'a Value>,
    /// The step of the branch that it is in, and that branch's dependencies if they are fixed.
    branch: Option<(&'a ParallelStep, Option<&'a [String]>)>,
    /// Once work has ended: the shape of its output.
    output: Option<Shape<'a>>,
}

#[derive(Clone, Copy)]
enum Shape<'a> {
    Unknown,
    Schema(&'a Value),
    Fields(&'static [&'static str]),
    Parallel(&'a ParallelStep),
}

impl<'a> Sight<'a> {
    pub fn of(part: Part<'a>, file: &'a Workflow) -> Self {
        let input = part.accepts.and_then(|name| file.schemas.get(name));
        Self { file, steps: Some(part.steps), input, branch: None, output: None }
    }

    pub fn in_branch(self, step: &'a ParallelStep, needs: Option<&'a [String]>) -> Self {
        Self { steps: None, input: None, branch: Some((step, needs)), output: None, ..self }
    }

    pub fn after(self, schema: Option<&'a Value>) -> Self {
        Self { output: Some(schema.map_or(Shape::Unknown, Shape::Schema)), ..self }
    }

    pub fn leaving(self, work: &'a Work, on: Ending) -> Self {
        let shape =
            if on == Ending::NeedInfo { Shape::Fields(&["question"]) } else { self.shape(work) };
        Self { output: Some(shape), ..self }
    }

    fn shape(self, work: &'a Work) -> Shape<'a> {
        match &work.action {
            Action::Parallel(step) => Shape::Parallel(step),
            Action::Approval(step) if step.of.is_some() => {
                Shape::Fields(&["approved", "reason", "edited"])
            }
            Action::Approval(_) => Shape::Fields(&["answer"]),
            Action::Agent(step) if step.route.is_some() && work.output.is_none() => Shape::Unknown,
            _ => output_schema(self.file, work, None).map_or(Shape::Unknown, Shape::Schema),
        }
    }
}

impl Checker<'_> {
    pub(super) fn assertions(&mut self, assertions: &[Assertion], sight: Sight) {
        for (index, assertion) in assertions.iter().enumerate() {
            self.expression(&["assert", &index.to_string(), "that"], &assertion.that, sight);
        }
    }

    pub(super) fn expression(&mut self, keys: &[&str], expression: &Expression, sight: Sight) {
        self.within(keys, |checker| {
            expression.paths().iter().for_each(|path| checker.path(path, sight))
        });
    }

    fn path(&mut self, path: &[String], sight: Sight) {
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        match (&path[..], sight) {
            (["steps" | "history" | "visits", ..], Sight { steps: None, .. }) => self.report(
                &[],
                format!("a branch cannot see `{}`. Name it in the parallel step's `input`, and use `input.NAME`", path[0]),
            ),
            ([name @ ("steps" | "history" | "visits"), step, rest @ ..], Sight { steps: Some(steps), .. }) => {
                if self.known(&[], "step", step, steps.keys()) && *name == "steps" {
                    self.fields(rest, sight.shape(&steps[*step].work), sight);
                }
            }
            (["output" | "error", ..], Sight { output: None, .. }) => self.report(
                &[],
                format!("`{}` is there only in `next` and `assert`. Use `steps.NAME` or `reason`", path[0]),
            ),
            (["output", rest @ ..], Sight { output: Some(shape), .. }) => self.fields(rest, shape, sight),
            (["item" | "needs", ..], Sight { branch: None, .. }) => {
                self.report(&[], format!("`{}` is there only in a branch. Pass it on as `input`", path[0]))
            }
            (["needs", id, rest @ ..], Sight { branch: Some((step, Some(needs))), .. }) => {
                if self.known(&[], "dependency", id, needs) && let Some(it) = step.branches.get(*id) {
                    self.fields(rest, sight.shape(&it.work), sight);
                }
            }
            (["input", name, ..], Sight { branch: Some((step, _)), .. }) => {
                self.known(&[], "input", name, step.input.keys());
            }
            (["input", rest @ ..], Sight { input: Some(schema), .. }) => self.fields(rest, Shape::Schema(schema), sight),
            (["tools" | "signatures" | "agents", agent, ..], _) => {
                self.known(&[], "agent", agent, self.file.agents.keys());
            }
            (["error" | "item" | "needs", ..], _) => {}
            _ => {
                let is_known = self.known(&[], "variable", path[0], VARIABLES);
                if let (false, [word], Some((_, why))) = (is_known, &path[..], self.problems.last_mut()) {
                    *why += &format!(" If it is text, write \"'{word}'\"");
                }
            }
        }
    }

    fn fields(&mut self, path: &[&str], shape: Shape, sight: Sight) {
        match (path, shape) {
            ([field, rest @ ..], Shape::Schema(schema)) => {
                let fields = schema["properties"].as_object();
                let is_open = schema.get("additionalProperties").is_some_and(|it| *it != false);
                if let Some(fields) = fields.filter(|_| !is_open)
                    && self.known(&[], "field", field, fields.keys())
                {
                    self.fields(rest, Shape::Schema(&fields[*field]), sight);
                }
            }
            (["outputs", id, rest @ ..], Shape::Parallel(step)) if step.body.is_none() => {
                self.known(&[], "branch", id, step.branches.keys());
                step.branches
                    .get(*id)
                    .inspect(|it| self.fields(rest, sight.shape(&it.work), sight));
            }
            ([field, ..], Shape::Parallel(_)) => {
                self.known(&[], "field", field, ["outputs", "done", "failed", "skipped"]);
            }
            ([field, ..], Shape::Fields(fields)) => _ = self.known(&[], "field", field, fields),
            _ => {}
        }
    }
}
