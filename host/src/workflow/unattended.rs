//! The answers that a run gets when no person gives one.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::effects::{Answer, Event, Pending, Question, Record};
use crate::sandbox::Seconds;
use crate::settings::OnAsk;

/// The reasons of the rejections that are no person's.
pub const NOBODY: &str = "nobody is there to ask";
pub const EXPIRED: &str = "the time for approving this ran out";

const DEFAULT_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

impl OnAsk {
    /// Rejecting a plan would only buy another that nobody can approve.
    pub(super) fn answer(self, question: &Question) -> Option<Answer> {
        let can_go_on = matches!(
            question,
            Question::Call { .. } | Question::Unknown { .. } | Question::Question { .. }
        );
        (self == Self::Deny && can_go_on).then(|| Answer::Reject(NOBODY.into()))
    }
}

/// The requests for approval that have gone unanswered for longer than `life`, and the approvals
/// of calls that have gone unused for as long.
pub fn expired(past: &[Record], life: Option<Seconds>) -> Vec<Pending> {
    let mut open = BTreeMap::new();
    for Record { stream, at, event, .. } in past {
        match event {
            Event::Asked {
                effect,
                question: question @ (Question::Call { .. } | Question::Approval { .. }),
            }
            | Event::Answered {
                effect,
                question: question @ Question::Call { .. },
                answer: Answer::Approve,
                ..
            } => {
                open.insert((stream, *effect), (question, at));
            }
            Event::Restarted | Event::Finished { .. } => open.retain(|(of, _), _| *of != stream),
            _ => _ = event.effect().and_then(|effect| open.remove(&(stream, effect))),
        }
    }
    let life = life.map_or(DEFAULT_LIFE, Seconds::duration);
    let is_old = |at: jiff::Timestamp| {
        SystemTime::try_from(at).is_ok_and(|at| at.elapsed().is_ok_and(|age| age > life))
    };
    let old = open.into_iter().filter(|(_, (_, at))| is_old(**at));
    old.map(|((stream, effect), (question, _))| Pending::new(stream, effect, question.clone()))
        .collect()
}
