//! The `[tools]` table: what the user says about particular tools.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Tier, Verdict};

/// Entries by tool name, or by a pattern with `*`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ToolTable(BTreeMap<String, Entry>);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "allow, ask or deny; or a table of verdict, tier (read, write or high), price (not negative), idempotent and trusted"
)]
enum Entry {
    Verdict(Verdict),
    Terms(Terms),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Terms {
    verdict: Option<Verdict>,
    pub tier: Option<Tier>,
    price: Option<crate::amounts::Amount>,
    idempotent: Option<bool>,
    trusted: Option<bool>,
}

impl Terms {
    /// The user has said that it may send to its granted hosts without asking.
    pub fn is_vouched_for(&self) -> bool {
        self.verdict == Some(Verdict::Allow) || self.tier.is_some_and(|tier| tier < Tier::High)
    }

    /// For describing a tool: the user's tier can add to what its grants imply, and hides nothing.
    pub fn highest_tier(&self, implied: Tier) -> Tier {
        self.tier.map_or(implied, |tier| tier.max(implied))
    }

    /// In US dollars, for each call.
    pub fn price(&self) -> f64 {
        self.price.map_or(0.0, f64::from)
    }

    /// Making a call twice does no more than making it once.
    pub fn is_idempotent(&self) -> bool {
        self.idempotent == Some(true) || self.tier == Some(Tier::Read)
    }

    /// What it reaches is the user's own, and so is not outside.
    pub fn is_trusted(&self) -> bool {
        self.trusted == Some(true)
    }
}

impl ToolTable {
    pub(crate) fn allowing_all() -> Self {
        Self([("*".into(), Entry::Verdict(Verdict::Allow))].into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Becomes `newer`, but keeps the entries that stop calls and that `newer` does not replace.
    pub(crate) fn update(&mut self, newer: Self) {
        self.0.retain(|_, entry| {
            let Terms { verdict, tier, .. } = entry.terms();
            verdict > Some(Verdict::Allow) || tier == Some(Tier::High)
        });
        self.0.extend(newer.0);
    }

    /// For each key, a tool's own entry decides, and failing that the strictest pattern.
    pub(crate) fn terms(&self, tool: &str) -> Terms {
        let own = self.0.get(tool).map_or_default(Entry::terms);
        let all = || self.matching(tool).map(|(_, terms)| terms);
        Terms {
            verdict: own.verdict.or_else(|| all().filter_map(|it| it.verdict).max()),
            tier: own.tier.or_else(|| all().filter_map(|it| it.tier).max()),
            price: own.price.or_else(|| {
                all().max_by(|a, b| a.price().total_cmp(&b.price())).and_then(|it| it.price)
            }),
            idempotent: own.idempotent.or_else(|| all().filter_map(|it| it.idempotent).min()),
            trusted: own.trusted.or_else(|| all().filter_map(|it| it.trusted).min()),
        }
    }

    /// The verdict in a tool's `terms`, with the entry that gives it.
    pub(super) fn verdict<'a>(&'a self, tool: &'a str, terms: Terms) -> Option<(&'a str, Verdict)> {
        let verdict = terms.verdict?;
        let giving = self.matching(tool).filter(|(_, terms)| terms.verdict == Some(verdict));
        Some((giving.map(|(pattern, _)| pattern).max_by_key(|it| *it == tool)?, verdict))
    }

    fn matching<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = (&'a str, Terms)> {
        let matching = self.0.iter().filter(|(pattern, _)| WildMatch::new(pattern).matches(tool));
        matching.map(|(pattern, entry)| (pattern.as_str(), entry.terms()))
    }
}

impl Entry {
    fn terms(&self) -> Terms {
        match *self {
            Self::Verdict(verdict) => Terms { verdict: Some(verdict), ..Terms::default() },
            Self::Terms(terms) => terms,
        }
    }
}

/// Whether a list of names and patterns gives `tool`. A leading `!` takes away, and the last
/// match decides.
pub fn selects(patterns: &[String], tool: &str) -> bool {
    let matches = |it: &&String| WildMatch::new(it.trim_start_matches('!')).matches(tool);
    patterns.iter().rfind(matches).is_some_and(|it| !it.starts_with('!'))
}
