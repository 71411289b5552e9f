//! The command line: parsing, printing and prompting over the library, and no logic of its own.

mod arguments;
mod batch;
mod call;
mod eval;
mod experience;
mod first_steps;
mod flags;
mod insight;
mod mcp;
mod memory;
mod progress;
mod prompt;
mod render;
mod runs;
mod secrets;
mod serve;
mod show;
mod skills;
mod telemetry;
mod terminal;
mod timeline;
mod workflows;

use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tackroom::{Host, Lifetime, Options, UsageError};
use tokio::signal::unix::{SignalKind, signal};

use arguments::{Arguments, Command};
use progress::Progress;
use terminal::{Terminal, quoted, safe};

#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
}

/// What every command has to hand.
struct App {
    host: Host,
    terminal: Terminal,
    progress: Arc<Progress>,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let terminal = Terminal::new(arguments.json);
    // Every guest may hold a few hundred files, and the usual soft limit is 1,024 for all.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let exit = run(arguments, terminal).unwrap_or_else(|error| {
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
        {
            return Exit::Done;
        }
        let message = format!("{error:#}");
        terminal.say(&format!("error: {}", safe(message.trim_end()).replace('\n', "\n  ")));
        _ = terminal.result(&json!({ "error": message }), String::new);
        if error.chain().any(|cause| cause.is::<UsageError>()) { Exit::Usage } else { Exit::Failed }
    });
    ExitCode::from(exit as u8)
}

fn run(arguments: Arguments, terminal: Terminal) -> Result<Exit> {
    let advances_a_run = arguments.command.advances_a_run();
    let progress = Arc::new(Progress::new(terminal, advances_a_run));
    let shown = progress.clone();
    let mut host = Host::open(Options {
        home: std::env::var_os("TACKROOM_HOME").filter(|home| !home.is_empty()).map(Into::into),
        config: arguments.config,
        compiler: None,
        tools: Vec::new(),
        lifetime: if advances_a_run
            || matches!(arguments.command, Command::Mcp(_) | Command::Serve(_))
        {
            Lifetime::Long
        } else {
            Lifetime::Brief
        },
        observer: Some(Arc::new(move |notice| shown.show(notice))),
    })?;
    if arguments.ignore_project_settings {
        host = host.ignoring_project_settings();
    } else if let Some(workspace) = arguments.command.workspace_to_trust() {
        // An MCP server's stdin belongs to its client.
        let can_ask = terminal.interactive && !matches!(arguments.command, Command::Mcp(_));
        host = prompt::settle_trust(host, workspace, can_ask.then_some(terminal))?;
    }
    let app = App { host, terminal, progress };
    let _telemetry = telemetry::start()?;
    let runtime = tackroom::runtime().build()?;
    let exit = runtime.block_on(app.dispatch(arguments.command));
    app.progress.clear();
    // A name lookup that a guest began cannot be cancelled, and is not worth waiting for.
    runtime.shutdown_background();
    app.host.flush().and(exit)
}

impl App {
    async fn dispatch(&self, command: Command) -> Result<Exit> {
        match command {
            Command::Init { place, model } => self.init(&place.workspace, model.into()),
            Command::Doctor { place, model, offline } => {
                self.doctor(&place.workspace, model.into(), offline).await
            }
            Command::Completions { shell } => self.completions(shell),
            Command::Run(arguments) => self.start(arguments).await,
            Command::Runs { place, all, limit } => self.list_runs((!all).then_some(place), limit),
            Command::Show(arguments) => self.show(arguments),
            Command::Diff(run) => self.diff(&self.id_of(run)?),
            Command::Apply { run, paths } => {
                let before = self.host.runs().report(&self.id_of(run)?)?;
                self.delivered(
                    "Applied",
                    &before,
                    self.host.runs().apply(&before.run.id, &paths).await?,
                )
            }
            Command::Undo(run) => {
                let before = self.host.runs().report(&self.id_of(run)?)?;
                self.delivered("Undid", &before, self.host.runs().undo(&before.run.id)?)
            }
            Command::Cancel(run) => {
                let report = self.host.runs().cancel(&self.id_of(run)?).await?;
                self.terminal.result(&report, || render::report(&report))
            }
            Command::Resume { run, changes } => {
                self.attend(self.host.runs().resume(&self.id_of(run)?, &changes.into()).await?)
                    .await
            }
            Command::Approve { which, edited } => self.approve(which, edited).await,
            Command::Reject { which, reason } => {
                self.answer(which, tackroom::Answer::Reject(reason)).await
            }
            Command::Answer { which, text } => {
                self.answer(which, tackroom::Answer::Text(text)).await
            }
            Command::Call(arguments) => self.call(arguments).await,
            Command::Serve(arguments) => self.serve(arguments).await,
            Command::Token(command) => self.token(command),
            Command::Mcp(arguments) => self.mcp(arguments).await,
            Command::Skill(command) => self.skill(command).await,
            Command::Replay(arguments) => self.replay(arguments).await,
            Command::Cost(arguments) => self.cost(arguments),
            Command::Eval(arguments) => self.eval(arguments).await,
            Command::Case { run, suite } => self.add_cases(&self.id_of(run)?, &suite),
            Command::Label { run, label, note } => self.label(&self.id_of(run)?, label, note),
            Command::Gc { days, yes } => self.gc(days, yes),
            Command::Memory(arguments) => self.memory(arguments).await,
            Command::Experience(arguments) => self.experience(arguments).await,
            Command::Rules { command, place } => self.rules(command, place),
            Command::Workflow(command) => self.workflow(command).await,
            Command::Schema { format } => {
                Terminal { json: true, ..self.terminal }.result(&format.schema(), String::new)
            }
            Command::Secret(command) => self.secret(command),
            Command::Trust { place, revoke: true } => {
                self.host.distrust(&place.workspace)?;
                self.terminal.result(&json!({ "trusted": false }), || {
                    "Its tackroom.toml is no longer trusted.".into()
                })
            }
            Command::Trust { place, revoke: false } => {
                let (path, text) = self.host.trust(&place.workspace)?;
                self.terminal.result(&json!({ "trusted": true, "path": path }), || {
                    format!(
                        "{}\nTrusted {} until it changes.",
                        quoted(&text),
                        safe(&path.to_string_lossy())
                    )
                })
            }
        }
    }
}

/// Ends at Ctrl-C or SIGTERM, from the moment that it is made.
fn interruption() -> Result<impl Future<Output = Result<()>>> {
    let [mut interrupt, mut terminate] =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => Ok(()), _ = terminate.recv() => Ok(()) }
    })
}

fn usage(message: impl Into<String>) -> anyhow::Error {
    UsageError(message.into()).into()
}
