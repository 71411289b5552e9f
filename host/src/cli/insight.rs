//! `tackroom cost`, `replay`, `label` and `gc`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use indicatif::HumanBytes;
use serde_json::{Value, json};
use tackroom::{CostFilter, CostKey, plain};

use super::flags::{Changes, Place, RunName};
use super::prompt::read_line;
use super::terminal::{line, quoted, records, safe};
use super::{App, Exit, usage};

#[derive(Args)]
pub struct CostArguments {
    /// Only this run
    run: Option<String>,
    #[command(flatten)]
    place: Place,
    /// What to divide by [default: agent for one run, and otherwise run]
    #[arg(long)]
    by: Option<CostKey>,
    /// Only from this day on
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = day)]
    since: Option<String>,
    /// Only this principal's runs
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// The most rows [default: 50 in a table, and otherwise all]
    #[arg(long)]
    limit: Option<u32>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Args)]
pub struct ReplayArguments {
    #[command(flatten)]
    run: RunName,
    /// Show what the gates in this settings file would have stopped
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Start a new, live run from this step
    #[arg(long, value_name = "STEP", conflicts_with = "rules")]
    pub from: Option<String>,
    #[command(flatten)]
    changes: Changes,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Label {
    Good,
    Bad,
}

fn day(text: &str) -> Result<String, String> {
    let parsed = format!("{text}T00:00:00Z").parse::<jiff::Timestamp>();
    parsed.map(|it| it.strftime("%F").to_string()).map_err(|_| "write it as YYYY-MM-DD".into())
}

impl App {
    pub fn cost(
        &self,
        CostArguments { run, place, by, since, principal, limit, csv }: CostArguments,
    ) -> Result<Exit> {
        let whole_id = |run| self.host.runs().summary(&self.id_of(RunName { run, place })?);
        let run = run.map(whole_id).transpose()?.map(|it| it.id);
        let by = by.unwrap_or(if run.is_some() { CostKey::Agent } else { CostKey::Run });
        let limit = limit.unwrap_or(if csv || self.terminal.json { u32::MAX } else { 50 });
        let costs = self.host.runs().costs(by, &CostFilter { run, principal, since }, limit)?;
        self.terminal.result(&costs, || {
            let mut rows: Vec<_> = costs.rows.iter().map(|it| json!(it)).collect();
            if csv {
                return spreadsheet(&rows).expect("it is written to memory");
            }
            rows.push(json!(costs.total));
            for row in &mut rows {
                row[<&str>::from(by)] = row["name"]
                    .as_str()
                    .map_or("total", |it| if it.is_empty() { "-" } else { it })
                    .into();
            }
            let columns = [
                by.into(),
                "requests",
                "calls",
                "input",
                "cache_read",
                "output",
                "usd",
                "saved_usd",
                "failed_tokens",
                "failed_usd",
            ];
            let ranking = ["tokens_per_success", "usd_per_success"]
                .into_iter()
                .filter(|_| matches!(by, CostKey::Agent | CostKey::Skill));
            let table = records(&columns.into_iter().chain(ranking).collect::<Vec<_>>(), &rows);
            match costs.total.estimated_usd {
                0.0 => table,
                usd => format!("{}\n${usd} of this: {}", table.trim_end(), super::render::ESTIMATE),
            }
        })
    }

    pub async fn replay(
        &self,
        ReplayArguments { run, rules, from, changes }: ReplayArguments,
    ) -> Result<Exit> {
        let (runs, run) = (self.host.runs(), self.id_of(run)?);
        if let Some(step) = from {
            return self.attend(runs.fork(&run, &step, &changes.into()).await?).await;
        } else if changes.has_any() {
            return Err(usage("a replay calls no model. Add --from STEP to go on live from there"));
        } else if let Some(file) = rules {
            let stopped = runs.try_gates(&run, &file)?;
            return self.terminal.result(&stopped, || match stopped.len() {
                0 => "Those gates would have stopped nothing more.".into(),
                _ => records(
                    &["stream", "verdict", "tool", "rule", "arguments"],
                    &stopped.iter().map(|it| json!(it)).collect::<Vec<_>>(),
                ),
            });
        }
        let replay = runs.replay(&run).await?;
        self.terminal.result(&replay, || match &replay.divergence {
            None => {
                format!("Run {} replays identically, over {} events.", replay.id, replay.events)
            }
            Some(divergence) => format!("Run {} diverges.\n{}", replay.id, quoted(divergence)),
        })?;
        Ok(if replay.divergence.is_none() { Exit::Done } else { Exit::Failed })
    }

    pub fn label(&self, run: &str, label: Label, note: Option<String>) -> Result<Exit> {
        self.host.runs().label(run, label == Label::Good, note)?;
        self.terminal.result(&self.host.runs().report(run)?, || "Labelled.".into())
    }

    pub fn gc(&self, days: u32, yes: bool) -> Result<Exit> {
        let garbage = self.host.runs().garbage(days)?;
        self.terminal.say(&format!(
            "This will:\n  reduce {} successful runs ({}) to their summary and costs, after which they cannot be replayed or undone{}\n  \
             delete {} unused files ({}), and {} old call records and cached replies\nFailed and waiting runs stay whole, as do {} that are flagged or not applied.",
            garbage.runs.len(), HumanBytes(garbage.journal_bytes),
            if garbage.runs.is_empty() { String::new() } else { format!(": {}", line(&garbage.runs.join(" "), 260)) },
            garbage.files.len(), HumanBytes(garbage.file_bytes), garbage.records, garbage.kept,
        ));
        let removed = yes
            || (self.terminal.interactive
                && read_line("Go ahead? [y/N] ")?.is_some_and(|it| it.eq_ignore_ascii_case("y")));
        if removed {
            self.host.runs().collect(&garbage)?;
        }
        let mut value = json!(garbage);
        value["removed"] = removed.into();
        self.terminal.result(&value, || {
            if removed { "Done." } else { "Nothing was removed. --yes goes ahead." }.into()
        })
    }
}

fn spreadsheet(rows: &[Value]) -> Result<String> {
    // A spreadsheet would run text that starts like a formula, and take an id such as 12e4 for a number.
    let cell = |value: &Value| match value.as_str().map(safe) {
        Some(text)
            if text.trim_start().starts_with(['=', '+', '-', '@'])
                || text.parse::<f64>().is_ok() =>
        {
            format!("'{text}")
        }
        text => text.unwrap_or_else(|| plain(value).into()),
    };
    let mut out = csv::Writer::from_writer(Vec::new());
    rows.first()
        .and_then(Value::as_object)
        .map_or(Ok(()), |first| out.write_record(first.keys()))?;
    rows.iter()
        .filter_map(Value::as_object)
        .try_for_each(|row| out.write_record(row.values().map(cell)))?;
    Ok(String::from_utf8(out.into_inner()?)?)
}
