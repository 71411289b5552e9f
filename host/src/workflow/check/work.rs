//! Checks what a step or a branch does.

use super::Checker;
use super::expressions::Sight;
use crate::workflow::action::{Action, ApprovalStep, ParallelStep, ToolStep, Work};
use crate::workflow::definition::Ending;
use crate::workflow::graph;
use crate::workflow::load::LIBRARY;

impl Checker<'_> {
    pub(super) fn work(&mut self, work: &Work, sight: Sight) {
        let file = self.file;
        self.schema("accepts", work.accepts.as_deref(), false);
        self.schema("output", work.output.as_deref(), matches!(work.action, Action::Agent(_)));
        self.assertions(&work.assert, sight.leaving(work, Ending::Success));
        work.action.input().for_each(|(name, it)| self.expression(&["input", name], it, sight));
        work.action.controls().for_each(|(key, it)| self.expression(&[key], it, sight));
        match &work.action {
            Action::Agent(step) => {
                self.known(&["agent"], "agent", &step.agent, file.agents.keys());
                for worker in step.tasks.iter().flat_map(|tasks| &tasks.agents) {
                    self.known(&["tasks"], "agent", worker, file.agents.keys());
                }
                let has_workers = step.tasks.as_ref().is_none_or(|it| !it.agents.is_empty());
                self.require(has_workers, "`tasks` must name at least one agent");
            }
            Action::Tool(ToolStep { tool, input, call, agent, .. }) => {
                let is_one =
                    tool.is_some() != call.is_some() && (call.is_none() || input.is_empty());
                self.require(is_one, "give either `tool` with `input`, or `call`");
                tool.iter().for_each(|tool| self.tool("tool", tool));
                agent
                    .iter()
                    .for_each(|it| _ = self.known(&["agent"], "agent", it, file.agents.keys()));
            }
            Action::Approval(ApprovalStep { of, question, unless }) => {
                let is_one =
                    of.is_some() != question.is_some() && (of.is_some() || unless.is_none());
                self.require(is_one, "give either `of`, with or without `unless`, or `question`");
                match (of, sight.steps) {
                    (Some(of), Some(steps)) => _ = self.known(&["of"], "step", of, steps.keys()),
                    (Some(_), None) => self.report(
                        &["of"],
                        "a branch has no steps for `of` to name. Run a workflow in it",
                    ),
                    (None, _) => {}
                }
            }
            Action::Parallel(step) => self.parallel(step, sight),
            Action::Workflow(step) => {
                self.require(
                    step.with.is_none() || step.input.is_empty(),
                    "give either `input` or `with`",
                );
                self.require(
                    step.route.is_some() != step.among.is_empty(),
                    "`route` and `among` go together",
                );
                for name in work.workflows() {
                    let own = file.workflows.keys().chain(file.imported.keys()).map(String::as_str);
                    self.known(
                        &["workflow"],
                        "workflow or file",
                        name,
                        own.chain(LIBRARY.map(|it| it.0)),
                    );
                }
            }
        }
    }

    fn parallel(&mut self, step: &ParallelStep, sight: Sight) {
        let ParallelStep { branches, each, body, stop_when, .. } = step;
        let is_one = branches.is_empty() == each.is_some() && each.is_some() == body.is_some();
        self.require(is_one, "give either `branches`, or `each` with `body`");
        let nodes: Vec<_> =
            branches.iter().map(|(id, it)| (id.clone(), it.depends_on.clone())).collect();
        if let Err(why) = graph::dependencies(&nodes) {
            self.report(&["branches"], why);
        }
        for (id, branch) in branches {
            let sight = sight.in_branch(step, Some(&branch.depends_on));
            self.within(&["branches", id], |checker| checker.work(&branch.work, sight));
        }
        if let Some(body) = body {
            self.within(&["body"], |checker| checker.work(body, sight.in_branch(step, None)));
        }
        if stop_when.iter().flat_map(|it| it.variables()).any(|name| name != "output") {
            self.report(&["stop_when"], "`stop_when` can use only `output`");
        }
    }

    fn require(&mut self, holds: bool, why: &str) {
        if !holds {
            self.report(&[], why);
        }
    }
}
