//! What runs have spent, folded from their journals so that sums need not read those.

use anyhow::Result;
use rusqlite::{params, params_from_iter};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Durability, Store};

const KEYS: &str = "day, principal, phase, agent, model, skill";
const SUMS: [&str; 12] = [
    "requests",
    "calls",
    "input",
    "output",
    "cache_read",
    "cache_write",
    "usd",
    "saved_usd",
    "failed_tokens",
    "failed_usd",
    "estimated_usd",
    "successes",
];

/// What some part of the work cost.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub struct Cost {
    /// Replies by a model.
    pub requests: i64,
    /// Tool calls.
    pub calls: i64,
    /// Tokens in, the two cache counts included.
    pub input: i64,
    /// Tokens out.
    pub output: i64,
    /// Read from the provider's cache.
    pub cache_read: i64,
    /// Written to it.
    pub cache_write: i64,
    /// In US dollars.
    pub usd: f64,
    /// The part of that which is an estimate, as the model's price is not known.
    pub estimated_usd: f64,
    /// By the provider's cache.
    pub saved_usd: f64,
    /// The tokens that went on failed attempts.
    pub failed_tokens: i64,
    /// The money that did.
    pub failed_usd: f64,
    /// Contexts whose work was kept. For a skill, its calls that worked count too.
    pub successes: i64,
}

/// One run's cost under one task, day, phase, agent, model and skill, with its calls that worked.
pub type CostLine = ([String; 6], (Cost, i64));

/// Which costs to add up. A field that is `None` leaves none out.
#[derive(Clone, Default)]
pub struct CostFilter {
    /// A run's whole id.
    pub run: Option<String>,
    /// Empty for the person at this machine.
    pub principal: Option<String>,
    /// The first day, as YYYY-MM-DD.
    pub since: Option<String>,
}

impl Store {
    /// The runs whose journals have grown since their costs were stored, with their statuses.
    pub fn uncosted_runs(&self) -> Result<Vec<String>> {
        self.all("SELECT id FROM runs WHERE costed = 0", [], |row| row.get(0))
    }

    /// `last_seq` is that of the last event that the lines cover.
    pub fn set_costs(&self, run: &str, last_seq: i64, lines: &[CostLine]) -> Result<()> {
        self.write(Durability::Buffered, |db| {
            let tokens: i64 = lines.iter().map(|(_, (it, _))| it.input + it.output).sum();
            let usd: f64 = lines.iter().map(|(_, (it, _))| it.usd).sum();
            let mark = "UPDATE runs SET tokens = ?2, usd = ?3, costed = (status != 'running' AND NOT EXISTS
                (SELECT 1 FROM events WHERE run = ?1 AND seq > ?4)) WHERE id = ?1 AND costed = 0";
            if db.prepare_cached(mark)?.execute(params![run, tokens, usd, last_seq])? == 0 {
                return Ok(());
            }
            let columns = SUMS.join(", ");
            let add_to_totals = |sign: i32| {
                let (sums, updates) = (SUMS.map(|it| format!("?2 * {it}")), SUMS.map(|it| format!("{it} = {it} + excluded.{it}")));
                let sql = format!(
                    "INSERT INTO cost_totals ({KEYS}, {columns}, worked) SELECT {KEYS}, {}, ?2 * worked FROM costs WHERE run = ?1 ON CONFLICT DO UPDATE SET {}, worked = worked + excluded.worked",
                    sums.join(", "), updates.join(", ")
                );
                db.prepare_cached(&sql)?.execute(params![run, sign])
            };
            add_to_totals(-1)?;
            db.prepare_cached("DELETE FROM costs WHERE run = ?")?.execute([run])?;
            for ([task, day, phase, agent, model, skill], (it, worked)) in lines {
                let sql = format!("INSERT INTO costs (run, task, {KEYS}, {columns}, worked) SELECT id, ?, ?, principal{} FROM runs WHERE id = ?", ", ?".repeat(17));
                db.prepare_cached(&sql)?.execute(params![
                    task, day, phase, agent, model, skill, it.requests, it.calls, it.input, it.output, it.cache_read, it.cache_write,
                    it.usd, it.saved_usd, it.failed_tokens, it.failed_usd, it.estimated_usd, it.successes, worked, run
                ])?;
            }
            Ok(add_to_totals(1).map(drop)?)
        })
    }

    /// Sums for each value of the column `by`, the dearest `limit` first. With `None`, the total.
    pub fn costs(
        &self,
        by: Option<&'static str>,
        filter: &CostFilter,
        limit: u32,
    ) -> Result<Vec<(String, Cost)>> {
        let table = if filter.run.is_some() || matches!(by, Some("run" | "task")) {
            "costs"
        } else {
            "cost_totals"
        };
        let conditions = [
            ("run = ?", &filter.run),
            ("principal = ?", &filter.principal),
            ("day >= ?", &filter.since),
        ];
        let (conditions, values) = super::conditions(conditions);
        let (sums, worked) =
            (SUMS.map(|it| format!("coalesce(sum({it}), 0)")).join(", "), by == Some("skill"));
        let sql = format!(
            "SELECT {0}, {sums} + {worked} * coalesce(sum(worked), 0) FROM {table} WHERE {conditions} {1}
             ORDER BY sum(usd) DESC, sum(input + output) DESC LIMIT {limit}",
            by.unwrap_or("''"),
            by.map_or_default(|it| format!("GROUP BY {it} HAVING sum(requests + calls + input) > 0")),
        );
        self.all(&sql, params_from_iter(values), |row| {
            let cost = Cost {
                requests: row.get(1)?,
                calls: row.get(2)?,
                input: row.get(3)?,
                output: row.get(4)?,
                cache_read: row.get(5)?,
                cache_write: row.get(6)?,
                usd: row.get(7)?,
                saved_usd: row.get(8)?,
                failed_tokens: row.get(9)?,
                failed_usd: row.get(10)?,
                estimated_usd: row.get(11)?,
                successes: row.get(12)?,
            };
            Ok((row.get(0)?, cost))
        })
    }
}
