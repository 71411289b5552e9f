//! Whether an action may happen. Gates return verdicts, and know nothing of orchestration.

mod check_files;
mod kind;
mod redaction;
mod roles;
mod rules;
mod tools;

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wildmatch::WildMatch;

pub use check_files::CheckChanges;
pub use kind::ToolKind;
pub use redaction::redact;
pub use roles::{Ability, Principal, Principals, Role, Roles};
pub use rules::{Rule, Rules};
pub use tools::{Terms, ToolTable, selects};

use crate::error::suggest;
use crate::workspace::{Globs, Layer, protected_among};
use rules::Consequence;

/// What a gate says. A later one is stricter.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Go ahead.
    Allow,
    /// Only once a person approves.
    Ask,
    /// Never.
    Deny,
}

/// How much harm a call can do.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tier {
    /// It changes nothing.
    Read,
    /// It changes files, which can be undone.
    Write,
    /// It cannot be undone, or happens outside the sandbox. It waits for a person.
    High,
}

/// A verdict, with the rule that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// What the gate said.
    pub verdict: Verdict,
    /// Which setting or default said it.
    pub rule: String,
    /// For the user alone: what rules in warn-only mode would have done, and why any rule failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Fields of the result that the caller must not see.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redacts: Vec<String>,
}

impl Decision {
    /// Only a stricter verdict takes over, so that no gate can undo another.
    pub(crate) fn tighten(&mut self, verdict: Verdict, rule: impl FnOnce() -> String) {
        if verdict > self.verdict {
            (self.verdict, self.rule) = (verdict, rule());
        }
    }
}

/// A call that is to be judged.
pub struct Case<'a> {
    /// Empty when no agent makes the call.
    pub agent: &'a str,
    pub tool: &'a str,
    pub kind: ToolKind,
    /// As the tool's grants imply it.
    pub tier: Tier,
    /// Such a tool is asked about only when it does send, but to rules it is high-risk throughout.
    pub can_send: &'a dyn Fn() -> bool,
    pub arguments: &'a Value,
    pub totals: &'a dyn Fn() -> Value,
    /// `None` where earlier results cannot be known, as for a single call.
    pub results: Option<&'a dyn Fn() -> Value>,
}

pub struct Gates {
    pub tools: ToolTable,
    pub rules: Rules,
    pub principal: Principal,
    pub protected: Globs,
    pub workspace: PathBuf,
}

impl Gates {
    /// What can be said of a tool before its arguments are known.
    pub fn presume(&self, tool: &str, kind: ToolKind, tier: Tier) -> Decision {
        let terms = self.tools.terms(tool);
        let tier = terms.tier.unwrap_or(tier);
        let (verdict, rule) = match self.tools.verdict(tool, terms) {
            Some((pattern, verdict)) => (verdict, format!("[tools] {pattern}")),
            None if tier == Tier::High => (Verdict::Ask, "high risk".into()),
            None => (Verdict::Allow, ["tier ", tier.into()].concat()),
        };
        let mut decision = Decision { verdict, rule, warnings: Vec::new(), redacts: Vec::new() };
        if !self.principal.may_use(tool, kind) {
            decision.tighten(Verdict::Deny, || format!("[roles.{}]", self.principal.role_name()));
        }
        decision
    }

    pub fn judge(&self, case: &Case) -> Decision {
        let mut decision = self.presume(case.tool, case.kind, case.tier);
        // Handing in a result does nothing, and a rule on every tool must not trap an agent.
        for (name, rule) in self.rules.about(case.tool).filter(|_| case.kind != ToolKind::Submit) {
            let (then, why) = match rule.applies(|name| self.variable(name, case)) {
                // With the results that are missing, it might apply.
                Ok(false) if case.results.is_none() && rule.reads_results() => {
                    let then =
                        if rule.then == Consequence::Deny { Consequence::Ask } else { rule.then };
                    (then, Some("it reads earlier results, and this call has none to show".into()))
                }
                Ok(false) => continue,
                Ok(true) => (rule.then, rule.message.clone()),
                // The error may quote a value that the caller must not see.
                Err(error) => {
                    decision.warnings.push(format!("[rules.{name}]: {error:#}"));
                    (Consequence::Deny, Some("it could not be evaluated".into()))
                }
            };
            let label = format!("[rules.{name}]{}", why.map_or_default(|it| format!(": {it}")));
            match then {
                _ if rule.warn_only => decision.warnings.push(format!("would {then}: {label}")),
                Consequence::Deny => decision.tighten(Verdict::Deny, || label),
                // A person who is asked anyway must still hear of this.
                Consequence::Ask if decision.verdict == Verdict::Ask => {
                    decision.rule = format!("{}, and {label}", decision.rule)
                }
                Consequence::Ask => decision.tighten(Verdict::Ask, || label),
                Consequence::Redact => decision.redacts.extend(rule.fields.clone()),
            }
        }
        decision
    }

    fn variable(&self, name: &str, case: &Case) -> Result<Option<Value>> {
        Ok(Some(match name {
            "principal" => self.principal.describe(),
            "role" => self.principal.describe_role(),
            "agent" => case.agent.into(),
            "tool" => case.tool.into(),
            "tier" => {
                let implied = if (case.can_send)() { Tier::High } else { case.tier };
                json!(self.tools.terms(case.tool).tier.unwrap_or(implied))
            }
            "arguments" => case.arguments.clone(),
            "totals" => (case.totals)(),
            "results" => case.results.map_or(json!([]), |results| results()),
            _ => return Ok(None),
        }))
    }

    /// Whether a verdict on `tool` can depend on earlier results.
    pub fn reads_results_for(&self, tool: &str) -> bool {
        self.rules.about(tool).any(|(_, rule)| rule.reads_results())
    }

    /// A protected path that `changes` would alter.
    pub fn violated<'a>(&'a self, changes: &'a Layer) -> Option<&'a Path> {
        protected_among(changes, &self.workspace, &self.protected).into_iter().next()
    }

    /// A warning for each name or pattern that fits none of `tools`, and so is probably misspelt.
    /// Tools that start with one of `unlisted` may exist without being among them.
    pub fn misspellings(&self, tools: &[&str], unlisted: &[String]) -> Vec<String> {
        let nearest = |pattern: &String| {
            let pattern = pattern.trim_start_matches('!');
            let fits = WildMatch::new(pattern);
            let is_used = unlisted.iter().any(|start| pattern.starts_with(start))
                || tools.iter().any(|tool| fits.matches(tool));
            (!is_used).then(|| suggest(pattern, tools.iter().copied()))
        };
        let in_rules = self.rules.patterns().filter_map(|(name, it)| {
            Some(format!(
                "[rules.{name}] is about no tool that is installed: `{it}`.{}",
                nearest(it)?
            ))
        });
        let in_tools = self.tools.patterns().filter_map(|it| {
            Some(format!("[tools] has `{it}`, which is no tool that is installed.{}", nearest(it)?))
        });
        in_rules.chain(in_tools).collect()
    }
}
