//! A data folder and a workspace of a test's own, and the binary run against them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Model, assert_has};

const BINARY: &str = env!("CARGO_BIN_EXE_tackroom");

pub fn guest(name: &str) -> String {
    format!("{}/{name}.wasm", env!("TACKROOM_GUESTS"))
}

/// The folder of real toolchains and servers, which are installed if they are missing.
pub fn tools() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools");
        let mut setup =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/tools/setup"));
        Output::from(setup.arg(&folder).output().unwrap()).expect(0);
        folder
    })
}

pub struct World {
    root: TempDir,
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub environment: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    /// Shares native code with the other tests.
    pub fn new() -> Self {
        static WARM: OnceLock<()> = OnceLock::new();
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("native-code");
        let world = Self::with_own_cache();
        fs::create_dir_all(&cache).unwrap();
        symlink(&cache, world.home.join("cache")).unwrap();
        WARM.get_or_init(|| {
            // The shell takes seconds to compile, so one test does that while the others wait.
            let turn = File::create(cache.with_extension("lock")).unwrap();
            turn.lock().unwrap();
            let warming = Self::with_own_cache();
            symlink(&cache, warming.home.join("cache")).unwrap();
            warming.call("shell_run", json!({ "command": "true" })).expect(0);
        });
        world
    }

    /// With [`tools`] on its PATH, and what compilers need in order to find their packages.
    pub fn with_tools() -> Self {
        let mut world = Self::new();
        let own =
            ["venv/bin", "node_modules/.bin"].map(|it| tools().join(it).display().to_string());
        let home = std::env::home_dir().unwrap();
        world.environment = vec![
            ("PATH".into(), format!("{}:{}", own.join(":"), std::env::var("PATH").unwrap())),
            ("CARGO_HOME".into(), home.join(".cargo").display().to_string()),
            ("RUSTUP_HOME".into(), home.join(".rustup").display().to_string()),
            ("CARGO_TARGET_DIR".into(), format!("{}/scaffolds", env!("CARGO_TARGET_TMPDIR"))),
            ("PIP_FIND_LINKS".into(), tools().join("wheels").display().to_string()),
            ("PIP_NO_INDEX".into(), "1".into()),
        ];
        let passed = ["CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "SSL_CERT_FILE", "SSL_CERT_DIR"];
        world
            .environment
            .extend(std::env::vars().filter(|(name, _)| passed.contains(&name.as_str())));
        world
    }

    pub fn with_own_cache() -> Self {
        let root = TempDir::new().unwrap();
        let real = root.path().canonicalize().unwrap();
        let (home, workspace) = (real.join("home"), real.join("project"));
        fs::create_dir(&home).and(fs::create_dir(&workspace)).unwrap();
        Self { root, home, workspace, environment: Vec::new() }
    }

    /// A path beside the workspace.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    pub fn file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
        self
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.workspace.join(path)).ok()
    }

    /// The user's own settings.
    pub fn settings(&self, toml: &str) -> &Self {
        self.file(self.home.join("tackroom.toml"), toml)
    }

    pub fn snapshot(&self) -> BTreeMap<PathBuf, String> {
        Self::snapshot_of(&self.workspace)
    }

    /// Every entry below `folder`, with its kind, mode and content.
    pub fn snapshot_of(folder: &Path) -> BTreeMap<PathBuf, String> {
        let describe = |entry: walkdir::DirEntry| {
            let (path, kind) = (entry.path(), entry.file_type());
            let state = match kind {
                _ if kind.is_symlink() => format!("link to {:?}", fs::read_link(path).unwrap()),
                _ if kind.is_file() => {
                    let mode = path.metadata().unwrap().permissions().mode();
                    format!("{mode:o} {}", fs::read(path).unwrap().escape_ascii())
                }
                _ => "folder".into(),
            };
            (path.strip_prefix(folder).unwrap().into(), state)
        };
        walkdir::WalkDir::new(folder)
            .min_depth(1)
            .into_iter()
            .map(Result::unwrap)
            .map(describe)
            .collect()
    }

    /// `program` in the workspace, with none of the machine's keys, proxies or settings.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.workspace).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.root.path());
        command
            .env("TACKROOM_HOME", &self.home)
            .env("TACKROOM", BINARY)
            .envs(self.environment.clone());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap().into()
    }

    pub fn run_with_stdin(&self, arguments: &[&str], stdin: &str) -> Output {
        Output::of(self.command(arguments), stdin)
    }

    /// A shell script in the workspace, in which `$TACKROOM` is the binary.
    pub fn shell(&self, script: &str) -> Output {
        self.program("sh").args(["-ec", script]).output().unwrap().into()
    }

    /// The command that runs a goal against `model`, as JSON.
    pub fn goal_command(&self, model: &Model, goal: &str, flags: &[&str]) -> Command {
        let mut command = self.command(&["run", goal, "--json", "--base-url", &model.0.url("")]);
        command.args(flags).env("TACKROOM_MODEL", "compatible/scripted");
        command
    }

    pub fn goal(&self, model: &Model, flags: &[&str]) -> Output {
        self.goal_command(model, "the goal", flags).output().unwrap().into()
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Output {
        self.run_with_stdin(&["call", tool, "-", "--json"], &arguments.to_string())
    }

    /// Installs a test guest, and grants it `flags`.
    pub fn install(&self, name: &str, flags: &[&str]) -> &Self {
        self.run(&["skill", "add", &guest(name), "--yes"]).expect(0);
        if !flags.is_empty() {
            self.run(&[&["skill", "grant", name], flags].concat()).expect(0);
        }
        self
    }

    /// The library, on this world's data folder.
    pub fn host(&self) -> tackroom::Host {
        let (home, compiler) = (Some(self.home.clone()), Some(BINARY.into()));
        tackroom::Host::open(tackroom::Options { home, compiler, ..Default::default() }).unwrap()
    }
}

/// A process that is killed when the test ends.
pub struct Daemon {
    pub child: Child,
    log: Receiver<String>,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (stderr, (line, log)) = (BufReader::new(child.stderr.take().unwrap()), channel());
        std::thread::spawn(move || {
            stderr.lines().map_while(Result::ok).for_each(|it| _ = line.send(it))
        });
        Self { child, log }
    }

    /// What follows `marker` in the next line of its stderr that has it.
    #[track_caller]
    pub fn wait_for(&self, marker: &str) -> String {
        let mut passed = String::new();
        while let Ok(line) = self.log.recv_timeout(Duration::from_secs(120)) {
            match line.split_once(marker) {
                Some((_, rest)) => return rest.into(),
                None => passed += &(line + "\n"),
            }
        }
        panic!("no {marker:?} in:\n{passed}")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Output {
    pub fn of(mut command: Command, stdin: &str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_has(&self.all(), part);
        self
    }

    pub fn all(&self) -> String {
        format!("{}\n{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.all()))
    }

    /// The text that a successful call returned.
    #[track_caller]
    pub fn text(self) -> String {
        self.expect(0).json()["output"].as_str().unwrap().into()
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}
