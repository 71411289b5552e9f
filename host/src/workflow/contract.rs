//! What a hand-over must satisfy.

use std::sync::LazyLock;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::action::{Action, AgentStep, Work};
use super::definition::{Assertion, Workflow};
use super::graph;
use super::scope::Scope;
use crate::effects::{ASK_USER, Submit, Toolbox};
use crate::error::suggest;
use crate::validation::Schema;
use crate::workspace::Stage;

static SUMMARY: LazyLock<Value> = LazyLock::new(|| {
    let summary = json!({ "type": "string", "description": "Your whole answer, or what you did and how you checked it." });
    json!({ "type": "object", "required": ["summary"], "properties": { "summary": summary } })
});

/// `routed` is the agent that does the work, if that is not the step's usual one.
pub fn output_schema<'a>(
    file: &'a Workflow,
    work: &Work,
    routed: Option<&str>,
) -> Option<&'a Value> {
    let named = match (&work.output, &work.action) {
        (Some(name), _) => name,
        (None, Action::Agent(step)) => {
            match &file.agents.get(routed.unwrap_or(&step.agent))?.output {
                Some(name) => name,
                None => return Some(&SUMMARY),
            }
        }
        (None, _) => return None,
    };
    file.schemas.get(named)
}

pub fn contract(Scope { run, file, .. }: &Scope, work: &Work, routed: Option<&str>) -> Submit {
    let tasks = if let Action::Agent(AgentStep { tasks, .. }) = &work.action {
        tasks.clone()
    } else {
        None
    };
    let further = tasks.map(|tasks| {
        let tools_of =
            |agent: &String| (agent.clone(), run.tools_of(file, &run.agent(file, agent)));
        let workers: IndexMap<_, _> = tasks.agents.iter().map(tools_of).collect();
        Box::new(move |artifact: &Value| check_tasks(&artifact[&tasks.field], &workers)) as Box<_>
    });
    Submit::new(output_schema(file, work, routed).cloned().unwrap_or(json!({})), further)
}

/// Why `value`, which is an `input` or an `output`, does not fit the file's schema of that name.
pub fn misfit(file: &Workflow, what: &str, schema: &str, value: &Value) -> Option<String> {
    let why = Schema::new(file.schemas[schema].clone()).check(value).err()?;
    Some(format!("The {what} does not fit the schema `{schema}`: {why}"))
}

/// Why `output` is not good enough to count as done.
pub fn unmet(
    scope: &Scope,
    (schema, assertions): (Option<&str>, &[Assertion]),
    output: &Value,
    stage: &Stage,
) -> Result<Option<String>> {
    if let Some(why) = schema.and_then(|it| misfit(&scope.file, "output", it, output)) {
        return Ok(Some(why));
    }
    for Assertion { that, message } in assertions {
        let lookup = |name: &str| match name {
            "output" => Ok(Some(output.clone())),
            _ => scope.lookup(name, stage),
        };
        if !that.holds(lookup)? {
            return Ok(Some(
                message.clone().unwrap_or_else(|| format!("The assertion `{that}` does not hold.")),
            ));
        }
    }
    Ok(None)
}

fn check_tasks(tasks: &Value, workers: &IndexMap<String, Toolbox>) -> Result<(), String> {
    let tasks = tasks.as_array().ok_or("the tasks must be a list")?;
    let nodes = graph::nodes(tasks);
    graph::dependencies(&nodes)?;
    let check =
        |(task, (id, _))| check_task(task, workers).map_err(|why| format!("task `{id}`: {why}"));
    tasks.iter().zip(nodes).try_for_each(check)
}

fn check_task(task: &Value, workers: &IndexMap<String, Toolbox>) -> Result<(), String> {
    let tools = match task["agent"].as_str().filter(|agent| !agent.is_empty()) {
        None => &workers[0],
        Some(agent) => workers.get(agent).ok_or_else(|| {
            let known: Vec<_> = workers.keys().map(String::as_str).collect();
            format!(
                "there is no agent `{agent}`; leave `agent` out, or use one of: {}",
                known.join(", ")
            )
        })?,
    };
    let tool = |name: &Value| {
        let name = name.as_str().unwrap_or_default();
        let nearest = || suggest(name, tools.keys().map(String::as_str));
        tools.get(name).ok_or_else(|| format!("its worker has no tool `{name}`.{}", nearest()))
    };
    task["tools"].as_array().into_iter().flatten().try_for_each(|name| tool(name).map(drop))?;
    // Its arguments may hold placeholders, so they are checked when it is called.
    task.get("tool").map(tool).transpose()?;
    match &task["check"] {
        Value::Null => Ok(()),
        // Any answer at all would pass.
        check if check["tool"] == ASK_USER => Err(format!("`{ASK_USER}` cannot be a check")),
        check => tool(&check["tool"])?
            .check(&check["arguments"])
            .map_err(|why| format!("its check's arguments are invalid: {why}")),
    }
}
