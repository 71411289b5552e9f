//! Checks the ways from step to step.

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};

use super::Checker;
use super::expressions::Sight;
use crate::workflow::contract::misfit;
use crate::workflow::definition::{DONE, FAILED, Part, Step, Transition};
use crate::workflow::graph::is_id;

impl<'a> Checker<'a> {
    pub(super) fn part(&mut self, part: Part<'a>) {
        self.schema("accepts", part.accepts, false);
        self.schema("output", part.output, false);
        let sight = Sight::of(part, self.file);
        self.assertions(
            part.assert,
            sight.after(part.output.and_then(|it| self.file.schemas.get(it))),
        );
        let before = self.problems.len();
        self.known(&["start"], "step", part.start, part.steps.keys());
        for (name, step) in part.steps {
            self.within(&["steps", name], |checker| checker.transitions(name, step, part, sight));
        }
        // A misspelt name would otherwise be reported again, as a step that nothing leads to.
        if self.problems.len() == before {
            self.routes(part);
        }
        for (name, step) in part.steps {
            self.within(&["steps", name], |checker| checker.work(&step.work, sight));
        }
    }

    fn transitions(&mut self, name: &str, step: &Step, part: Part, sight: Sight) {
        if [DONE, FAILED].contains(&name) || !is_id(name) {
            self.report(
                &[],
                "a step's name is letters, digits, `_`, `-` and `.`, and is not `done` or `failed`",
            );
        }
        for (index, it) in step.next.iter().enumerate() {
            self.within(&["next", &index.to_string()], |checker| {
                let names = part.steps.keys().map(String::as_str).chain([DONE, FAILED]);
                checker.known(&["to"], "step", &it.to, names);
                if it.output.is_some() && it.to != DONE {
                    checker.report(&["output"], "only a transition to `done` has an `output`");
                }
                let covers =
                    |earlier: &Transition| earlier.when.is_none() && earlier.on.covers(it.on);
                if step.next[..index].iter().any(covers) {
                    checker.report(
                        &[],
                        "an earlier transition always applies first. Move this one above it",
                    );
                }
                let constant = it
                    .output
                    .as_ref()
                    .filter(|it| it.paths().is_empty())
                    .and_then(|it| it.evaluate(|_| Ok(None)).ok());
                let schema = part.output.filter(|it| checker.file.schemas.contains_key(*it));
                if let Some(why) = schema
                    .zip(constant)
                    .and_then(|(schema, it)| misfit(checker.file, "output", schema, &it))
                {
                    checker.report(&["output"], why);
                }
                let sight = sight.leaving(&step.work, it.on);
                let keyed = [
                    ("when", &it.when),
                    ("reason", &it.reason),
                    ("output", &it.output),
                    ("note", &it.note),
                ];
                for (key, expression) in keyed {
                    expression.iter().for_each(|it| checker.expression(&[key], it, sight));
                }
            });
        }
    }

    fn routes(&mut self, part: Part) {
        let edges = || {
            let steps = part.steps.iter();
            steps.flat_map(|(name, step)| step.next.iter().map(move |it| (&**name, &*it.to)))
        };
        let mut graph = DiGraphMap::<_, ()>::from_edges(edges());
        graph.add_node(part.start);
        let reached: std::collections::HashSet<_> =
            Dfs::new(&graph, part.start).iter(&graph).collect();
        for name in part.steps.keys().filter(|name| !reached.contains(name.as_str())) {
            let why =
                format!("no transition leads to the step `{name}`. Add one, or remove the step");
            self.report(&["steps", name], why);
        }
        if !reached.contains(DONE) {
            self.report(
                &["start"],
                "no way leads from here to `done`. Add next = [{ to = \"done\" }] to the last step",
            );
        }
        for cycle in cycles(edges().filter(|(from, _)| part.steps[*from].max_visits.is_none())) {
            let why = format!(
                "the cycle of `{}` could go on for ever. Give one of its steps `max_visits`",
                cycle.join("`, `")
            );
            self.report(&["steps", cycle[0]], why);
        }
    }

    pub(super) fn recursion(&mut self) {
        let file = self.file;
        let edges = file.workflows.keys().flat_map(|name| {
            let runs = file.part(Some(name)).works().flat_map(|work| work.workflows());
            runs.map(move |other| (&**name, &**other))
        });
        for cycle in cycles(edges) {
            let why = format!(
                "the workflow `{}` runs itself. Use a cycle of steps with `max_visits`",
                cycle[0]
            );
            self.report(&["workflows", cycle[0]], why);
        }
    }
}

fn cycles<'a>(edges: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<Vec<&'a str>> {
    let graph = DiGraphMap::<_, ()>::from_edges(edges);
    let mut groups = tarjan_scc(&graph);
    groups.retain(|group| group.len() > 1 || graph.contains_edge(group[0], group[0]));
    groups.iter_mut().for_each(|group| group.reverse());
    groups
}
