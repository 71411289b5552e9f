//! Finds a workflow's mistakes before anything is spent.

mod expressions;
mod flow;
mod work;

use std::collections::BTreeSet;

use serde_json::Value;

use super::definition::{Agent, Workflow};
use super::graph::is_id;
use crate::error::suggest;
use crate::validation::Schema;

const KEYWORDS: &str = "type required properties additionalProperties items enum const pattern description minimum maximum minLength maxLength minItems maxItems uniqueItems";

/// The keys that lead to a mistake, and what is wrong.
pub type Problem = (Vec<String>, String);

/// What this machine has for a workflow to use.
pub struct Installed {
    pub tools: BTreeSet<String>,
    pub phases: BTreeSet<String>,
}

struct Checker<'a> {
    file: &'a Workflow,
    installed: Option<&'a Installed>,
    keys: Vec<String>,
    problems: Vec<Problem>,
}

pub fn problems(file: &Workflow, installed: Option<&Installed>) -> Vec<Problem> {
    let mut checker = Checker { file, installed, keys: Vec::new(), problems: Vec::new() };
    for (name, schema) in &file.schemas {
        checker.within(&["schemas", name], |checker| checker.keywords(schema));
        if let Err(why) = Schema::new(schema.clone()).compile() {
            checker.report(&["schemas", name], format!("the schema `{name}` is not valid: {why}"));
        }
    }
    for (pattern, schema) in &file.board {
        checker.known(&["board", pattern], "schema", schema, file.schemas.keys());
    }
    for (name, agent) in &file.agents {
        checker.within(&["agents", name], |checker| checker.agent(name, agent));
    }
    for part in file.parts() {
        let keys: Vec<_> = part.into_iter().flat_map(|name| ["workflows", name]).collect();
        checker.within(&keys, |checker| checker.part(file.part(part)));
    }
    checker.recursion();
    checker.problems
}

impl Checker<'_> {
    fn within(&mut self, keys: &[&str], check: impl FnOnce(&mut Self)) {
        let depth = self.keys.len();
        self.keys.extend(keys.iter().map(|key| key.to_string()));
        check(self);
        self.keys.truncate(depth);
    }

    fn report(&mut self, keys: &[&str], why: impl Into<String>) {
        self.within(keys, |checker| checker.problems.push((checker.keys.clone(), why.into())));
    }

    fn known(
        &mut self,
        keys: &[&str],
        what: &str,
        name: &str,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> bool {
        let names: Vec<_> = names.into_iter().collect();
        let names = || names.iter().map(AsRef::as_ref);
        let is_known = names().any(|known| known == name);
        if !is_known {
            self.report(keys, format!("there is no {what} `{name}`.{}", suggest(name, names())));
        }
        is_known
    }

    /// `of_object` is for a schema that becomes a tool's parameters.
    fn schema(&mut self, key: &str, name: Option<&str>, of_object: bool) {
        let schemas = &self.file.schemas;
        if let Some(name) = name
            && self.known(&[key], "schema", name, schemas.keys())
            && of_object
            && schemas[name]["type"] != "object"
        {
            self.report(
                &[key],
                format!("the schema `{name}` must have type = \"object\", as an agent fills it in"),
            );
        }
    }

    /// JSON Schema ignores a keyword that it does not know, so a slip would switch a check off.
    fn keywords(&mut self, schema: &Value) {
        for (key, value) in schema.as_object().into_iter().flatten() {
            let is_slip =
                |known: &&str| strsim::damerau_levenshtein(known, key) <= 1 + key.len() / 8;
            if let Some(meant) = KEYWORDS
                .split(' ')
                .find(is_slip)
                .filter(|_| !KEYWORDS.split(' ').any(|it| it == key))
            {
                self.report(&[key], format!("JSON Schema has no `{key}`. Did you mean `{meant}`?"));
            }
            let fields = value.as_object().filter(|_| key == "properties").into_iter().flatten();
            fields.for_each(|(name, inner)| {
                self.within(&[key, name], |checker| checker.keywords(inner))
            });
            if key == "items" {
                self.within(&[key], |checker| checker.keywords(value));
            }
        }
    }

    fn tool(&mut self, key: &str, name: &str) {
        if super::blackboard::TOOLS.contains(&name) && self.file.board.is_empty() {
            return self.report(&[key], format!("`{name}` needs a [board] table in this file"));
        }
        let Some(installed) = self.installed else { return };
        let shared = super::blackboard::toolbox(self.file);
        self.known(&[key], "tool", name, installed.tools.iter().chain(shared.keys()));
    }

    fn agent(&mut self, name: &str, agent: &Agent) {
        if !is_id(name) {
            self.report(&[], "an agent's name is letters, digits, `_`, `-` and `.`");
        }
        for (key, others) in [("calls", &agent.calls), ("peers", &agent.peers)] {
            others
                .iter()
                .for_each(|it| _ = self.known(&[key], "agent", it, self.file.agents.keys()));
        }
        // Providers allow no more than this in a tool's name.
        let fits = |it: &&String| it.len() <= 58 && it.is_ascii() && !it.contains('.');
        if let Some(odd) = agent.calls.iter().find(|it| !fits(it)) {
            self.report(&["calls"], format!("`{odd}` cannot be called: name it with up to 58 ASCII letters, digits, `_` and `-`"));
        }
        let is_called =
            self.file.agents.values().any(|other| other.calls.iter().any(|it| it == name));
        if !is_called && (agent.seconds.is_some() || agent.accepts.is_some()) {
            self.report(&[], "an agent's `seconds` and `accepts` are for calls to it, and no agent `calls` this one. Put them on its step");
        }
        self.schema("accepts", agent.accepts.as_deref(), true);
        self.schema("output", agent.output.as_deref(), true);
        if let (Some(phase), Some(installed)) = (&agent.settings.phase, self.installed) {
            self.known(&["phase"], "phase", phase, &installed.phases);
        }
        let tools = agent.settings.tools.iter().flatten().map(|it| it.trim_start_matches('!'));
        tools.filter(|it| !it.contains('*')).for_each(|tool| self.tool("tools", tool));
    }
}
