//! What a step's artifact must satisfy.

use indexmap::IndexMap;
use serde_json::Value;

use super::definition::{AgentStep, Workflow};
use super::graph;
use super::run::Run;
use crate::effects::{ASK_USER, Submit, Toolbox};
use crate::error::suggest;
use crate::validation::Schema;

pub fn contract(run: &Run, file: &Workflow, step: &AgentStep) -> Submit {
    let further = step.tasks.clone().map(|tasks| {
        let tools_of = |agent: String| (run.tools_of(&run.agent(file, &agent)), agent);
        let workers: IndexMap<_, _> =
            tasks.agents.into_iter().map(tools_of).map(|(tools, agent)| (agent, tools)).collect();
        Box::new(move |artifact: &Value| check_tasks(&artifact[&tasks.field], &workers)) as Box<_>
    });
    Submit { schema: Schema::new(file.schemas[&step.output].clone()), further }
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
    match &task["check"] {
        Value::Null => Ok(()),
        // Any answer at all would pass.
        check if check["tool"] == ASK_USER => Err(format!("`{ASK_USER}` cannot be a check")),
        check => tool(&check["tool"])?
            .check(&check["arguments"])
            .map_err(|why| format!("its check's arguments are invalid: {why}")),
    }
}
