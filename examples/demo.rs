//! `make demo`: runs an example's goal on a copy of its project.
//!
//! Usage: demo TACKROOM EXAMPLE [RUN-FLAG...]. Without a `--model`, the example's recorded replies
//! stand in for one.

#[expect(dead_code, reason = "the demo only plays recordings, and the tests use the rest")]
#[path = "../tests/support"]
mod support {
    pub mod model;
    #[path = "../../examples/support-tickets/service.rs"]
    pub mod orders;
    pub mod recording;
    pub mod server;
    pub mod wire;
}

use std::io::IsTerminal;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail, ensure};
use support::recording::{Recording, copy_folder};

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [tackroom, example, flags @ ..] = &arguments[..] else {
        bail!("usage: demo TACKROOM EXAMPLE [RUN-FLAG...]")
    };
    // Beside the binary, so that it is there to look at afterwards and `cargo clean` removes it.
    let (example, folder) = (Path::new(example), Path::new(tackroom).with_file_name("demo"));
    let (home, project) = (folder.join("home"), folder.join("project"));
    _ = std::fs::remove_dir_all(&project);
    copy_folder(&example.join("project"), &project);

    let tackroom_here = || {
        let mut command = Command::new(tackroom);
        command.env("TACKROOM_HOME", &home).env("TACKROOM_WORKSPACE", &project);
        command
    };
    let _service =
        example.ends_with("support-tickets").then(|| support::orders::start(tackroom_here));
    let recording = Recording::of(example);
    let mut run = tackroom_here();
    run.args(["run", &recording.goal]).args(&recording.flags).args(flags);
    println!(
        "Goal: {}\nFolder: {}, a copy of {}/project",
        recording.goal,
        project.display(),
        example.display()
    );
    let player = (!flags.iter().any(|flag| flag == "--model")).then(|| recording.play());
    if let Some(player) = &player {
        println!(
            "The model's replies are recorded (model-written). Components, sandbox, gates and tools run live."
        );
        println!("For a real model: make demo MODEL=PROVIDER/NAME");
        run.args(["--model", "compatible/recorded", "--base-url", &player.0.url("/v1")]);
    }
    // A recording cannot answer a rejection.
    if player.is_some() || !std::io::stdin().is_terminal() {
        println!("The plan is approved in advance, with --approve-plan.");
        run.arg("--approve-plan");
    }
    println!();
    let mut status = run.status()?;
    // The servers end with this process, so a run cannot be left waiting.
    while status.code() == Some(3) && player.is_some() && !std::io::stdin().is_terminal() {
        println!("\nNobody is at a terminal, so the demo approves: tackroom approve last\n");
        status = tackroom_here().args(["approve", "last"]).status()?;
    }
    if !status.success() {
        return Ok(ExitCode::FAILURE);
    }
    println!();
    ensure!(tackroom_here().args(["diff", "last"]).status()?.success(), "the diff failed");
    let [home, project] = [&home, &project].map(|it| it.display());
    println!("\nTo look further: TACKROOM_HOME={home} {tackroom} show last --workspace {project}");
    Ok(ExitCode::SUCCESS)
}
