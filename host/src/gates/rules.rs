//! The user's rules, in CEL.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::selects;
use crate::error::suggest;
use crate::expression::Expression;

const VARIABLES: [&str; 8] =
    ["principal", "role", "agent", "tool", "tier", "arguments", "totals", "results"];

/// The `[rules.NAME]` tables.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Rules(BTreeMap<String, Checked>);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Rule")]
struct Checked(Rule);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    tools: Vec<String>,
    #[serde(default, deserialize_with = "condition")]
    when: Option<Expression>,
    pub then: Consequence,
    #[serde(default)]
    pub fields: Vec<String>,
    pub message: Option<String>,
    #[serde(default)]
    pub warn_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Consequence {
    Deny,
    Ask,
    Redact,
}

impl Rules {
    /// Adds a learned rule from its JSON, unless the user has one of that name.
    pub(crate) fn add(&mut self, name: String, json: &str, enforced: bool) -> Result<()> {
        self.0
            .entry(name)
            .or_insert(Checked(Rule { warn_only: !enforced, ..serde_json::from_str(json)? }));
        Ok(())
    }

    pub(super) fn about(&self, tool: &str) -> impl Iterator<Item = (&String, &Rule)> {
        let rules = self.0.iter().map(|(name, Checked(rule))| (name, rule));
        rules.filter(move |(_, rule)| rule.is_about(tool))
    }

    /// Whether any of them looks at earlier results.
    pub(crate) fn read_results(&self) -> bool {
        self.0.values().any(|Checked(rule)| rule.reads_results())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in the rules of `newer`, each in the place of its namesake.
    pub(crate) fn update(&mut self, newer: Self) {
        self.0.extend(newer.0);
    }

    /// Each rule's name, with each of its names and patterns of tools.
    pub(super) fn patterns(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().flat_map(|(name, Checked(rule))| rule.tools.iter().map(move |it| (name, it)))
    }
}

impl Rule {
    pub fn reads_results(&self) -> bool {
        self.when.as_ref().is_some_and(|when| when.variables().any(|name| name == "results"))
    }

    pub fn is_about(&self, tool: &str) -> bool {
        selects(&self.tools, tool)
    }

    pub fn applies(&self, lookup: impl Fn(&str) -> Result<Option<Value>>) -> Result<bool> {
        self.when.as_ref().map_or(Ok(true), |when| when.holds(lookup))
    }
}

impl TryFrom<Rule> for Checked {
    type Error = &'static str;

    fn try_from(rule: Rule) -> Result<Self, Self::Error> {
        match (rule.then == Consequence::Redact) == rule.fields.is_empty() {
            true => Err("`fields` and then = \"redact\" go together"),
            false => Ok(Self(rule)),
        }
    }
}

fn condition<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Expression>, D::Error> {
    let when = Option::<Expression>::deserialize(source)?;
    let mut used = when.iter().flat_map(Expression::variables);
    if let Some(name) = used.find(|name| !VARIABLES.contains(name)) {
        let (nearest, all) = (suggest(name, VARIABLES), VARIABLES.join(", "));
        return Err(D::Error::custom(format!("there is no `{name}`.{nearest} A rule has {all}")));
    }
    drop(used);
    Ok(when)
}
