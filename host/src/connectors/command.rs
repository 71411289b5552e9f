//! Native commands that the user has declared.

use std::collections::{BTreeMap, VecDeque};
use std::mem::DropGuard;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::{bubblewrap, landlock};
use crate::sandbox::Seconds;
use crate::workspace::{Globs, Replica};

const DEFAULT_TIME: Duration = Duration::from_secs(600);
/// Of the start of the output, and twice as much of its end, where test runners sum up.
const KEPT_BYTES: usize = 12_000;

/// Kills the command's process group once its stdin closes, as that does when this process dies.
const WATCHDOG: &str =
    "exec 3<&0 </dev/null; ( (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & ); exec 3<&-; ";

const UNCONFINED: &str = "The check was not run. With neither bubblewrap 0.11 nor Landlock, \
    it could test the real folder in place of the staged changes. Install bubblewrap.";

/// They say where toolchains are, and hold no credential.
#[rustfmt::skip]
const PASSED: [&str; 14] = [
    "PATH", "HOME", "LANG", "USER", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_ROOT",
    "PYENV_VERSION", "VIRTUAL_ENV", "VOLTA_HOME", "GOROOT", "GOPATH", "JAVA_HOME",
];

/// A `[commands.NAME]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandSettings {
    /// A line for `sh`, in which each argument is a variable.
    pub run: String,
    /// What a model is told of it.
    pub description: String,
    /// Descriptions, by name.
    pub arguments: BTreeMap<String, String>,
    /// Its file changes are kept.
    pub writes: bool,
    /// Its time limit. Default: ten minutes.
    pub seconds: Option<Seconds>,
    /// Variables to set. They are stored with each run, so they are not for secrets.
    pub env: BTreeMap<String, String>,
    /// Private files of the workspace that it may read.
    pub reveal: Globs,
    /// More folders that it may read.
    pub read_folders: Vec<PathBuf>,
    /// Skills whose files it finds at `/skills/NAME`.
    pub skills: Vec<String>,
}

impl Default for CommandSettings {
    fn default() -> Self {
        let (run, description, arguments, seconds, env, reveal, read_folders, skills) =
            Default::default();
        Self {
            writes: true,
            run,
            description,
            arguments,
            seconds,
            env,
            reveal,
            read_folders,
            skills,
        }
    }
}

pub struct Launch<'a> {
    pub replica: &'a Replica,
    pub values: Vec<(String, String)>,
    /// Real folders, with where they appear.
    pub skills: Vec<(PathBuf, String)>,
    /// Tackroom's data folder.
    pub data: &'a Path,
    pub is_check: bool,
}

impl Launch<'_> {
    /// `None` for a check that could not be kept from testing the real folder.
    fn spawn(&self, command: &mut Command) -> std::io::Result<Option<Child>> {
        if self.replica.overlay().is_some() {
            return command.spawn().map(Some);
        }
        // A restriction lasts as long as its thread.
        let runtime = tokio::runtime::Handle::current();
        let restricted = || {
            let _entered = runtime.enter();
            let is_confined = landlock::forbid_reading(&self.replica.workspace).is_ok();
            (is_confined || !self.is_check).then(|| command.spawn()).transpose()
        };
        std::thread::scope(|scope| scope.spawn(restricted).join().expect("it does not panic"))
    }
}

impl CommandSettings {
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        // In capitals, a model could set PATH or LD_PRELOAD.
        let is_plain = |name: &String| {
            name.starts_with(|c: char| c.is_ascii_lowercase())
                && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
        };
        match (self.run.trim().is_empty(), self.arguments.keys().all(is_plain)) {
            (true, _) => Err("the command to run is empty"),
            (_, false) => Err("an argument's name is small letters, digits and `_`"),
            _ => Ok(()),
        }
    }

    fn environment(&self, replica: &Replica) -> Vec<(String, String)> {
        let passed =
            PASSED.iter().filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?)));
        let all = passed.chain(self.env.clone());
        if replica.overlay().is_some() {
            return all.collect();
        }
        let temporary = ("TMPDIR".into(), replica.temporary().to_string_lossy().into());
        [temporary]
            .into_iter()
            .chain(all.map(|(name, value)| (name, replica.relocate(&value))))
            .collect()
    }

    /// Its output, as an error unless it exited with 0.
    pub(crate) async fn execute(&self, launch: Launch<'_>) -> Result<Result<String, String>> {
        if launch.values.iter().any(|(_, value)| value.contains('\0') || value.len() > 100_000) {
            return Ok(Err("An argument holds a NUL, or is over 100,000 bytes long.".into()));
        }
        let mut command = match launch.replica.overlay() {
            Some(overlay) => bubblewrap::enclose(&overlay, &launch, &self.read_folders)?,
            None => {
                let mut bare = Command::new("/bin/sh");
                bare.current_dir(launch.replica.written());
                bare
            }
        };
        // With no splitting or globbing, an argument stays one word even where it is not quoted.
        let guard = if self.arguments.is_empty() { "" } else { "IFS=; set -f; " };
        let script = format!("{WATCHDOG}{guard}{}", self.run);
        command.args(["-c", &script]).env_clear();
        command.envs([("CI", "true"), ("NO_COLOR", "1"), ("CARGO_NET_OFFLINE", "true")]);
        let (writer, mut reader) = tokio::net::unix::pipe::pipe()?;
        let writer = writer.into_blocking_fd()?;
        command.envs(self.environment(launch.replica)).envs(launch.values.clone());
        command.process_group(0).stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        let Some(mut child) = launch.spawn(&mut command).context("cannot start the command")?
        else {
            return Ok(Err(UNCONFINED.into()));
        };
        drop(command);
        let _lifeline = child.stdin.take();
        let leader = child.id().and_then(|id| Pid::from_raw(id as i32));
        let group =
            DropGuard::new(leader, |it| _ = it.map(|it| kill_process_group(it, Signal::KILL)));

        let (mut output, limit) =
            (Output::default(), self.seconds.map_or(DEFAULT_TIME, Seconds::duration));
        let reading = async {
            let mut piece = vec![0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut piece).await {
                output.take(&piece[..length]);
            }
        };
        // What it left running would otherwise hold the pipe open.
        let ending = async { (child.wait().await, drop(group)).0 };
        let ended = tokio::time::timeout(limit, async { tokio::join!(ending, reading).0 }).await;
        Ok(match ended.ok().transpose()? {
            Some(status) if status.success() => Ok(output.text()),
            Some(status) => Err(format!("{status}\n{}", output.text())),
            None => Err(format!(
                "It ran past its time limit of {} s.\n{}",
                limit.as_secs_f64(),
                output.text()
            )),
        })
    }
}

#[derive(Default)]
struct Output {
    start: Vec<u8>,
    left_out: usize,
    end: VecDeque<u8>,
}

impl Output {
    fn take(&mut self, bytes: &[u8]) {
        let (first, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.start.len()));
        self.start.extend(first);
        self.end.extend(rest);
        self.left_out += self.end.drain(..self.end.len().saturating_sub(2 * KEPT_BYTES)).len();
    }

    fn text(mut self) -> String {
        if self.left_out > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy_owned(self.start)
    }
}
