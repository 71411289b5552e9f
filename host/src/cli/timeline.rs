//! Journal events as single lines, for progress and for `show`.

use tackroom::{Answer, Entry, Event, Move, Next, Part, Record, StepOutcome, plain};

use super::terminal::{line, quoted};

const BRIEF: usize = 120;

/// `None` for events that would tell a reader nothing new.
pub fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::Started { kind, .. } if kind == "agent" => "started".into(),
        Event::Restarted => "strayed from its journal, so it starts afresh".into(),
        Event::Compacted { .. } => "starts a new conversation from a summary".into(),
        Event::Replied(replied) => {
            let name = |part: &Part| {
                if let Part::Call { name, .. } = part { Some(line(name, 64)) } else { None }
            };
            let calls: Vec<_> = replied.turn.parts.iter().filter_map(name).collect();
            let said =
                if calls.is_empty() { "no call".into() } else { line(&calls.join(", "), BRIEF) };
            let usage = replied.turn.usage;
            format!("model chose {said} ({} tokens in, {} out)", usage.input, usage.output)
        }
        Event::Retried { reason, wait_ms } => {
            format!(
                "trying the model again in {:.1} s: {}",
                *wait_ms as f64 / 1000.0,
                line(reason, BRIEF)
            )
        }
        Event::Called(called) => {
            let call = format!(
                "{} {}",
                line(&called.tool, 64),
                line(&called.arguments.to_string(), BRIEF)
            );
            let failure = (!called.done.outcome.ok)
                .then(|| format!(" failed: {}", line(&plain(&called.done.outcome.value), BRIEF)));
            let notes: String = called
                .done
                .outcome
                .notes
                .iter()
                .chain(called.decision.iter().flat_map(|it| &it.warnings))
                .map(|note| format!(" [{}]", line(note, 400)))
                .collect();
            format!("{call}{}{notes}", failure.unwrap_or_default())
        }
        Event::Posted { entry: Entry { value, .. }, .. }
            if value["kind"].is_string() && value["task"].is_string() =>
        {
            let [kind, from, to, body] =
                ["kind", "from", "to", "body"].map(|key| line(&plain(&value[key]), BRIEF));
            format!("message {}, {kind} from {from} to {to}: {body}", value["id"])
        }
        Event::Tried(StepOutcome { cause: Some(tackroom::Cause::NeedInfo), .. }) => return None,
        Event::Tried(StepOutcome { error: Some(error), .. }) => {
            format!("tries again, after: {}", line(error, BRIEF))
        }
        Event::Flagged { reason } => format!("marked for review: {}", line(reason, BRIEF)),
        Event::Asked { .. } => "waits for you".into(),
        Event::Answered { answer, .. } => match answer {
            Answer::Approve => "approved".into(),
            Answer::Edit(_) => "edited and approved".into(),
            Answer::Reject(reason) => format!("rejected: {}", line(reason, BRIEF)),
            Answer::Text(text) => format!("answered: {}", line(text, BRIEF)),
        },
        Event::Collided { branch, path } => {
            format!(
                "{} runs again, as another branch changed {}",
                line(branch, BRIEF),
                line(&path.to_string_lossy(), 400)
            )
        }
        Event::Joined { branch, outcome: StepOutcome { error, .. }, .. } => {
            format!("{} {}", line(branch, BRIEF), if error.is_some() { "failed" } else { "passed" })
        }
        Event::Finished { then: Move { to, reason, .. }, .. } => {
            let to = match to {
                Next::Step(step) => step,
                Next::Done(_) => "done",
                Next::Failed => "failed",
            };
            format!(
                "→ {to}{}",
                reason.as_ref().map(|it| format!(": {}", line(it, BRIEF))).unwrap_or_default()
            )
        }
        Event::Applying { changes, undo } => {
            format!(
                "{} {} path(s)",
                if *undo { "undoing" } else { "applying" },
                changes.summary().count()
            )
        }
        _ => return None,
    })
}

/// The whole journal, with a heading wherever the context changes.
pub fn timeline(records: &[Record]) -> String {
    let (mut text, mut current) = (String::new(), "");
    for Record { stream, at, event, .. } in records {
        let Some(described) = describe(event) else { continue };
        if std::mem::replace(&mut current, stream) != stream {
            text += &format!("{}\n", console::style(line(stream, 200)).bold());
        }
        let time = at.to_zoned_datetime(jiff::tz::TimeZone::system());
        text += &format!("  {} {described}\n", time.strftime("%T"));
        if let Event::Finished { then: Move { reason: Some(reason), .. }, .. } = event
            && reason.len() > BRIEF
        {
            text += &format!("{}\n", quoted(reason));
        }
    }
    text
}
