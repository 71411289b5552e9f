//! What each kind of step does.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::approval::{approval, outlook, review};
use super::contract::contract;
use super::definition::{Action, AgentStep, ToolStep, WorkflowStep};
use super::engine::run_workflow;
use super::parallel::run_parallel;
use super::scope::Scope;
use crate::effects::{ACTIVATE, Agent, Event, SUBMIT, StepOutcome, Stop, Stream};
use crate::text::plain;
use crate::workspace::{Layer, Stage};

const MOST_DEPTH: usize = 24;

/// A step's expressions, evaluated.
pub struct Given {
    pub input: Map<String, Value>,
    controls: Map<String, Value>,
}

impl Given {
    pub fn control(&self, key: &str) -> &Value {
        self.controls.get(key).unwrap_or(&Value::Null)
    }
}

/// Does `action` on a fork of `stage`, and leaves in `kept` the file changes that are to stay.
pub fn perform<'a>(
    scope: &'a Scope,
    action: &'a Action,
    stream: &'a mut Stream,
    stage: &'a Stage,
    kept: &'a mut Layer,
) -> BoxFuture<'a, Result<StepOutcome, Stop>> {
    Box::pin(async move {
        if scope.depth > MOST_DEPTH {
            return Err(
                anyhow!("Workflows and branches are nested more than {MOST_DEPTH} deep").into()
            );
        }
        let given =
            start(scope, action, stream, stage).with_context(|| format!("At `{}`", stream.name))?;
        let mut fork = stage.fork();
        let (result, writes) = match action {
            Action::Agent(step) => {
                (agent(scope, step, &given, stream, &mut fork).await, step.writes)
            }
            Action::Tool(step) => (tool(scope, step, given, stream, &mut fork).await, step.writes),
            Action::Approval(step) => (approval(scope, step, &given, stream), false),
            Action::Workflow(step) => (workflow(scope, step, given, stream, &mut fork).await, true),
            Action::Parallel(step) => {
                (run_parallel(scope, step, given, stream, &mut fork).await, true)
            }
        };
        // Branches that have merged stay, whatever becomes of the others.
        let succeeded = result.as_ref().is_ok_and(|outcome| outcome.error.is_none());
        if (writes && succeeded) || matches!(action, Action::Parallel(_)) {
            kept.absorb(fork.own());
        }
        result
    })
}

/// Evaluates the step's expressions, or reads what they gave the first time.
fn start(scope: &Scope, action: &Action, stream: &mut Stream, stage: &Stage) -> Result<Given> {
    if let Some(Event::Started { began, input, controls, .. }) = stream.past.first() {
        stream.began = (*began).try_into()?;
        return Ok(Given { input: input.clone(), controls: controls.clone() });
    }
    let evaluate =
        |(name, expression): (&str, _)| Ok((name.to_owned(), scope.evaluate(expression, stage)?));
    let input = action
        .input()
        .into_iter()
        .flatten()
        .map(|(name, it)| evaluate((name, it)))
        .collect::<Result<Map<_, _>>>()?;
    let mut controls = action.controls().map(evaluate).collect::<Result<Map<_, _>>>()?;
    if let Action::Approval(step) = action {
        controls.insert("outlook".into(), json!(outlook(scope, step)));
    }
    let (kind, began) = (<&str>::from(action).into(), Timestamp::try_from(stream.began)?);
    stream.append(&Event::Started {
        kind,
        began,
        input: input.clone(),
        controls: controls.clone(),
    })?;
    Ok(Given { input, controls })
}

async fn agent(
    scope: &Scope,
    step: &AgentStep,
    given: &Given,
    stream: &mut Stream,
    stage: &mut Stage,
) -> Result<StepOutcome, Stop> {
    let run = &scope.run;
    let name =
        given.control("route").as_str().filter(|name| !name.is_empty()).unwrap_or(&step.agent);
    if !scope.file.agents.contains_key(name) {
        return Ok(StepOutcome::failed(format!("There is no agent `{name}`.")));
    }
    let config = run.agent(&scope.file, name);
    let mut tools = run.tools_of(&config);
    if let Some(kept) = given.control("narrow").as_array().filter(|kept| !kept.is_empty()) {
        tools.retain(|name, _| kept.iter().any(|it| it == name));
    }
    tools.insert(SUBMIT.into(), Arc::new(contract(run, &scope.file, step)));

    let mut instructions = vec![config.instructions.clone(), run.spec.identity.clone()];
    if tools.contains_key(ACTIVATE) {
        let work: Vec<_> = given.input.values().map(plain).collect();
        instructions.insert(1, run.guides.briefing(&run.spec.goal, &work.join("\n"))?);
    }
    instructions.retain(|part| !part.is_empty());

    let agent = Agent {
        registry: &run.registry,
        phase: &run.guides.skills[&config.phase],
        model: &run.models[&config.model],
        instructions: &instructions.join("\n\n"),
        name,
        books: &run.books,
        gates: &run.gates,
        limits: &run.spec.settings.limits,
        max_turns: config.max_turns,
        max_repairs: config.max_repairs,
        tools,
    };
    // An input that is null was not given, and a model is better off not reading about it.
    let mut input = given.input.clone();
    input.retain(|_, value| !value.is_null());
    let outcome = run.unless_cancelled(agent.run(&input, stream, stage)).await?;
    review(scope, step, outcome, stream)
}

async fn tool(
    scope: &Scope,
    step: &ToolStep,
    given: Given,
    stream: &Stream,
    stage: &mut Stage,
) -> Result<StepOutcome, Stop> {
    let (name, arguments) = match (&step.tool, given.control("call")) {
        (Some(name), _) => (name.clone(), given.input.into()),
        (None, call) => (plain(&call["tool"]).into(), call["arguments"].clone()),
    };
    let door = scope.run.door(stream);
    let called = scope.run.unless_cancelled(door.call(0, name, arguments, stage)).await?;
    stage.absorb(&called.done.changes);
    Ok(match called.done.outcome.ok {
        true => StepOutcome::done(called.done.outcome.value.clone()),
        false => StepOutcome::failed(called.done.outcome.text()),
    })
}

async fn workflow(
    scope: &Scope,
    step: &WorkflowStep,
    given: Given,
    stream: &Stream,
    stage: &mut Stage,
) -> Result<StepOutcome, Stop> {
    let (file, part) = match scope.file.imported.get(&step.workflow) {
        Some(file) => (file.clone(), None),
        None => (scope.file.clone(), Some(step.workflow.clone())),
    };
    let mut inner = Scope::new(scope.run.clone(), file, part, scope.depth + 1, given.input.into());
    run_workflow(&mut inner, &format!("{}/", stream.name), stage).await
}
