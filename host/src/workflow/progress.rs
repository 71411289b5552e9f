//! The work that a run has finished, read from its journal when its process could not say.

use anyhow::Result;
use serde_json::Map;

use super::report::last_stop;
use super::run::Spec;
use crate::effects::{Event, Record, Status, Stopped};
use crate::store::Store;
use crate::workspace::Layer;

/// As the run last stopped, or if it has gone on since, as it would stop if it were cancelled now.
pub fn current_state(store: &Store, run: &str) -> Result<Stopped> {
    if store.find_run(run)?.status.parse::<Status>()? != Status::Running {
        return last_stop(store, run);
    }
    Ok(so_far(&Spec::read(store, run)?, &Record::read_all(store.events(run, None)?)?))
}

pub fn so_far(spec: &Spec, past: &[Record]) -> Stopped {
    let finished =
        past.iter().filter(|it| !it.stream.contains('/')).filter_map(|it| match &it.event {
            Event::Finished { outcome, .. } => {
                Some((super::step_of(&it.stream).into(), outcome.output.clone()))
            }
            _ => None,
        });
    let facts = past.iter().filter_map(|it| it.event.called()?.done.fact.clone());
    Stopped {
        changes: spec.with_inherited(&kept_below("", past)),
        facts: spec.with_inherited_facts(facts),
        outputs: Map::from_iter(finished),
        ..Stopped::default()
    }
}

/// What the workflow whose streams start with `prefix` has kept, as the engine would find it.
fn kept_below(prefix: &str, past: &[Record]) -> Layer {
    let (mut kept, mut merged, mut unfinished) = (Layer::default(), Layer::default(), None);
    for Record { stream, event, .. } in past {
        match event {
            _ if stream.strip_prefix(prefix).is_none_or(|step| step.contains('/')) => {}
            Event::Started { kind, .. } => {
                (merged, unfinished) = (Layer::default(), (kind == "workflow").then_some(stream))
            }
            Event::Joined { changes, .. } => merged.absorb(changes),
            Event::Tried(_) => (merged, unfinished) = Default::default(),
            Event::Finished { changes, then, .. } => {
                (merged, unfinished) = Default::default();
                if then.discard { kept = Layer::default() } else { kept.absorb(changes) }
            }
            _ => {}
        }
    }
    kept.absorb(&unfinished.map_or(merged, |stream| kept_below(&format!("{stream}/"), past)));
    kept
}
