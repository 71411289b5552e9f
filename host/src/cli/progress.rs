//! Progress on stderr: a live line at a terminal, and plain lines elsewhere.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use tackroom::{Event, Notice};

use super::terminal::{Terminal, line, safe};
use super::timeline;

pub struct Progress {
    terminal: Terminal,
    /// Other commands make runs too, but what happens inside those is no news.
    follows_runs: bool,
    live: Mutex<Live>,
}

#[derive(Default)]
struct Live {
    spinner: Option<ProgressBar>,
    tokens: u64,
    /// Many runs are under way. Only warnings are shown, each once.
    warned: Option<HashSet<String>>,
}

impl Progress {
    pub fn new(terminal: Terminal, follows_runs: bool) -> Self {
        Self { terminal, follows_runs, live: Mutex::default() }
    }

    pub fn show(&self, notice: Notice) {
        let mut live = self.live.lock();
        let is_news = match (&notice, &mut live.warned) {
            (Notice::Warning(warning), Some(warned)) => warned.insert(warning.to_string()),
            (Notice::Created(_) | Notice::Journaled(..), Some(_)) => false,
            _ => true,
        };
        if !is_news {
            return;
        }
        let (text, lasting) = match notice {
            Notice::Warning(warning) => (format!("warning: {}", safe(warning)), true),
            Notice::Compiling(skill) => {
                (format!("Compiling the skill `{skill}` to native code, for its first use"), false)
            }
            Notice::Created(_) if !self.follows_runs => return,
            Notice::Created(run) => (format!("Run {run}"), true),
            Notice::Journaled(_, stream, event) => {
                let Some(text) = timeline::describe(event).filter(|_| self.follows_runs) else {
                    return;
                };
                if let Event::Replied(replied) = event {
                    live.tokens += replied.turn.usage.input + replied.turn.usage.output;
                }
                let passing =
                    matches!(event, Event::Replied(_) | Event::Called(_) | Event::Started { .. });
                (format!("{}: {text}", line(stream, 200)), !passing)
            }
        };
        if !std::io::stderr().is_terminal() {
            return self.terminal.say(&text);
        }
        let tokens = if self.follows_runs {
            format!("{} tokens ", indicatif::HumanCount(live.tokens))
        } else {
            String::new()
        };
        let spinner = live.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(
                "{spinner:.cyan} {elapsed:.dim} {prefix:.dim}{wide_msg}",
            );
            let spinner = ProgressBar::new_spinner().with_style(style.expect("a valid template"));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        spinner.set_prefix(tokens);
        if lasting || spinner.is_hidden() {
            spinner.suspend(|| self.terminal.say(&text));
        } else {
            spinner.set_message(text);
        }
    }

    /// Puts a bar in the place of the live line, for `count` runs.
    pub fn bar(&self, count: usize) -> ProgressBar {
        self.clear();
        let style = ProgressStyle::with_template(
            "{bar:30.cyan} {pos}/{len} {elapsed:.dim} {wide_msg:.dim}",
        );
        let bar = ProgressBar::new(count as u64).with_style(style.expect("a valid template"));
        bar.enable_steady_tick(Duration::from_millis(200));
        *self.live.lock() =
            Live { spinner: Some(bar.clone()), tokens: 0, warned: Some(HashSet::new()) };
        bar
    }

    /// Takes the live line away, ahead of a prompt or a result.
    pub fn clear(&self) {
        self.live.lock().spinner.take().inspect(ProgressBar::finish_and_clear);
    }
}
