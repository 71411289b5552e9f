//! Quantities of what budgets count.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Something that a budget counts.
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
    strum::Display,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    /// In and out, cached ones included.
    Tokens,
    /// US dollars.
    Usd,
    /// Replies by a model.
    Turns,
    /// Tool calls.
    Calls,
    /// Time, without waiting for people.
    Seconds,
}

/// A number that is finite, and not negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        let is_valid = number.is_finite() && number >= 0.0;
        is_valid.then_some(Self(number)).ok_or("it must be a number that is not negative")
    }
}

impl From<Amount> for f64 {
    fn from(amount: Amount) -> Self {
        amount.0
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", (self.0 * 1e4).round() / 1e4)
    }
}

/// What was spent, or the most that may be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Amounts(BTreeMap<Measure, Amount>);

impl Amounts {
    pub(crate) fn of(entries: impl IntoIterator<Item = (Measure, f64)>) -> Self {
        Self(entries.into_iter().map(|(measure, it)| (measure, Amount(it.max(0.0)))).collect())
    }

    /// `None` when it was not counted, or has no cap.
    pub fn get(&self, measure: Measure) -> Option<Amount> {
        self.0.get(&measure).copied()
    }

    pub(crate) fn count(&self, measure: Measure) -> f64 {
        self.get(measure).unwrap_or_default().0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Measure, f64)> {
        self.0.iter().map(|(measure, amount)| (*measure, amount.0))
    }

    /// These, with `over` in their place wherever it has any.
    pub(crate) fn with(&self, over: &Self) -> Self {
        Self::of(self.iter().chain(over.iter()))
    }

    pub(crate) fn add(&mut self, more: &Self, times: f64) {
        for (measure, amount) in more.iter() {
            self.0.insert(measure, Amount((self.count(measure) + amount * times).max(0.0)));
        }
    }

    /// With every measure, and counts as whole numbers.
    pub(crate) fn to_json(&self) -> Value {
        use Measure::*;
        let counts = [Tokens, Turns, Calls, Seconds].map(|it| (it, (self.count(it) as u64).into()));
        let all = counts.into_iter().chain([(Usd, Value::from(self.count(Usd)))]);
        all.map(|(measure, value)| (measure.to_string(), value)).collect()
    }
}
