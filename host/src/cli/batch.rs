//! `tackroom run --batch`.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use tackroom::{RowResult, RunRequest, Status};

use super::terminal::{json_line, line};
use super::{App, Exit};

impl App {
    pub async fn batch(
        &self,
        request: RunRequest,
        file: &Path,
        at_once: NonZeroUsize,
        reuse: bool,
    ) -> Result<Exit> {
        let batch = self.host.runs().batch(request, file, reuse).await?;
        self.terminal.say(&format!(
            "{} rows. If this is interrupted, the same command carries on.",
            batch.size()
        ));
        let (size, bar) = (batch.size(), self.progress.bar(batch.size()));
        let ended = |row: &RowResult| {
            bar.inc(1);
            let why = row
                .error
                .as_ref()
                .or(row.waiting.first())
                .map_or_default(|it| format!(": {}", line(it, 300)));
            if row.status != Status::Done || bar.is_hidden() {
                let run = row.id.as_ref().map_or_default(|id| format!(", run {id}"));
                let text = format!(
                    "[{}/{size}] line {}{run}: {}{why}",
                    bar.position(),
                    row.line,
                    row.status
                );
                bar.suspend(|| self.terminal.say(&text));
            }
        };
        let (mut rows, mut statuses, mut reused) = (Vec::new(), Vec::new(), 0);
        let report = |row: RowResult| {
            statuses.push(row.status);
            reused += usize::from(row.reused);
            match self.terminal.json {
                true => rows.push(row),
                false => bar
                    .suspend(|| anyhow::Ok(writeln!(std::io::stdout(), "{}", json_line(&row)?)?))?,
            }
            Ok(())
        };
        batch.run(at_once, ended, report).await?;
        self.progress.clear();

        let count = |status| statuses.iter().filter(|it| **it == status).count();
        let [done, failed, waiting] = [Status::Done, Status::Failed, Status::Waiting].map(count);
        self.terminal.say(&format!("{done} done, {failed} failed, {waiting} waiting."));
        if reused > 0 {
            self.terminal.say(&format!("{reused} of these were begun by an earlier batch, and are marked `reused`. A new --idempotency-key runs all rows afresh."));
        }
        if failed > 0 {
            self.terminal.say(
                "To run only the rows that you mend or add, give this command again with --reuse.",
            );
        }
        if waiting > 0 {
            self.terminal
                .say("Settle each waiting run (tackroom show RUN), then give this command again.");
        }
        self.terminal.result(&rows, String::new)?;
        Ok(match (failed, waiting) {
            (1.., _) => Exit::Failed,
            (_, 1..) => Exit::Waiting,
            _ => Exit::Done,
        })
    }
}
