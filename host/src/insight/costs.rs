//! Tokens and money, added up.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ledger::ledger;
use crate::effects::Record;
use crate::store::{Cost, CostFilter};
use crate::workflow::Runs;

/// What to divide costs by.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum CostKey {
    Run,
    Task,
    Phase,
    Agent,
    Model,
    Skill,
    Day,
}

/// The cost of one run, agent, day or the like.
#[derive(Serialize, JsonSchema)]
pub struct CostRow {
    /// Which one. It is empty for work that has none, such as a tool step's agent.
    pub name: String,
    /// What it spent.
    #[serde(flatten)]
    pub cost: Cost,
    /// In and out. With no success, all that it spent.
    pub tokens_per_success: i64,
    /// Likewise.
    pub usd_per_success: f64,
}

/// Costs, divided one way.
#[derive(Serialize, JsonSchema)]
pub struct Costs {
    /// What the rows are.
    pub by: CostKey,
    /// Days in order. Agents and skills by their cost for each success, and the rest by cost.
    pub rows: Vec<CostRow>,
    /// Of all rows, those past the limit included.
    pub total: Cost,
}

impl Runs {
    /// The dearest `limit`.
    pub fn costs(&self, by: CostKey, filter: &CostFilter, limit: u32) -> Result<Costs> {
        for run in self.store.uncosted_runs()? {
            self.store_costs(&run, &Record::read_all(self.store.events(&run, None)?)?)?;
        }
        let row = |(name, cost): (_, Cost)| {
            let (cost, successes) = (rounded(cost), cost.successes.max(1));
            CostRow {
                name,
                cost,
                tokens_per_success: (cost.input + cost.output) / successes,
                usd_per_success: micros(cost.usd / successes as f64),
            }
        };
        let is_ranked = matches!(by, CostKey::Agent | CostKey::Skill);
        let mut rows: Vec<_> = self
            .store
            .costs(Some(by.into()), filter, if is_ranked { u32::MAX } else { limit })?
            .into_iter()
            .map(row)
            .collect();
        if by == CostKey::Day {
            rows.sort_by(|a, b| a.name.cmp(&b.name));
        } else if is_ranked {
            rows.sort_by(|a, b| {
                b.usd_per_success
                    .total_cmp(&a.usd_per_success)
                    .then(b.tokens_per_success.cmp(&a.tokens_per_success))
            });
        }
        rows.truncate(limit as usize);
        Ok(Costs { by, rows, total: rounded(self.store.costs(None, filter, 1)?.remove(0).1) })
    }

    pub(super) fn store_costs(&self, run: &str, past: &[Record]) -> Result<()> {
        self.store.set_costs(run, past.last().map_or(0, |it| it.seq), &ledger(past))
    }
}

/// Sums of fractions gather noise in their last digits.
fn rounded(cost: Cost) -> Cost {
    Cost {
        usd: micros(cost.usd),
        estimated_usd: micros(cost.estimated_usd),
        saved_usd: micros(cost.saved_usd),
        failed_usd: micros(cost.failed_usd),
        ..cost
    }
}

fn micros(usd: f64) -> f64 {
    (usd * 1e8).round() / 1e8 + 0.0
}
