//! `tackroom call`.

use std::io::{IsTerminal, Read};

use anyhow::Result;
use serde_json::{Value, json};
use tackroom::{Offer, Outcome, Overrides, Status, read_document};

use super::arguments::CallArguments;
use super::terminal::{self, line, quoted, safe};
use super::{App, Exit, render, usage};

/// Past any limit on arguments, so that the limit is what gets reported.
const STDIN_BYTES: u64 = 256 << 20;

impl App {
    pub async fn call(
        &self,
        CallArguments { tool, arguments, place, timeout, acting }: CallArguments,
    ) -> Result<Exit> {
        let arguments = read_json(&arguments)?;
        let mut settings = self.host.settings(&place.workspace)?;
        Overrides::from(acting).apply(&mut settings)?;
        settings.limits.call_seconds = timeout.unwrap_or(settings.limits.call_seconds);
        let session = self.host.session(&place.workspace, settings, Offer::One(tool.clone()))?;
        let mut report = session.call(&tool, arguments).await?;
        if let Some(run) = report.run.take_if(|run| run.run.status == Status::Waiting) {
            report = session.settled(report, self.settle(run).await?)?;
        }
        self.progress.clear();

        let (outcome, run) = (report.outcome(), report.run.as_ref());
        let exit = match run {
            Some(run) => run.run.status.into(),
            None if outcome.is_some_and(|outcome| outcome.ok) => Exit::Done,
            None => Exit::Failed,
        };
        let mut value = run.map_or(Ok(json!({})), serde_json::to_value)?;
        value["ok"] = matches!(exit, Exit::Done).into();
        if let Some(Outcome { ok, value: returned, notes }) = outcome {
            value[if *ok { "output" } else { "error" }] = returned.clone();
            value["notes"] = json!(notes);
        }
        // Beside a question from the host, or at a terminal as an error, a skill's text is set off.
        let text = |value: &Value| {
            value.as_str().map_or_else(|| terminal::json(value).unwrap_or_default(), safe)
        };
        self.terminal.result(&value, || {
            match (outcome.filter(|it| it.ok && !it.value.is_null()), exit) {
                (Some(outcome), Exit::Done) => text(&outcome.value),
                (Some(outcome), _) if std::io::stdout().is_terminal() => {
                    quoted(&text(&outcome.value))
                }
                _ => String::new(),
            }
        })?;

        if let Some(outcome) = outcome {
            if !outcome.ok {
                self.terminal
                    .say(&format!("error: {tool} failed\n{}", quoted(&text(&outcome.value))));
            }
            outcome
                .notes
                .iter()
                .chain(report.warnings())
                .for_each(|note| self.terminal.say(&line(note, 4000)));
        }
        match run.filter(|_| !self.terminal.json) {
            Some(run) if run.run.status == Status::Done && !run.changes.is_empty() => {
                let id = &run.run.id;
                self.terminal.say(&format!(
                    "Applied (tackroom diff {id}, tackroom undo {id}):\n{}",
                    render::changes(&run.changes, &run.facts)
                ));
            }
            Some(run) if run.run.status != Status::Done && outcome.is_none_or(|it| it.ok) => {
                self.terminal.say(&render::report(run))
            }
            _ => {}
        }
        Ok(exit)
    }
}

/// JSON as given, or from the file after an `@`, or from stdin for `-`.
pub fn read_json(given: &str) -> Result<Value> {
    let text = match given.strip_prefix('@') {
        Some(file) => read_document(file.as_ref())?,
        None if given == "-" => std::io::read_to_string(std::io::stdin().take(STDIN_BYTES))?,
        None => given.into(),
    };
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| usage(format!("`{}` is not valid JSON: {error}", line(given, 60))))
}
