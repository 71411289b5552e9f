//! Goes from step to step.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::action::{Action, ApprovalStep};
use super::contract::{misfit, unmet};
use super::definition::{DONE, Ending, FAILED, Part, Step, Transition};
use super::replay::confirm;
use super::scope::Scope;
use super::tries::{Terms, perform, perform_again};
use crate::effects::{Cause, Event, Move, Next, Record, StepOutcome, Stop, Stream};
use crate::text::plain;
use crate::workspace::{Layer, Stage};

/// Runs the workflow of `scope`, with streams named below `prefix`. What its steps keep is laid
/// on `stage`, and is there even if it stops early.
pub async fn run_workflow(
    scope: &mut Scope,
    prefix: &str,
    stage: &mut Stage,
) -> Result<StepOutcome, Stop> {
    let file = scope.file.clone();
    let Part { start, steps, accepts, .. } = file.part(scope.part.as_deref());
    if let Some(why) = accepts.and_then(|it| misfit(&file, "input", it, &scope.given["input"])) {
        return Ok(StepOutcome::failed(why));
    }
    let mut name = start.to_owned();
    loop {
        let (step, visit) = (&steps[&name], scope.visits(&name) + 1);
        if let Some(limit) = step.max_visits.filter(|limit| visit > limit.get() as usize) {
            let why = scope.given["reason"].as_str().map_or_default(|it| format!(" {it}"));

            return Ok(StepOutcome::failed(format!(
                "The step `{name}` reached its limit of {limit} (max_visits).{why}"
            )));
        }
        let (outcome, then) =
            visit_step(scope, (&name, step), format!("{prefix}{name}#{visit}"), stage).await?;
        if then.discard {
            stage.discard();
        }
        match then.to {
            Next::Step(next) => name = next,
            Next::Done(output) => return Ok(StepOutcome::done(output)),
            Next::Failed => {
                let why = then.reason.or(outcome.error);
                return Ok(StepOutcome::failed(
                    why.unwrap_or_else(|| format!("The workflow gave up after `{name}`.")),
                ));
            }
        }
        scope.given.insert("reason".into(), then.reason.into());
    }
}

async fn visit_step(
    scope: &mut Scope,
    (name, step): (&str, &Step),
    stream: String,
    stage: &mut Stage,
) -> Result<(StepOutcome, Move), Stop> {
    let journal = scope.run.journal.clone();
    let finished = journal
        .store
        .last_event(&journal.run, &stream, "finished")?
        .map(Record::read)
        .transpose()?;
    let terms = Terms {
        takes_questions: step.next.iter().any(|it| it.on == Ending::NeedInfo),
        ..Terms::default()
    };
    if let Some(Record { event: Event::Finished { outcome, changes, then }, .. }) = finished {
        let mut replayed =
            journal.is_replay().then(|| Stream::open(&journal, stream)).transpose()?;
        if let Some(stream) = &mut replayed {
            perform_again(scope, (&step.work, terms), stream, stage, (&outcome, Some(&changes)))
                .await?;
        }
        stage.absorb(&changes);
        record(scope, name, step, &outcome);
        if let Some(stream) = replayed {
            let again = choose(scope, step, &outcome, &stream, stage)
                .map(|it| StepOutcome::done(json!(it)));
            confirm(
                &stream.name,
                again.map_err(Stop::from),
                &StepOutcome::done(json!(then)),
                None,
            )?;
        }
        return Ok((outcome, then));
    }

    let mut stream = Stream::open(&journal, stream)?;
    let mut changes = Layer::default();
    let result = perform(scope, (&step.work, terms), &mut stream, stage, &mut changes).await;
    stage.absorb(&changes);
    let outcome = result?;
    record(scope, name, step, &outcome);
    let then = choose(scope, step, &outcome, &stream, stage)
        .with_context(|| format!("After the step `{name}`"))?;
    stream.append(&Event::Finished { outcome: outcome.clone(), changes, then: then.clone() })?;
    Ok((outcome, then))
}

fn record(scope: &mut Scope, name: &str, step: &Step, outcome: &StepOutcome) {
    scope.record(name, outcome);
    if let (Action::Approval(ApprovalStep { of: Some(of), .. }), Some(edited)) =
        (&step.work.action, outcome.output.get("edited"))
    {
        scope.replace_output(of, edited.clone());
    }
}

fn choose(
    scope: &mut Scope,
    step: &Step,
    outcome: &StepOutcome,
    stream: &Stream,
    stage: &Stage,
) -> Result<Move> {
    scope.given.insert("output".into(), outcome.output.clone());
    scope.given.insert("error".into(), outcome.error.clone().into());
    let chosen =
        first_that_applies(scope, &step.next, outcome, stage).and_then(
            |transition| match transition {
                Some(transition) => take(scope, transition, outcome, stream, stage),
                None => {
                    let reason = outcome
                        .error
                        .clone()
                        .unwrap_or_else(|| format!("No transition of `{}` applies.", stream.name));
                    Ok(Move { to: Next::Failed, reason: Some(reason), discard: false })
                }
            },
        );
    // A resumed run skips this function, so nothing that it sets may outlast it.
    scope.given.retain(|name, _| name != "output" && name != "error");
    chosen
}

fn first_that_applies<'t>(
    scope: &Scope,
    transitions: &'t [Transition],
    outcome: &StepOutcome,
    stage: &Stage,
) -> Result<Option<&'t Transition>> {
    let ending = match (outcome.cause, &outcome.error) {
        (_, None) => Ending::Success,
        (Some(Cause::Timeout), _) => Ending::Timeout,
        (Some(Cause::NeedInfo), _) => Ending::NeedInfo,
        _ => Ending::Failure,
    };
    for transition in transitions.iter().filter(|it| it.on.covers(ending)) {
        if transition.when.as_ref().map_or(Ok(true), |when| scope.holds(when, stage))? {
            return Ok(Some(transition));
        }
    }
    Ok(None)
}

fn take(
    scope: &Scope,
    transition: &Transition,
    outcome: &StepOutcome,
    stream: &Stream,
    stage: &Stage,
) -> Result<Move> {
    let value = |expression: &Option<_>| {
        expression.as_ref().map(|it| scope.evaluate(it, stage)).transpose()
    };
    let text = |value: Option<Value>| value.map(|it| plain(&it).into_owned());
    let mut reason = text(value(&transition.reason)?).or(outcome.error.clone());
    if let Some(file) = text(value(&transition.note)?) {
        scope.run.note(stream, file, reason.as_deref().unwrap_or_default())?;
    }
    if transition.review && !stream.past.iter().any(|it| matches!(it, Event::Flagged { .. })) {
        let reason = reason.clone().unwrap_or_else(|| format!("After `{}`.", stream.name));
        stream.append(&Event::Flagged { reason })?;
    }
    let to = match transition.to.as_str() {
        DONE => {
            let output = value(&transition.output)?.unwrap_or_else(|| outcome.output.clone());
            let part = scope.file.part(scope.part.as_deref());
            match unmet(scope, (part.output, part.assert), &output, stage)? {
                None => Next::Done(output),
                why => {
                    reason = why;
                    Next::Failed
                }
            }
        }
        FAILED => Next::Failed,
        step => Next::Step(step.into()),
    };
    Ok(Move { to, reason, discard: transition.discard })
}
