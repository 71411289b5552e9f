//! Who spent what in one run, and how much of it went on failed attempts.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::amounts::Measure;
use crate::effects::{Called, Charge, Event, Record, SUBMIT, Status};
use crate::gates::ToolKind;
use crate::model::Usage;
use crate::store::{Cost, CostLine};
use crate::text::json_size;

/// A request is charged to the skill whose result it read, or else to its phase.
pub fn ledger(past: &[Record]) -> Vec<CostLine> {
    let (own, wasted) = (Record::own(past), Wasted::new(past));
    let branches: HashSet<_> = past
        .iter()
        .filter_map(|it| match &it.event {
            Event::Forked { branch } => Some(format!("{}/{branch}", it.stream)),
            _ => None,
        })
        .collect();
    let zone = jiff::tz::TimeZone::system();
    let mut lines = BTreeMap::<[String; 6], (Cost, i64)>::new();
    let mut contexts = HashMap::<&str, (Option<&Charge>, Option<&Called>)>::new();
    for record in own {
        let (last_charge, largest) = contexts.entry(&record.stream).or_default();
        let is_wasted = wasted.covers(record);
        let mut line =
            |charge: Option<&Charge>, agent: &str, skill: &str, more: Cost, worked: bool| {
                let day = record.at.to_zoned_datetime(zone.clone()).strftime("%F").to_string();
                let [phase, model] = charge.map_or(["", ""], |it| [&it.phase, &it.model]);
                let key = [task(&record.stream, &branches), &day, phase, agent, model, skill]
                    .map(String::from);
                let (cost, calls_that_worked) = lines.entry(key).or_default();
                add(cost, &more, is_wasted);
                *calls_that_worked += i64::from(worked);
            };
        if let Event::Called(it) = &record.event
            && it.tool != SUBMIT
        {
            line(
                *last_charge,
                &it.agent,
                skill_of(it),
                Cost { calls: 1, usd: it.usd, ..Cost::default() },
                it.done.outcome.ok,
            );
            *largest = largest
                .iter()
                .copied()
                .chain([&**it])
                .max_by_key(|it| json_size(&it.done.outcome.value));
        } else if let Some((charge, Usage { input, output, cache_read, cache_write })) =
            record.event.charge()
        {
            let is_reply = matches!(record.event, Event::Replied(_));
            let more = Cost {
                requests: is_reply.into(),
                input: input as i64,
                output: output as i64,
                cache_read: cache_read as i64,
                cache_write: cache_write as i64,
                usd: charge.spent.count(Measure::Usd),
                estimated_usd: if charge.estimated {
                    charge.spent.count(Measure::Usd)
                } else {
                    0.0
                },
                saved_usd: charge.saved_usd,
                successes: (last_charge.replace(charge).is_none() && !is_wasted).into(),
                ..Cost::default()
            };
            line(Some(charge), &charge.agent, largest.map_or(&charge.phase, skill_of), more, false);
            largest.take_if(|_| is_reply);
        }
    }
    lines.into_iter().collect()
}

fn add(cost: &mut Cost, more: &Cost, is_wasted: bool) {
    cost.requests += more.requests;
    cost.calls += more.calls;
    cost.input += more.input;
    cost.output += more.output;
    cost.cache_read += more.cache_read;
    cost.cache_write += more.cache_write;
    cost.usd += more.usd;
    cost.estimated_usd += more.estimated_usd;
    cost.saved_usd += more.saved_usd;
    cost.successes += more.successes;
    if is_wasted {
        cost.failed_tokens += more.input + more.output;
        cost.failed_usd += more.usd;
    }
}

fn skill_of(called: &Called) -> &str {
    let name = called.tool.as_str();
    match called.tool_kind() {
        _ if called.decision.is_none() => "(invalid calls)",
        ToolKind::Guide => called.arguments["name"].as_str().unwrap_or("skill"),
        ToolKind::Question | ToolKind::Result => "(the host)",
        // A skill's name may hold `_`, and a function's cannot.
        ToolKind::Skill => name.rsplit_once('_').map_or(name, |(skill, _)| skill),
        _ => name.split_once('_').map_or(name, |(owner, _)| owner),
    }
}

/// `stream`, and the streams that it is inside, outermost first.
fn lineage(stream: &str) -> impl Iterator<Item = &str> {
    stream.match_indices('/').map(|(at, _)| &stream[..at]).chain([stream])
}

/// The outermost branch that a stream is in, or else its own step.
fn task<'s>(stream: &'s str, branches: &HashSet<String>) -> &'s str {
    let bare = |path: &'s str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        &path[..path.len() - name.len() + name.find(['#', '~']).unwrap_or(name.len())]
    };
    let path = lineage(stream).map(bare).find(|it| branches.contains(*it)).unwrap_or(bare(stream));
    path.rsplit('/').next().unwrap_or(path)
}

/// For each stream that came to nothing, the last event that this holds for. "" is the whole run.
struct Wasted(HashMap<String, i64>);

impl Wasted {
    fn new(past: &[Record]) -> Self {
        let mut wasted = HashMap::new();
        let (mut parallel, mut latest_try) = (HashSet::new(), HashMap::new());
        for Record { stream, seq, event, .. } in past {
            // What a parallel step's other branches did is kept.
            let failed = |stream: &str| {
                let latest: &str = latest_try.get(stream).copied().unwrap_or(stream);
                (!parallel.contains(latest)).then(|| latest.to_owned())
            };
            let ended = match event {
                Event::Started { kind, .. } => {
                    parallel.extend((kind == "parallel").then_some(stream.as_str()));
                    let first = stream.rsplit_once('~').filter(|it| !it.1.contains('/'));
                    latest_try.extend(first.map(|(first, _)| (first, stream.as_str())));
                    None
                }
                Event::Finished { then, .. } if then.discard => {
                    Some(stream.rsplit_once('/').unwrap_or_default().0.into())
                }
                Event::Finished { outcome, .. } if outcome.error.is_some() => failed(stream),
                Event::Joined { branch, outcome, .. } if outcome.error.is_some() => {
                    failed(&format!("{stream}/{branch}"))
                }
                Event::Collided { branch, .. } => Some(format!("{stream}/{branch}")),
                Event::Tried(_) => {
                    Some(latest_try.get(&**stream).copied().unwrap_or(stream).into())
                }
                Event::Restarted => Some(stream.clone()),
                Event::Called(it) if !it.done.outcome.ok && it.tool_kind() == ToolKind::Agent => it
                    .tool
                    .strip_prefix("agent_")
                    .map(|agent| format!("{stream}/{agent}#{}", it.effect)),
                _ => None,
            };
            wasted.extend(ended.map(|stream| (stream, *seq)));
        }
        if let Some(Record { seq, event: Event::Stopped(stopped), .. }) =
            past.iter().rfind(|it| matches!(it.event, Event::Stopped(_) | Event::Resumed))
            && stopped.status == Status::Failed
        {
            wasted.insert(String::new(), *seq);
        }
        Self(wasted)
    }

    fn covers(&self, record: &Record) -> bool {
        lineage(&record.stream)
            .chain([""])
            .any(|it| self.0.get(it).is_some_and(|last| record.seq <= *last))
    }
}
