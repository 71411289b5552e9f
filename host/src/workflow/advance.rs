//! Takes a run as far as it can go.

use std::sync::Arc;

use anyhow::{Result, anyhow};

use super::conclude::conclude;
use super::engine::run_workflow;
use super::equipment::Equipment;
use super::report::RUN_STREAM;
use super::run::Run;
use super::scope::Scope;
use super::unattended::{EXPIRED, expired};
use crate::effects::{
    Answer, Divergence, Event, Journal, Pending, Record, Status, StepOutcome, Stop, Stopped,
};
use crate::expression::Unevaluable;
use crate::gates::Tier;
use crate::settings::OnAsk;
use crate::workspace::{FolderLock, Layer, Stage};

pub async fn advance(equipment: &Arc<Equipment>, journal: &Arc<Journal>) -> Result<()> {
    let settings = &equipment.spec.settings;
    let mut past = journal.read()?;
    let too_late = || Answer::Reject(EXPIRED.into());
    let mut answers: Vec<_> =
        expired(&past, settings.approval_seconds).into_iter().map(|it| (it, too_late())).collect();
    loop {
        if !answers.is_empty() {
            answers
                .into_iter()
                .try_for_each(|(pending, answer)| journal.answer(pending, answer, None))?;
            past = journal.read()?;
        }
        lock_for_single_call(equipment).await?;
        let mut stopped = pass(equipment, journal, &past).await?;
        equipment.folder_lock.lock().take();
        let answer = |it: &Pending| Some((it.clone(), settings.on_ask.answer(&it.question)?));
        answers = stopped.waiting.iter().filter_map(answer).collect();
        if answers.is_empty() {
            if let Some(first) = stopped.waiting.first().filter(|_| settings.on_ask != OnAsk::Wait)
            {
                let topic = first.question.topic();
                stopped = failed(anyhow!("The run may not wait (on_ask), and {topic}"), stopped);
            }
            number(&mut stopped.waiting, &past);
            return journal.append(RUN_STREAM, &Event::Stopped(stopped));
        }
    }
}

/// A call that waited or has a price is made once, so it must not be able to lose a race.
async fn lock_for_single_call(equipment: &Equipment) -> Result<()> {
    let Equipment { spec, tools, folder_lock, .. } = equipment;
    let tool =
        spec.input["tool"].as_str().filter(|_| spec.is_single_call()).and_then(|it| tools.get(it));
    if tool.is_some_and(|it| it.tier() == Tier::Write) && folder_lock.lock().is_none() {
        let lock = FolderLock::acquire(&spec.workspace, &Layer::default()).await?;
        *folder_lock.lock() = Some(lock);
    }
    Ok(())
}

/// A command that was printed for one question must never answer another.
fn number(waiting: &mut [Pending], past: &[Record]) {
    let earlier = || {
        past.iter()
            .flat_map(|it| if let Event::Stopped(it) = &it.event { &it.waiting[..] } else { &[] })
    };
    let mut unused = earlier().map(|it| it.item).max().unwrap_or(0) + 1..;
    for pending in waiting {
        pending.item = earlier()
            .find(|it| *it == pending)
            .map(|it| it.item)
            .or_else(|| unused.next())
            .unwrap_or_default();
    }
}

/// Only a replay can fail.
pub async fn pass(
    equipment: &Arc<Equipment>,
    journal: &Arc<Journal>,
    past: &[Record],
) -> Result<Stopped, Divergence> {
    let run = Arc::new(Run::new(equipment.clone(), journal.clone(), past));
    let mut scope = Scope::new(run.clone(), run.workflow.clone(), None, 0, run.spec.input.clone());
    let mut inherited = Stage::default();
    inherited.absorb(&run.spec.starting_files());
    let mut stage = inherited.fork();
    let result = run_workflow(&mut scope, "", &mut stage).await;

    inherited.absorb(stage.own());
    let result = match result {
        Ok(outcome) if outcome.error.is_none() => {
            conclude(&run, &inherited).await.map(|why| why.map_or(outcome, StepOutcome::failed))
        }
        other => other,
    };
    let changes = run.spec.with_inherited(stage.own());
    let stopped =
        Stopped { changes, facts: run.facts(), outputs: scope.outputs(), ..Stopped::default() };
    Ok(match result {
        Ok(outcome) if outcome.error.is_none() => {
            Stopped { status: Status::Done, outcome, ..stopped }
        }
        Ok(outcome) => Stopped { status: Status::Failed, outcome, ..stopped },
        Err(Stop::Waiting(mut waiting)) => {
            // Every branch reports the one budget that they share.
            let mut seen = std::collections::HashSet::new();
            waiting.retain(|it| seen.insert((it.stream.clone(), it.effect)));
            Stopped { status: Status::Waiting, waiting, ..stopped }
        }
        Err(Stop::Fatal(error)) if journal.is_replay() && error.is::<Divergence>() => {
            return Err(error.downcast().expect("it is one"));
        }
        // The workflow is pinned, so resuming would only meet the same mistake.
        Err(Stop::Fatal(error)) if error.is::<Unevaluable>() => {
            Stopped { resumable: false, ..failed(error, stopped) }
        }
        Err(Stop::Fatal(error)) => failed(error, stopped),
    })
}

pub fn failed(error: anyhow::Error, stopped: Stopped) -> Stopped {
    let outcome = StepOutcome::failed(format!("{error:#}"));
    Stopped { status: Status::Failed, outcome, resumable: true, waiting: Vec::new(), ..stopped }
}
