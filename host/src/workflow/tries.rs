//! Tries at a step's work: its time limit, its retries, and its questions for the user.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::action::Work;
use super::replay::confirm;
use super::scope::Scope;
use super::steps::try_once;
use crate::effects::{Answer, Cause, Event, Question, StepOutcome, Stop, Stream};
use crate::sandbox::Seconds;
use crate::text::plain;
use crate::workspace::{Layer, Stage};

const MOST_QUESTIONS: usize = 3;
/// Past any number that an agent's own effects can reach.
const FIRST_QUESTION: u32 = 1 << 30;

/// What whoever sets the work adds to it.
#[derive(Default)]
pub struct Terms {
    /// Added to its input.
    pub input: Map<String, Value>,
    /// `need-info` ends the work, and the user is not asked.
    pub takes_questions: bool,
    /// In a replay, how it ended before.
    pub recorded: Option<StepOutcome>,
}

/// Does `work` on a fork of `stage`, and leaves in `kept` the file changes that are to stay.
pub fn perform<'a>(
    scope: &'a Scope,
    (work, mut terms): (&'a Work, Terms),
    stream: &'a mut Stream,
    stage: &'a Stage,
    kept: &'a mut Layer,
) -> BoxFuture<'a, Result<StepOutcome, Stop>> {
    Box::pin(async move {
        let tried =
            |event: &Event| if let Event::Tried(it) = event { Some(it.clone()) } else { None };
        let mut earlier = stream.past.iter().filter_map(tried).collect::<Vec<_>>().into_iter();
        let (mut scope, mut failures, mut answers) = (Cow::Borrowed(scope), 0, Vec::new());
        loop {
            let number = 1 + u32::from(failures) + answers.len() as u32;
            let recorded = earlier.next();
            // Nothing can be made to take the same time again.
            let timed_out = recorded
                .as_ref()
                .or(terms.recorded.as_ref())
                .filter(|it| it.cause == Some(Cause::Timeout));
            let outcome = match (&recorded, timed_out) {
                (None, Some(last)) => return Ok(last.clone()),
                (Some(outcome), _) if timed_out.is_some() || !stream.is_replay() => outcome.clone(),
                _ => {
                    let name = (number > 1).then(|| format!("{}~{number}", stream.name));
                    let mut later =
                        name.map(|it| Stream::open(&scope.run.journal, it)).transpose()?;
                    let own = later.as_mut().unwrap_or(stream);
                    try_once(&scope, work, &terms.input, own, stage, kept).await?
                }
            };
            if let Some(recorded) = &recorded {
                confirm(&stream.name, Ok(outcome.clone()), recorded, None)?;
            } else {
                let again = match outcome.cause {
                    Some(Cause::NeedInfo) => {
                        !terms.takes_questions && answers.len() < MOST_QUESTIONS
                    }
                    _ => outcome.error.is_some() && failures < work.retries,
                };
                if !again {
                    return Ok(outcome);
                }
                stream.append(&Event::Tried(outcome.clone()))?;
            }
            *kept = Layer::default();
            if outcome.cause == Some(Cause::NeedInfo) {
                let question = plain(&outcome.output["question"]).into_owned();
                match ask(stream, FIRST_QUESTION + number, &question)? {
                    Ok(answer) => answers.push(json!({ "question": question, "answer": answer })),
                    Err(declined) => return Ok(declined),
                }
                terms.input.insert("answers".into(), answers.clone().into());
            } else {
                failures += 1;
                scope.to_mut().given.insert("reason".into(), outcome.error.into());
            }
        }
    })
}

/// Replays work that has finished, and holds it to its outcome and its changes.
pub async fn perform_again(
    scope: &Scope,
    (work, terms): (&Work, Terms),
    stream: &mut Stream,
    stage: &Stage,
    (outcome, changes): (&StepOutcome, Option<&Layer>),
) -> Result<(), Stop> {
    let (terms, mut kept) = (Terms { recorded: Some(outcome.clone()), ..terms }, Layer::default());
    let again = perform(scope, (work, terms), stream, stage, &mut kept).await;
    confirm(
        &stream.name,
        again,
        outcome,
        changes.filter(|_| outcome.error.is_none()).map(|it| (&kept, it)),
    )
}

/// The user's answer in words, or the failure that their refusal is.
pub fn ask(
    stream: &Stream,
    effect: u32,
    question: &str,
) -> Result<Result<String, StepOutcome>, Stop> {
    Ok(match stream.ask(effect, Question::Question { question: question.into() })? {
        Answer::Text(answer) => Ok(answer.clone()),
        Answer::Reject(why) => {
            Err(StepOutcome::failed(format!("The user declined to answer: {why}")))
        }
        Answer::Approve | Answer::Edit(_) => unreachable!("a question takes only words"),
    })
}

/// A try's time limit. What it used before each wait is in its stream.
pub struct Clock {
    limit: Option<(Seconds, Duration)>,
    started: Instant,
}

impl Clock {
    pub fn start(limit: Option<Seconds>, stream: &Stream) -> Self {
        let used =
            |event: &Event| if let Event::Paused { after_ms } = event { *after_ms } else { 0 };
        let used = Duration::from_millis(stream.past.iter().map(used).sum());
        Self {
            limit: limit
                .filter(|_| !stream.is_replay())
                .map(|it| (it, it.duration().saturating_sub(used))),
            started: Instant::now(),
        }
    }

    pub async fn time(
        &self,
        work: impl Future<Output = Result<StepOutcome, Stop>>,
    ) -> Result<StepOutcome, Stop> {
        let Some((limit, left)) = self.limit else { return work.await };
        tokio::time::timeout(left, work).await.unwrap_or_else(|_| {
            Ok(StepOutcome::failed_by(
                Cause::Timeout,
                format!("It ran past its time limit of {limit} (seconds)."),
            ))
        })
    }

    pub fn pause(&self, stream: &Stream) -> anyhow::Result<()> {
        let after_ms = self.started.elapsed().as_millis() as u64;
        self.limit.map_or(Ok(()), |_| stream.append(&Event::Paused { after_ms }))
    }
}
