//! `tackroom show`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tackroom::{Event, Record};

use super::terminal::{quoted, safe};
use super::{App, Exit, render, timeline};

#[derive(Args)]
#[group(skip)]
pub struct ShowArguments {
    /// A run's id, the start of it, or `last`
    run: String,
    /// What each request to a model was made of, in tokens
    #[arg(long, group = "view")]
    context: bool,
}

impl App {
    pub fn show(&self, arguments: ShowArguments) -> Result<Exit> {
        let report = self.host.runs().report(&arguments.run)?;
        let events = self.host.runs().events(&report.run.id)?;
        if arguments.context {
            return self.show_context(&events);
        }
        let mut value = serde_json::to_value(&report)?;
        if self.terminal.json {
            value["events"] = serde_json::to_value(&events)?;
        }
        self.terminal.result(&value, || {
            let (place, goal) =
                (safe(&report.run.workspace.to_string_lossy()), quoted(&report.run.goal));
            format!(
                "Goal, in {place}:\n{goal}\n\n{}\n{}",
                timeline::timeline(&events),
                render::report(&report)
            )
        })
    }

    fn show_context(&self, events: &[Record]) -> Result<Exit> {
        const COLUMNS: [&str; 9] = [
            "request",
            "stream",
            "instructions",
            "skills",
            "tools",
            "artifacts",
            "memory",
            "history",
            "total",
        ];
        let replies = events.iter().filter_map(|it| {
            if let Event::Replied(reply) = &it.event { Some((&it.stream, reply)) } else { None }
        });
        let row = |(number, (stream, reply)): (u32, (_, &tackroom::Replied))| {
            let parts = reply.makeup.parts();
            let cells = [json!(number), json!(stream)].into_iter().chain(parts.map(|it| json!(it)));
            COLUMNS
                .into_iter()
                .zip(cells.chain([json!(parts.iter().sum::<u64>())]))
                .collect::<serde_json::Value>()
        };
        let rows: Vec<_> = (1..).zip(replies).map(row).collect();
        self.terminal.result(&rows, || super::terminal::records(&COLUMNS, &rows))
    }
}
