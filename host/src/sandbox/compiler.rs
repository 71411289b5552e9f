//! Compilation in a child process, since a hostile component can hang or exhaust a compiler.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

use super::limits::mib;
use super::{Lifetime, Limits, engine};

/// Holds the limits, as JSON, in the child's otherwise empty environment.
const REQUEST: &str = "TACKROOM_COMPILE";
const REJECTED: i32 = 1;

/// If this process was started to compile a component, does that and exits.
/// A program that embeds Tackroom calls this first in `main`.
pub fn serve_compile_request() {
    let Ok(limits) = std::env::var(REQUEST) else { return };
    if let Err(error) = compile_stdin(&limits) {
        eprintln!("{error:#}");
        std::process::exit(REJECTED);
    }
    std::process::exit(0);
}

fn compile_stdin(limits: &str) -> Result<()> {
    let limits: Limits = serde_json::from_str(limits)?;
    let lower = |resource, limit: u64| {
        let limit = Some(getrlimit(resource).current.map_or(limit, |now| now.min(limit)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })
    };
    lower(Resource::Core, 0)?;
    lower(Resource::Data, mib(limits.compile_mib) as u64)?;
    // The parent enforces the time limit too, unless it has been killed.
    std::thread::spawn(move || {
        std::thread::sleep(2 * limits.compile_seconds.duration());
        std::process::abort()
    });

    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    let code = engine::build(Lifetime::Brief)?.precompile_component(&component)?;
    let mut out = io::stdout();
    Ok(out.write_all(&code).and_then(|()| out.flush())?)
}

pub async fn compile(compiler: &Path, source: File, output: File, limits: &Limits) -> Result<()> {
    let child = Command::new(compiler)
        .env_clear()
        .env(REQUEST, serde_json::to_string(limits)?)
        .stdin(source)
        .stdout(output)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot start the compiler {}", compiler.display()))?;
    let seconds = limits.compile_seconds;
    let Ok(ended) = tokio::time::timeout(seconds.duration(), child.wait_with_output()).await else {
        bail!("compiling took more than {seconds} (limits.compile_seconds)");
    };
    let ended = ended?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.code() != Some(REJECTED), "it does not compile: {}", complaint.trim());
    ensure!(
        ended.status.success(),
        "the compiler stopped, perhaps at its {} MiB of memory (limits.compile_mib): {}",
        limits.compile_mib,
        complaint.trim().lines().next().unwrap_or("no message")
    );
    Ok(())
}
