//! Pieces of scripts for the default workflow.

use serde_json::{Value, json};

use super::{Model, Reply, Request, call};

pub fn submit(artifact: Value) -> Reply {
    call("submit", artifact)
}

pub fn write(path: &str, content: &str) -> Reply {
    call("files_write", json!({ "path": path, "content": content }))
}

pub fn shell(command: &str) -> Reply {
    call("shell_run", json!({ "command": command }))
}

pub fn task(id: &str, depends_on: &[&str], check: Option<&str>) -> Value {
    let mut task = json!({ "id": id, "goal": format!("do {id}"), "depends_on": depends_on, "expected_output": "it is done" });
    if let Some(command) = check {
        task["check"] = json!({ "tool": "shell_run", "arguments": { "command": command } });
    }
    task
}

pub fn plan(tasks: impl IntoIterator<Item = Value>) -> Reply {
    submit(json!({ "summary": "the plan", "tasks": tasks.into_iter().collect::<Vec<_>>() }))
}

pub fn pass() -> Reply {
    submit(json!({ "status": "pass", "summary": "I did it" }))
}

pub fn fail(lesson: &str) -> Reply {
    submit(json!({ "status": "fail", "summary": "I could not", "lesson": lesson }))
}

pub fn verdict(problems: &[&str]) -> Reply {
    submit(json!({ "passed": problems.is_empty(), "problems": problems }))
}

/// One task, `work`, that writes out.txt and passes everything.
pub fn smooth(request: &Request) -> Reply {
    match (request.phase(), request.turn) {
        ("research", _) => submit(json!({ "summary": "the findings", "facts": [] })),
        ("plan", _) => plan([task("work", &[], None)]),
        ("execute", 0) => write("out.txt", "done\n"),
        ("execute", _) => pass(),
        _ => verdict(&[]),
    }
}

/// A model that follows `script`, and is [`smooth`] wherever that has no reply.
pub fn model(script: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Model {
    Model::start(move |request| script(request).unwrap_or_else(|| smooth(request)))
}

/// A model whose one task makes this reply, and then passes.
pub fn doing(work: impl Fn() -> Reply + Send + Sync + 'static) -> Model {
    model(move |request| (request.phase() == "execute" && request.turn == 0).then(&work))
}
