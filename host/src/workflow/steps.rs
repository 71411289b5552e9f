//! What each kind of step does.

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::action::{Action, ToolStep, Work, WorkflowStep};
use super::agent_step::run_agent;
use super::approval::{approval, outlook};
use super::blackboard;
use super::contract::{misfit, unmet};
use super::engine::run_workflow;
use super::parallel::run_parallel;
use super::scope::Scope;
use super::tries::Clock;
use crate::effects::{Cause, Divergence, Door, Event, StepOutcome, Stop, Stream};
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

    /// The name that `route` gave, or else `usual`.
    pub fn route<'a>(&'a self, usual: &'a str) -> &'a str {
        self.control("route").as_str().filter(|name| !name.is_empty()).unwrap_or(usual)
    }
}

pub async fn try_once(
    scope: &Scope,
    work: &Work,
    more_input: &Map<String, Value>,
    stream: &mut Stream,
    stage: &Stage,
    kept: &mut Layer,
) -> Result<StepOutcome, Stop> {
    if scope.depth > MOST_DEPTH {
        return Err(anyhow!("Workflows and branches are nested more than {MOST_DEPTH} deep").into());
    }
    let place = format!("At `{}`", stream.name);
    let mut given = start(scope, &work.action, more_input, stream, stage).context(place.clone())?;
    let input = || Value::from(given.input.clone());
    if let Some(why) =
        work.accepts.as_deref().and_then(|it| misfit(&scope.file, "input", it, &input()))
    {
        return Ok(StepOutcome::failed(why));
    }
    let (mut fork, clock) = (stage.fork(), Clock::start(work.seconds, stream));
    let acting = async {
        match &work.action {
            Action::Agent(step) => {
                run_agent(scope, (work, step), &mut given, stream, &mut fork).await
            }
            Action::Tool(step) => tool(scope, step, given, stream, &mut fork).await,
            Action::Approval(step) => approval(scope, step, &given, stream),
            Action::Workflow(step) => workflow(scope, step, given, stream, &mut fork).await,
            Action::Parallel(step) => run_parallel(scope, step, given, stream, &mut fork).await,
        }
    };
    let mut result = clock.time(acting).await;
    match &mut result {
        Ok(StepOutcome { output, error: error @ None, cause }) => {
            *error = unmet(scope, (work.output.as_deref(), &work.assert), output, &fork)
                .context(place)?;
            *cause = error.as_ref().map(|_| Cause::Unmet);
        }
        Err(Stop::Waiting(_)) => clock.pause(stream)?,
        _ => {}
    }
    let succeeded = result.as_ref().is_ok_and(|outcome| outcome.error.is_none());
    let keeps = match &work.action {
        Action::Agent(step) => step.writes && succeeded,
        Action::Tool(step) => step.writes && succeeded,
        // One that has only stopped has not failed, so its finished steps count.
        Action::Workflow(step) => step.keeps || succeeded || result.is_err(),
        // Branches that have merged stay, whatever becomes of the others.
        Action::Parallel(_) | Action::Approval(_) => true,
    };
    if keeps {
        kept.absorb(fork.own());
    }
    result
}

/// Evaluates the step's expressions, or reads what they gave the first time.
fn start(
    scope: &Scope,
    action: &Action,
    more_input: &Map<String, Value>,
    stream: &mut Stream,
    stage: &Stage,
) -> Result<Given> {
    let evaluate =
        |(name, expression): (&str, _)| Ok((name.to_owned(), scope.evaluate(expression, stage)?));
    let fresh_input = || {
        let mut input =
            action.input().map(|(name, it)| evaluate((name, it))).collect::<Result<Map<_, _>>>()?;
        for (name, value) in more_input {
            if input.get(name).is_none_or(Value::is_null) {
                input.insert(name.clone(), value.clone());
            }
        }
        anyhow::Ok(input)
    };
    if let Some(Event::Started { began, input, controls, .. }) = stream.past.first() {
        if stream.is_replay() && fresh_input().is_ok_and(|again| again != *input) {
            return Err(Divergence::at(
                &stream.name,
                "it is given other input than the journal has",
            )
            .into());
        }
        stream.began = (*began).try_into()?;
        return Ok(Given { input: input.clone(), controls: controls.clone() });
    }
    let input = fresh_input()?;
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
    let (run, file) = (&scope.run, &scope.file);
    let own = match &step.agent {
        Some(agent) => Some(run.tools_of(file, &run.agent(file, agent))),
        None => Some(blackboard::toolbox(file)).filter(|tools| tools.contains_key(&name)),
    };
    let agent = step.agent.as_deref().unwrap_or_default();
    let door = Door { tools: own.as_ref().unwrap_or(&run.tools), agent, ..run.door(stream) };
    let called = run.unless_cancelled(door.call(0, name, arguments, stage)).await?;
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
    let name = given.route(&step.workflow);
    if name != step.workflow && !step.among.iter().any(|it| it == name) {
        return Ok(StepOutcome::failed(format!("`{name}` is not among this step's workflows.")));
    }
    let (file, part) = match scope.file.imported.get(name) {
        Some(file) => (file.clone(), None),
        None => (scope.file.clone(), Some(name.to_owned())),
    };
    let input =
        if step.with.is_some() { given.control("with").clone() } else { given.input.into() };
    let mut inner = Scope::new(scope.run.clone(), file, part, scope.depth + 1, input);
    run_workflow(&mut inner, &format!("{}/", stream.name), stage).await
}
