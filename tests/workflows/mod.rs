//! Workflows other than the default one.

mod batches;
mod checking;
mod engine;
mod language;
mod library;
mod teams;
pub mod tickets;

use serde_json::{Value, json};

use crate::support::script::submit;
use crate::support::{Model, Output, Reply, World};

/// Runs the text of a workflow against `model`.
pub fn go(world: &World, model: &Model, workflow: &str, flags: &[&str]) -> Output {
    let file = world.outside("flow.toml");
    let output = world
        .file(&file, workflow)
        .goal(model, &[&["--workflow", file.to_str().unwrap()], flags].concat());
    replays(world, output)
}

/// Whatever a test has a run do must also replay.
pub fn replays(world: &World, output: Output) -> Output {
    if output.code != 2 {
        world.run(&["replay", "last"]).expect(0);
    }
    output
}

pub fn say(summary: &str) -> Reply {
    submit(json!({ "summary": summary }))
}

/// The last run's events of one kind.
pub fn events(world: &World, kind: &str) -> Vec<Value> {
    let shown = world.run(&["show", "last", "--json"]).json();
    shown["events"].as_array().unwrap().iter().filter(|it| it["event"] == kind).cloned().collect()
}
