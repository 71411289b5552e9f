//! The commands that start, answer and read runs.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tackroom::{
    Answer, FileChange, Overrides, Report, RunFilter, RunRequest, RunSummary, Status, real_folder,
};

use super::arguments::RunArguments;
use super::call::read_json;
use super::flags::{Place, RunName, Which};
use super::terminal::{line, safe};
use super::{App, Exit, render, usage};

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Done => Self::Done,
            Status::Waiting => Self::Waiting,
            Status::Failed | Status::Running => Self::Failed,
        }
    }
}

impl App {
    pub async fn start(&self, arguments: RunArguments) -> Result<Exit> {
        let Overrides { principal, on_ask, .. } = arguments.acting.into();
        let request = RunRequest {
            goal: arguments.goal,
            input: arguments.input.map(|input| read_json(&input)).transpose()?.unwrap_or_default(),
            workspace: arguments.workspace,
            workflow: arguments.workflow,
            approve_plan: arguments.approve_plan,
            no_apply: arguments.no_apply,
            continues: arguments.continues,
            idempotency_key: arguments.idempotency_key,
            overrides: Overrides {
                model: arguments.model.into(),
                principal,
                on_ask,
                validator: arguments.validator,
                check: arguments.check,
                protect: arguments.protect,
                ..arguments.spending.into()
            },
            recordings: None,
        };
        match arguments.batch {
            Some(file) => self.batch(request, &file, arguments.at_once, arguments.reuse).await,
            None => self.attend(self.host.runs().start(request).await?).await,
        }
    }

    /// A run's id, or the start of it.
    pub fn id_of(&self, RunName { run, place }: RunName) -> Result<String> {
        if run == "last" { self.host.runs().last(&place.workspace) } else { Ok(run) }
    }

    /// Stays with a run for as long as the person does, then says where it stands.
    pub async fn attend(&self, report: Report) -> Result<Exit> {
        let report = self.settle(report).await?;
        // A caller that reads only stderr must still learn what went wrong.
        if let (Some(error), true) =
            (&report.error, self.terminal.json || !std::io::stdout().is_terminal())
        {
            self.terminal.say(&format!("error: {}", line(error, 1000)));
        }
        self.terminal.result(&report, || render::report(&report))?;
        Ok(report.run.status.into())
    }

    pub async fn approve(&self, which: Which, edited: Option<PathBuf>) -> Result<Exit> {
        let edited = edited.map(|file| read_json(&format!("@{}", file.display()))).transpose()?;
        self.answer(which, edited.map_or(Answer::Approve, Answer::Edit)).await
    }

    pub async fn answer(&self, Which { run, item }: Which, answer: Answer) -> Result<Exit> {
        let report = self.host.runs().report(&self.id_of(run)?)?;
        let id = &report.run.id;
        if report.waiting.is_empty() {
            return Err(usage(format!("run {id} is {}, and waits for nothing", report.run.status)));
        }
        let fits = |it: &&tackroom::Pending| {
            item.is_none_or(|item| item == it.item) && it.question.takes(&answer)
        };
        let mut chosen = report.waiting.iter().filter(fits);
        if matches!(answer, Answer::Text(_)) && chosen.clone().count() > 1 {
            return Err(usage(format!(
                "run {id} has several questions. Pick one with --item N, as `tackroom show {id}` lists them"
            )));
        }
        let Some(pending) = chosen.next() else {
            return Err(usage(format!(
                "run {id} waits for something else. `tackroom show {id}` says what"
            )));
        };
        self.attend(self.host.runs().answer(id, pending, answer).await?).await
    }

    /// With no `place`, those of every workspace.
    pub fn list_runs(&self, place: Option<Place>, limit: u32) -> Result<Exit> {
        let workspaces = Vec::from_iter(place.map(|it| real_folder(&it.workspace)).transpose()?);
        let filter = RunFilter { limit, workspaces, ..RunFilter::default() };
        let runs = self.host.runs().list(&filter)?;
        let row = |run: &RunSummary| {
            let status = match run {
                RunSummary { interrupted: true, .. } => "interrupted".into(),
                RunSummary { undone: true, .. } => "undone".into(),
                RunSummary { cancelled: true, .. } => "cancelled".into(),
                RunSummary { status, .. } => status.to_string(),
            };
            let created = run.created.to_zoned_datetime(jiff::tz::TimeZone::system());
            let folder = filter
                .workspaces
                .is_empty()
                .then(|| line(&run.workspace.to_string_lossy(), 4096) + "  ");
            let (created, folder) = (created.strftime("%F %R"), folder.unwrap_or_default());
            format!("{}  {created}  {status:<11}  {folder}{}\n", run.id, line(&run.goal, 70))
        };
        self.terminal.result(&runs, || match (runs.is_empty(), filter.workspaces.is_empty()) {
            (false, _) => runs.iter().map(row).collect(),
            (true, true) => "No runs yet. Start one with: tackroom run GOAL".into(),
            (true, false) => "No runs yet here. Start one with: tackroom run GOAL\nFor other workspaces: tackroom runs --all".into(),
        })
    }

    pub fn diff(&self, run: &str) -> Result<Exit> {
        let patch = self.host.runs().diff(run)?;
        let RunSummary { status, interrupted, .. } = self.host.runs().summary(run)?;
        if status == Status::Running && !interrupted {
            self.terminal.say("warning: the run has not stopped, so this is only its work so far");
        }
        // A patch must reach a file or a pipe byte for byte.
        if !self.terminal.json && !std::io::stdout().is_terminal() {
            std::io::stdout().write_all(&patch)?;
            return Ok(Exit::Done);
        }
        let text = String::from_utf8_lossy(&patch);
        self.terminal.result(&json!({ "patch": text }), || safe(&text))
    }

    pub fn delivered(&self, verb: &str, before: &Report, changes: Vec<FileChange>) -> Result<Exit> {
        let mut facts = self.host.runs().report(&before.run.id)?.facts;
        facts.retain(|now| {
            before.facts.iter().any(|it| it.fact == now.fact && it.applied != now.applied)
        });
        self.terminal.result(&json!({ "changes": changes, "facts": facts }), || {
            // An id may name a run in another folder.
            let folder = safe(&before.run.workspace.to_string_lossy());
            match render::changes(&changes, &facts) {
                listed if listed.is_empty() => "There was nothing to do.".into(),
                listed => format!("{verb}, in {folder}:\n{listed}"),
            }
        })
    }
}
