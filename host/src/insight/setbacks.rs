//! What went wrong in a run, as far as its journal shows without a model.

use crate::effects::{Answer, Cause, Event, Move, Question, Record, StepOutcome};
use crate::gates::Verdict;
use crate::memory::Mode;
use crate::text::plain;

/// Each with its evidence, in order.
pub fn setbacks(past: &[Record]) -> Vec<(Mode, String)> {
    let mut found: Vec<(Mode, String)> = Vec::new();
    for (index, record) in past.iter().enumerate() {
        // An inner failure is reported again by each step around it.
        let is_new =
            |(_, why): &(Mode, String)| found.iter().all(|(_, known)| !why.contains(known));
        found.extend(setback(record, &past[..index]).filter(is_new));
    }
    found
}

fn setback(Record { stream, event, .. }: &Record, before: &[Record]) -> Option<(Mode, String)> {
    let was =
        |is: fn(&Event) -> bool| before.iter().any(|it| it.stream == *stream && is(&it.event));
    Some(match event {
        Event::Restarted => {
            (Mode::ConversationReset, format!("`{stream}` strayed from its journal."))
        }
        Event::Answered { question, answer: Answer::Reject(why), .. } => match question {
            Question::Approval { step, .. } => {
                (Mode::GoalDrift, format!("The user rejected the {step}: {why}"))
            }
            Question::Call { tool, .. } => {
                (Mode::ActionAtOddsWithReasoning, format!("The user declined {tool}: {why}"))
            }
            _ => return None,
        },
        Event::Called(it) if it.decision.as_ref().is_some_and(|it| it.verdict == Verdict::Deny) => {
            (Mode::RoleIgnored, format!("{}: {}", it.tool, plain(&it.done.outcome.value)))
        }
        Event::Called(it) if stream == "check" && !it.done.outcome.ok => (
            Mode::VerificationWrong,
            format!(
                "The workflow was done, and the user's check failed: {}",
                plain(&it.done.outcome.value)
            ),
        ),
        Event::Tried(StepOutcome { error: Some(why), cause: Some(cause), .. })
        | Event::Joined {
            outcome: StepOutcome { error: Some(why), cause: Some(cause), .. }, ..
        }
        | Event::Finished {
            outcome: StepOutcome { error: Some(why), cause: Some(cause), .. },
            ..
        } => {
            let mode = match cause {
                Cause::NeedInfo => return None,
                _ if was(|it| matches!(it, Event::Compacted { .. })) => Mode::HistoryLost,
                Cause::Overflow => Mode::HistoryLost,
                Cause::Looping => Mode::StepsRepeated,
                Cause::Timeout | Cause::OutOfTurns => Mode::CompletionNotRecognised,
                Cause::Invalid => Mode::TaskSpecificationIgnored,
                Cause::Unmet => Mode::StoppedEarly,
            };
            (mode, why.clone())
        }
        // Work was thrown away: it gave up, or claimed more than its check or review found.
        Event::Finished { outcome, then: Move { reason: Some(why), discard, .. }, .. } => {
            match &outcome.output {
                output if output["status"] == "fail" => {
                    (Mode::TaskSpecificationIgnored, why.clone())
                }
                output
                    if output["passed"] == false || (*discard && output["approved"].is_null()) =>
                {
                    (Mode::StoppedEarly, why.clone())
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}
