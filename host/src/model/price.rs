//! What a model's tokens cost.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Usage;
use crate::amounts::Amount;

/// Prices by model: the `[prices]` table.
pub type Prices = BTreeMap<String, Price>;

/// US dollars for a million tokens. Cached tokens with no price of their own cost as input.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Amount,
    output: Amount,
    cache_read: Option<Amount>,
    cache_write: Option<Amount>,
    long: Option<Long>,
}

/// For requests with more than `above` tokens of input. Cache prices rise with the input's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Long {
    above: u64,
    input: Amount,
    output: Amount,
}

impl Price {
    pub(crate) fn of(&self, usage: Usage) -> f64 {
        let long = self.long.filter(|long| usage.input > long.above);
        let (input, output) = long.map_or((self.input, self.output), |it| (it.input, it.output));
        let rise =
            if long.is_some() { f64::from(input) / f64::from(self.input).max(1e-9) } else { 1.0 };
        let cached = |price: Option<Amount>| price.map_or(input.into(), |it| f64::from(it) * rise);
        let parts = [
            (usage.input.saturating_sub(usage.cache_read + usage.cache_write), input.into()),
            (usage.cache_read, cached(self.cache_read)),
            (usage.cache_write, cached(self.cache_write)),
            (usage.output, output.into()),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }

    /// The most that so many tokens can cost, however they are cached.
    pub(crate) fn at_most(&self, input: u64, output: u64) -> f64 {
        let fresh = Usage { input, output, ..Usage::default() };
        self.of(fresh).max(self.of(Usage { cache_write: input, ..fresh }))
    }
}
