//! What follows any workflow that succeeds: the check has its last word, and the changes go in.

use super::checks::{CHECK_FILES_STREAM, Check};
use super::deliver::{Courier, Obstacle, Order};
use super::delivered::APPLY_STREAM;
use super::report::last_stop;
use super::run::Run;
use crate::effects::{Answer, Question, Stop, Stream};
use crate::workspace::{Layer, Stage};

const NOT_APPLIED: &str = "The changes were not applied";
const MADE_TWICE: &str =
    "another run has made the same change meanwhile, and it would count only once";

/// The result is why the run fails after all.
pub async fn conclude(run: &Run, stage: &Stage) -> Result<Option<String>, Stop> {
    let check = Check::of(run, "check".into());
    if let Some(check) = check.as_ref().filter(|_| !run.workflow.runs_check)
        && let Some(failure) = check.failure_in("check".into(), stage).await?
    {
        return Ok(Some(format!("The check failed.\n{failure}")));
    }
    if run.journal.is_replay() {
        // From here on, the run's fate lay with a person and with the real folder.
        let error = last_stop(&run.journal.store, &run.journal.run)?.outcome.error;
        return Ok(error.filter(|it| it.starts_with(NOT_APPLIED)));
    }
    let changes = stage.own().net();
    let mut refusal = None;
    if let Some(check) = &check
        && let Some(question) = check.doubt(&changes).await?
    {
        refusal = refusal_of(&Stream::open(&run.journal, CHECK_FILES_STREAM.into())?, 0, question)?;
    }
    if refusal.is_none() && run.spec.apply {
        refusal = deliver(run, &changes, check.as_ref()).await?;
    }
    Ok(refusal.map(|reason| format!("{NOT_APPLIED}: {reason}")))
}

/// It waits for what only a person can settle. The result is why the changes stay out, if they do.
async fn deliver(
    run: &Run,
    changes: &Layer,
    check: Option<&Check<'_>>,
) -> Result<Option<String>, Stop> {
    let courier = Courier { journal: &run.journal, spec: &run.spec };
    let (mut held, mut delivered) = (run.folder_lock.lock().take(), courier.delivered()?);
    if let Some(applying) = &delivered.unfinished {
        let lock = courier.lock(&applying.changes, held.take()).await?;
        delivered = courier.roll_forward_with(|_| Ok(lock))?;
    }
    let stream = Stream::open(&run.journal, APPLY_STREAM.into())?;
    let files = courier.held_back(&changes.beyond(&delivered.applied));
    if !files.is_empty()
        && let refusal @ Some(_) =
            refusal_of(&stream, 0, Question::Apply { files, diff: String::new() })?
    {
        return Ok(refusal);
    }
    let mut may_coincide = false;
    for round in 1.. {
        let (wanted, facts) = (changes.beyond(&delivered.applied), delivered.missing(&run.facts()));
        let order = Order { wanted: &wanted, is_chosen: &|_| true, facts, may_coincide };
        let refusal = match courier.put_in(order, check, held.take()).await? {
            None => break,
            Some(Obstacle::MadeTwice(files)) => {
                may_coincide = true;
                let files = files.into_iter().map(|path| (path, MADE_TWICE.into())).collect();
                refusal_of(&stream, round, Question::Apply { files, diff: String::new() })?
            }
            Some(Obstacle::Conflicts(files)) => {
                refusal_of(&stream, round, Question::Conflict { files })?
            }
            Some(Obstacle::Check(failure)) => Some(format!(
                "merged with what has changed in the folder since, they fail the check.\n{failure}"
            )),
        };
        if refusal.is_some() {
            return Ok(refusal);
        }
        delivered = courier.delivered()?;
    }
    Ok(None)
}

fn refusal_of(stream: &Stream, effect: u32, question: Question) -> Result<Option<String>, Stop> {
    Ok(match stream.ask(effect, question)? {
        Answer::Reject(reason) => Some(reason.clone()),
        _ => None,
    })
}
