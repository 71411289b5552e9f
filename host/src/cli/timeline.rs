//! Journal events as single lines, for progress and for `show`.

use indexmap::IndexMap;
use tackroom::{Answer, Entry, Event, Measure, Move, Next, Part, Record, StepOutcome, plain};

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
            match replied.charge.spent.get(Measure::Seconds) {
                Some(seconds) => format!(
                    "model chose {said} ({} tokens in, {} out, {:.2} s)",
                    usage.input,
                    usage.output,
                    f64::from(seconds)
                ),
                None => format!("model chose {said} (from the cache)"),
            }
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
            let gate = called.decision.as_ref().filter(|it| !it.rule.starts_with("tier "));
            let gate = gate.map_or_default(|it| {
                format!(", {:?} by {}", it.verdict, line(&it.rule, BRIEF)).to_lowercase()
            });
            format!(
                "{call} ({:.1} ms{gate}){}{notes}",
                called.micros as f64 / 1e3,
                failure.unwrap_or_default()
            )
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
        Event::Aborted { usage, .. } => {
            format!("a reply broke off ({} tokens in, {} out)", usage.input, usage.output)
        }
        Event::Copied { from } => format!("all before this is copied from run {from}"),
        Event::Labelled { good, note } => format!(
            "labelled {} {}",
            if *good { "good" } else { "bad" },
            line(note.as_deref().unwrap_or_default(), BRIEF)
        ),
        Event::Reduced { .. } => "reduced to its summary and costs".into(),
        Event::Asked { .. } => "waits for you".into(),
        Event::Answered { answer, by, .. } => {
            by.iter().map(|it| line(it, 64) + " ").collect::<String>()
                + &match answer {
                    Answer::Approve => "approved".into(),
                    Answer::Edit(_) => "edited and approved".into(),
                    Answer::Reject(reason) => format!("rejected: {}", line(reason, BRIEF)),
                    Answer::Text(text) => format!("answered: {}", line(text, BRIEF)),
                }
        }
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
                reason.as_ref().map_or_default(|it| format!(": {}", line(it, BRIEF)))
            )
        }
        Event::Applying(tackroom::Applying { changes, undo, .. }) => {
            format!(
                "{} {} path(s)",
                if *undo { "undoing" } else { "applying" },
                changes.summary().count()
            )
        }
        _ => return None,
    })
}

/// The whole journal, context by context, in the order that they began.
pub fn timeline(records: &[Record]) -> String {
    let (mut contexts, mut requests) = (IndexMap::<&str, Vec<_>>::new(), 1..);
    for record in records {
        contexts
            .entry(&record.stream)
            .or_default()
            .push((record, record.event.replied().and_then(|_| requests.next())));
    }
    let (mut text, zone) = (String::new(), jiff::tz::TimeZone::system());
    for (stream, records) in contexts {
        let mut lines = String::new();
        for (Record { at, event, .. }, number) in &records {
            let Some(described) = describe(event) else { continue };
            let number = number.map_or_default(|it| format!("request {it}: "));
            lines += &format!(
                "  {} {number}{described}\n",
                at.to_zoned_datetime(zone.clone()).strftime("%T")
            );
            if let Event::Finished { then: Move { reason: Some(reason), .. }, .. } = event
                && reason.len() > BRIEF
            {
                lines += &format!("{}\n", quoted(reason));
            }
        }
        if !lines.is_empty() {
            let charges: Vec<_> = records.iter().filter_map(|(it, _)| it.event.charge()).collect();
            let tokens: u64 = charges.iter().map(|(_, it)| it.input + it.output).sum();
            let agent = charges.first().map_or_default(|(it, _)| {
                format!("{} on {}, {tokens} tokens, ", it.agent, it.model)
            });
            let seconds = (records[records.len() - 1].0.at.as_millisecond()
                - records[0].0.at.as_millisecond()) as f64
                / 1e3;
            text += &format!(
                "{}  {}\n{lines}",
                console::style(line(stream, 200)).bold(),
                line(&format!("{agent}{seconds:.2} s"), 300)
            );
        }
    }
    text
}
