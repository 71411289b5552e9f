//! Runs a run's phases and workflow again on its journal, and checks that they do as they did.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::Runs;
use super::advance::pass;
use super::equipment::Equipment;
use super::report::last_stop;
use super::run::Spec;
use crate::amounts::Amounts;
use crate::effects::{Divergence, EarlierResults, Journal, Record, Status, StepOutcome, Stop};
use crate::gates::{Case, Verdict};
use crate::text::excerpt;
use crate::workspace::Layer;

/// What a replay found.
#[derive(Serialize)]
pub struct Replay {
    /// The run.
    pub id: String,
    /// Where it first went otherwise. `None` if it did not.
    pub divergence: Option<String>,
    /// How many events the journal has.
    pub events: usize,
}

/// A call that other gates would have treated more strictly.
#[derive(Serialize)]
pub struct Intercepted {
    /// The context that made it.
    pub stream: String,
    /// The tool.
    pub tool: String,
    /// Its arguments.
    pub arguments: Value,
    /// What they would have said.
    pub verdict: Verdict,
    /// Which of them would.
    pub rule: String,
}

/// A variable holds its last value in a replay, and not the one of its time.
#[derive(Debug, thiserror::Error)]
#[error("it cannot be evaluated again")]
pub struct Shifting;

/// Holds work that was done again to what is recorded of it.
pub fn confirm(
    stream: &str,
    again: Result<StepOutcome, Stop>,
    recorded: &StepOutcome,
    changes: Option<(&Layer, &Layer)>,
) -> Result<(), Stop> {
    let shown = |outcome: &StepOutcome| excerpt(&json!(outcome).to_string(), 500).into_owned();
    let what = match again {
        Err(Stop::Fatal(error)) if error.is::<Shifting>() => return Ok(()),
        Err(Stop::Waiting(_)) => "it waits, and the journal has it finished".into(),
        Err(stop) => return Err(stop),
        Ok(again) if again != *recorded => {
            format!("it ends with {}, and the journal has {}", shown(&again), shown(recorded))
        }
        Ok(_) if changes.is_some_and(|(again, recorded)| again != recorded) => {
            "it changes other files than the journal has".into()
        }
        Ok(_) => return Ok(()),
    };
    Err(Divergence::at(stream, what).into())
}

impl Runs {
    /// No model, tool or network is used, and nothing is written.
    pub async fn replay(&self, name: &str) -> Result<Replay> {
        let id = self.find(name)?.id;
        let equipment = Arc::new(self.offline(&id, |_| Ok(()))?);
        let journal = Arc::new(Journal {
            store: self.store.clone(),
            run: id.clone(),
            lease: None,
            observer: self.observer.clone(),
        });
        let events = self.store.events(&id, None)?.len();
        let divergence = match self.store.broken_link(&id)? {
            Some((seq, stream)) => Some(format!(
                "At `{stream}`: event {seq} was altered, or one before it was removed"
            )),
            None => {
                let (again, recorded) = (
                    pass(&equipment, &journal, &journal.read()?).await,
                    last_stop(&self.store, &id)?,
                );
                let status: Status = self.store.find_run(&id)?.status.parse()?;
                let ended = status == Status::Done
                    || (recorded.status == Status::Failed && !recorded.resumable);
                let is_cut_short = status != Status::Running && status != recorded.status;
                match again {
                    Err(Divergence { is_unrecorded: true, .. }) if !ended && !is_cut_short => None,
                    Err(divergence) => Some(divergence.to_string()),
                    Ok(_) if is_cut_short => {
                        Some(format!("At the end: the run is {status}, and no event says so"))
                    }
                    Ok(again)
                        if ended
                            && (&again.outcome, &again.changes)
                                != (&recorded.outcome, &recorded.changes) =>
                    {
                        Some(format!(
                            "At the end: it gives {}, and the journal has {}",
                            json!(again.outcome),
                            json!(recorded.outcome)
                        ))
                    }
                    Ok(_) => None,
                }
            }
        };
        Ok(Replay { id, divergence, events })
    }

    /// The run's calls that the tools, rules, roles and protected files in `settings` would have
    /// stopped or asked about. The run is taken as it went, whatever those would have led to.
    pub fn try_gates(&self, name: &str, settings: &Path) -> Result<Vec<Intercepted>> {
        let id = self.find(name)?.id;
        let equipment = self.offline(&id, |spec| {
            let new = self.settings(&spec.workspace, Some(settings))?;
            let own = &mut spec.settings;
            (own.tools, own.rules, own.roles, own.principals, own.protect) =
                (new.tools, new.rules, new.roles, new.principals, new.protect);
            Ok(())
        })?;
        let results = EarlierResults::new(true, equipment.spec.results.clone());
        let (mut totals, mut stopped) = (Amounts::default(), Vec::new());
        for Record { stream, event, .. } in self.events(&id)? {
            if let Some((called, before)) =
                event.called().and_then(|it| Some((it, it.decision.as_ref()?)))
            {
                let tool = equipment.tools.get(&called.tool);
                let mut decision = equipment.gates.judge(&Case {
                    agent: &called.agent,
                    tool: &called.tool,
                    kind: called.tool_kind(),
                    tier: tool.map_or(crate::gates::Tier::Read, |it| it.tier()),
                    can_send: &|| tool.is_some_and(|it| it.can_send()),
                    arguments: &called.arguments,
                    totals: &|| totals.to_json(),
                    results: results.are_known().then_some(&|| json!(results.all())),
                });
                if equipment.gates.violated(&called.done.changes).is_some() {
                    decision.tighten(Verdict::Deny, || "protect".into());
                }
                if decision.verdict > before.verdict {
                    let (tool, arguments) = (called.tool.clone(), called.arguments.clone());
                    stopped.push(Intercepted {
                        stream: stream.clone(),
                        tool,
                        arguments,
                        verdict: decision.verdict,
                        rule: decision.rule,
                    });
                }
            }
            event.spent().inspect(|(_, spent)| totals.add(spent, 1.0));
            event.called().inspect(|called| results.note(called));
        }
        Ok(stopped)
    }

    pub(super) fn offline(
        &self,
        run: &str,
        change: impl FnOnce(&mut Spec) -> Result<()>,
    ) -> Result<Equipment> {
        let mut spec = Spec { offline: true, ..Spec::read(&self.store, run)? };
        spec.settings.memory.embeddings = None;
        change(&mut spec)?;
        let workflow = serde_json::from_slice(&self.store.blobs.read(&spec.workflow)?)?;
        Equipment::new(spec, workflow, self)
    }
}
