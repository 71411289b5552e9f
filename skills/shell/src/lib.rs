//! The `shell` tool: bashkit, on the same files as every other tool.

mod commands;
mod folder;

use std::sync::Arc;
use std::time::Duration;

use bashkit::{Bash, ExecResult, ExecutionLimits, PosixFs, SessionLimits};
use tackroom_sdk::{OUTPUT_BYTES, head};
use wasip2::filesystem::preopens::get_directories;

use commands::{Chmod, Move};
use folder::Folder;

wit_bindgen::generate!("shell");
tackroom_sdk::describe!("../skill.toml", "../wit/shell.wit");

struct Shell;
export!(Shell);

impl Guest for Shell {
    fn run(command: String) -> Result<String, String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let result = runtime.block_on(execute(&command)).map_err(|error| error.to_string())?;

        let mut output = shorten(&result.stdout.text_lossy(), OUTPUT_BYTES * 3 / 4);
        if !result.stderr.is_empty() {
            let errors = shorten(&result.stderr.text_lossy(), OUTPUT_BYTES / 4);
            let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
            output += &format!("{gap}[stderr]\n{errors}");
        }
        match result.exit_code {
            0 => Ok(output),
            status => Err(format!("exit status {status}\n{output}")),
        }
    }
}

async fn execute(command: &str) -> bashkit::Result<ExecResult> {
    let mut bash = Bash::builder()
        .cwd("/workspace")
        .limits(left_to_the_host())
        .session_limits(SessionLimits::unlimited())
        .builtin("chmod", Box::new(Chmod))
        .builtin("mv", Box::new(Move))
        .build();
    for (_, path) in get_directories() {
        bash.fs().mkdir(path.as_ref(), true).await?;
        bash.mount(&path, Arc::new(PosixFs::new(Folder(path.clone().into()))))?;
    }
    bash.exec(command).await
}

/// The host limits time and memory. Bashkit's own counts would stop ordinary work on large files.
fn left_to_the_host() -> ExecutionLimits {
    ExecutionLimits::new()
        .timeout(Duration::from_secs(24 * 60 * 60))
        .max_work_units(u64::MAX)
        .max_aggregate_input_bytes(u64::MAX)
        .max_live_intermediate_bytes(u64::MAX)
        .max_commands(usize::MAX)
        .max_loop_iterations(usize::MAX)
        .max_total_loop_iterations(usize::MAX)
        .max_stdout_bytes(usize::MAX)
        .max_stderr_bytes(usize::MAX)
}

/// Keeps both ends, since summaries and errors come last.
fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let start = head(text, bytes / 2);
    let end = &text[text.ceil_char_boundary(text.len() - bytes / 2)..];
    let (first, last) = (start.lines().count(), text[..text.len() - end.len()].lines().count());
    format!("{start}\n[Cut. To see the middle, pipe it through: sed -n '{first},{last}p']\n{end}")
}
