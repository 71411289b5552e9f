//! `tackroom show`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tackroom::Record;

use super::terminal::{Terminal, json_line, quoted, safe};
use super::{App, Exit, render, timeline};

#[derive(Args)]
#[group(skip)]
pub struct ShowArguments {
    #[command(flatten)]
    run: super::flags::RunName,
    /// What each request to a model was made of, in tokens
    #[arg(long, group = "view")]
    context: bool,
    /// All that one request to a model held. The timeline gives their numbers
    #[arg(long, group = "view", value_name = "N")]
    request: Option<usize>,
    /// The journal, as JSON Lines
    #[arg(long, group = "view", conflicts_with = "json")]
    jsonl: bool,
}

impl App {
    pub fn show(&self, arguments: ShowArguments) -> Result<Exit> {
        let report = self.host.runs().report(&self.id_of(arguments.run)?)?;
        let events = self.host.runs().events(&report.run.id)?;
        if arguments.context {
            return self.show_context(&events);
        } else if let Some(number) = arguments.request {
            return Terminal { json: true, ..self.terminal }
                .result(&self.host.runs().request(&report.run.id, number)?, String::new);
        } else if arguments.jsonl {
            let lines =
                events.iter().map(|it| Ok(json_line(it)? + "\n")).collect::<Result<String>>()?;
            return self.terminal.result(&(), || lines);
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
        let replies = events.iter().filter_map(|it| Some((&it.stream, it.event.replied()?)));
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
