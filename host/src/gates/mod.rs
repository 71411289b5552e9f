//! Whether an action may happen. Gates return verdicts, and know nothing of who asks or why.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// What a gate says. A later one is stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    /// The user's own setting, or `None` for the default.
    pub rule: Option<String>,
}

/// The `[tools]` table: verdicts by tool name, or by a pattern with `*`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gates(BTreeMap<String, Verdict>);

impl Gates {
    /// A tool's own entry decides. Failing that, the strictest pattern that matches it does.
    pub fn judge(&self, tool: &str, tier: Tier) -> Decision {
        let matching = self.0.iter().filter(|(pattern, _)| WildMatch::new(pattern).matches(tool));
        match self.0.get_key_value(tool).or_else(|| matching.max_by_key(|(_, verdict)| **verdict)) {
            Some((pattern, &verdict)) => {
                Decision { verdict, rule: Some(format!("[tools] {pattern}")) }
            }
            None if tier == Tier::High => {
                Decision { verdict: Verdict::Ask, rule: Some("high risk".into()) }
            }
            None => Decision { verdict: Verdict::Allow, rule: None },
        }
    }
}
