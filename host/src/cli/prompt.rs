//! Asking the person at the terminal.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use tackroom::{Answer, Host, Pending, Question, Report};

use super::terminal::{Terminal, json, quoted, safe};
use super::{App, render};

impl App {
    /// Asks about each thing that the run waits for, and carries it on, while the person answers.
    pub async fn settle(&self, mut report: Report) -> Result<Report> {
        while let (true, Some(pending)) = (self.terminal.interactive, report.waiting.first()) {
            self.progress.clear();
            let Some(answer) = self.ask(&report.run.id, pending)? else { break };
            report = self.host.runs().answer(&report.run.id, pending, answer).await?;
        }
        self.progress.clear();
        Ok(report)
    }

    /// `None` leaves the run waiting.
    fn ask(&self, run: &str, pending: &Pending) -> Result<Option<Answer>> {
        self.terminal.say(&format!("\n{}", render::question(pending)));
        let (menu, artifact) = match &pending.question {
            Question::Question { .. } => {
                return Ok(read_line("Your answer (or nothing, to answer later): ")?
                    .filter(|it| !it.is_empty())
                    .map(Answer::Text));
            }
            Question::Approval { artifact, .. } => {
                ("[a]pprove, [r]eject, [e]dit, or decide [l]ater: ", Some(artifact))
            }
            _ => ("[a]pprove, [r]eject, see the [d]iff, or decide [l]ater: ", None),
        };
        let mut draft = artifact.map(json).transpose()?;
        loop {
            let Some(choice) = read_line(menu)? else { return Ok(None) };
            match (choice.to_lowercase().as_str(), &mut draft) {
                ("a" | "approve" | "y" | "yes", _) => return Ok(Some(Answer::Approve)),
                ("r" | "reject" | "n" | "no", _) => {
                    return Ok(read_line("Why? ")?.map(Answer::Reject));
                }
                ("l" | "later" | "q", _) => return Ok(None),
                ("d" | "diff", _) => self
                    .terminal
                    .say(&quoted(&String::from_utf8_lossy(&self.host.runs().diff(run)?))),
                ("e" | "edit", Some(draft)) => match edit(draft) {
                    Ok(Some(edited)) if Some(&edited) != artifact => {
                        return Ok(Some(Answer::Edit(edited)));
                    }
                    Ok(_) => self.terminal.say("Nothing was changed."),
                    Err(error) => self
                        .terminal
                        .say(&format!("That did not work, and your text is kept: {error:#}")),
                },
                _ => {}
            }
        }
    }
}

/// Has the person at `terminal` decide about a project's settings that are not trusted. With
/// nobody there, it fails.
pub fn settle_trust(host: Host, workspace: &Path, terminal: Option<Terminal>) -> Result<Host> {
    while let Some(file) = host.untrusted_settings(workspace)? {
        let Some(terminal) = terminal else { return Err(file.error) };
        let path = safe(&file.path.to_string_lossy());
        terminal.say(&format!("{}\nYou have not trusted {path} as it is now.", quoted(&file.text)));
        let choice = read_line("[t]rust it, [i]gnore it and its gates this time, or [q]uit: ")?;
        match choice.as_deref().unwrap_or("q").to_lowercase().as_str() {
            // It may have changed while they read it.
            "t" | "trust" | "y" | "yes" if host.trust(workspace)?.1 != file.text => {
                host.distrust(workspace)?
            }
            "i" | "ignore" => return Ok(host.ignoring_project_settings()),
            "q" | "quit" | "n" | "no" => return Err(file.error),
            _ => {}
        }
    }
    Ok(host)
}

fn edit(draft: &mut String) -> Result<Option<Value>> {
    let Some(text) =
        dialoguer::Editor::default().extension(".json").require_save(false).edit(draft)?
    else {
        return Ok(None);
    };
    *draft = text;
    Ok(Some(serde_json::from_str(draft.trim_start_matches('\u{feff}'))?))
}

/// `None` at the end of input.
pub fn read_line(prompt: &str) -> Result<Option<String>> {
    write!(io::stderr(), "{}", console::style(prompt).for_stderr().bold())?;
    Ok(io::stdin().lines().next().transpose()?.map(|line| line.trim().into()))
}
