//! What a run did, as assertions and metrics see it.

use std::collections::HashSet;
use std::ops::AddAssign;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::effects::{
    Cause, Event, Question, Record, SUBMIT, Status, StepOutcome, working_seconds,
};
use crate::gates::{ToolKind, Verdict};
use crate::insight::setbacks::setbacks;
use crate::model::Part;
use crate::workflow::{Report, Runs, last_stop, step_of};

pub const VARIABLES: [&str; 14] = [
    "status", "output", "error", "review", "steps", "calls", "asked", "proposed", "changed",
    "files", "tokens", "usd", "seconds", "data",
];

pub fn variables(runs: &Runs, report: &Report, past: &[Record], data: &Value) -> Result<Value> {
    let events = || past.iter().map(|it| &it.event);
    let calls = events().filter_map(Event::called).filter(|it| it.tool != SUBMIT).map(|it| {
        let verdict = it.decision.as_ref().map(|it| it.verdict);
        json!({ "tool": it.tool, "agent": it.agent, "arguments": it.arguments, "verdict": verdict, "ok": it.done.outcome.ok, "output": it.done.outcome.value })
    });
    let asked = events().filter_map(|it| {
        if let Event::Asked { question, .. } = it { Some(question) } else { None }
    });
    let proposed = asked.clone().filter_map(|it| {
        if let Question::Approval { artifact, .. } = it { Some(artifact) } else { None }
    });
    let changes = last_stop(&runs.store, &report.run.id)?.changes;
    let files = report.changes.iter().filter_map(|it| {
        let content = changes.content(&report.run.workspace.join(&it.path), &runs.store.blobs)?;
        Some((it.path.to_string_lossy(), String::from_utf8_lossy_owned(content)))
    });
    let steps = past
        .iter()
        .filter(|it| matches!(it.event, Event::Started { .. }))
        .map(|it| step_of(&it.stream));
    Ok(json!({
        "status": report.run.status, "output": report.output, "error": report.error, "review": report.review,
        "steps": steps.collect::<Vec<_>>(),
        "calls": calls.collect::<Vec<_>>(),
        "proposed": proposed.collect::<Vec<_>>(),
        "asked": asked.collect::<Vec<_>>(),
        "changed": report.changes.iter().map(|it| format!("{} {}", it.change, it.path.display())).collect::<Vec<_>>(),
        "files": files.collect::<Value>(),
        "tokens": report.usage.input + report.usage.output,
        "usd": report.usd.map_or(0.0, f64::from),
        "seconds": working_seconds(past),
        "data": data,
    }))
}

macro_rules! tally {
    ($($field:ident),*) => {
        /// Counts over some runs, from which the metrics follow.
        #[derive(Clone, Copy, Default, Serialize, Deserialize)]
        pub struct Tally { $(pub $field: f64),* }

        impl AddAssign for Tally {
            fn add_assign(&mut self, more: Self) { $(self.$field += more.$field;)* }
        }
    };
}

tally!(
    runs,
    done,
    calls,
    useful_calls,
    troubled,
    recovered,
    tokens,
    usd,
    seconds,
    revisions,
    plans_again,
    gate_hits,
    coordinating_tokens,
    overflows,
    loops,
    parse_failures
);

impl Tally {
    pub fn of(report: &Report, past: &[Record]) -> Self {
        let (done, troubled) = (report.run.status == Status::Done, !setbacks(past).is_empty());
        let mut tally = Self {
            runs: 1.0,
            done: done.into(),
            troubled: troubled.into(),
            recovered: (troubled && done).into(),
            tokens: (report.usage.input + report.usage.output) as f64,
            usd: report.usd.map_or(0.0, f64::from),
            seconds: working_seconds(past),
            ..Self::default()
        };
        let mut seen = HashSet::new();
        let calls = past.iter().filter_map(|it| it.event.called());
        let with_others =
            calls.filter(|it| matches!(it.tool_kind(), ToolKind::Agent | ToolKind::Team));
        let team_tools = with_others.map(|it| &it.tool).collect();
        past.iter().for_each(|record| tally.count(record, &team_tools, &mut seen));
        tally
    }

    fn count(
        &mut self,
        Record { stream, event, .. }: &Record,
        team_tools: &HashSet<&String>,
        seen: &mut HashSet<String>,
    ) {
        match event {
            Event::Called(it) => {
                self.parse_failures += f64::from(it.decision.is_none());
                self.gate_hits +=
                    f64::from(it.decision.as_ref().is_some_and(|it| it.verdict != Verdict::Allow));
                if it.tool != SUBMIT {
                    let is_new = seen.insert(
                        json!([stream, it.tool, it.arguments, it.done.outcome]).to_string(),
                    );
                    self.calls += 1.0;
                    self.useful_calls += f64::from(is_new && it.done.outcome.ok);
                }
            }
            Event::Replied(it) => {
                let coordinates = |part: &Part| match part {
                    Part::Call { name, arguments, .. } if name == SUBMIT => {
                        arguments["tasks"].is_array()
                    }
                    Part::Call { name, .. } => team_tools.contains(name),
                    _ => false,
                };
                if it.summarises || it.turn.parts.iter().any(coordinates) {
                    self.coordinating_tokens += (it.turn.usage.input + it.turn.usage.output) as f64;
                }
            }
            Event::Compacted { overflowed: true, .. } => self.overflows += 1.0,
            Event::Tried(outcome)
            | Event::Joined { outcome, .. }
            | Event::Finished { outcome, .. } => {
                let StepOutcome { cause, output, .. } = outcome;
                self.loops += f64::from(*cause == Some(Cause::Looping));
                self.overflows += f64::from(*cause == Some(Cause::Overflow));
                let is_again = matches!(event, Event::Finished { .. })
                    && !stream.ends_with("#1")
                    && seen.contains(stream);
                self.plans_again += f64::from(is_again && output["tasks"].is_array());
                self.revisions += f64::from(
                    matches!(event, Event::Tried(_)) || (is_again && !output["tasks"].is_array()),
                );
            }
            Event::Started { kind, .. } if kind == "agent" => _ = seen.insert(stream.clone()),
            _ => {}
        }
    }

    /// A share of nothing is null.
    pub fn metrics(&self) -> Value {
        let share =
            |part: f64, whole: f64| (whole > 0.0).then(|| (part / whole * 1e6).round() / 1e6);
        json!({
            "completion_rate": share(self.done, self.runs),
            "useful_call_share": share(self.useful_calls, self.calls),
            "recovery_rate": share(self.recovered, self.troubled),
            "mean_tokens": share(self.tokens, self.runs),
            "mean_usd": share(self.usd, self.runs),
            "mean_seconds": share(self.seconds, self.runs),
            "revision_rounds": self.revisions as u64,
            "replans": self.plans_again as u64,
            "gate_hits": self.gate_hits as u64,
            "coordination_overhead": share(self.coordinating_tokens, self.tokens),
            "overflows": self.overflows as u64,
            "loops": self.loops as u64,
            "parse_failures": self.parse_failures as u64,
        })
    }
}
