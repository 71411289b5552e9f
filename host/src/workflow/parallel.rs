//! Runs branches side by side, each on its own fork of the files.
//!
//! When each branch forked and merged is journaled, and the same fold serves a live run and a
//! resumed one.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value, json};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::action::{ParallelStep, Work};
use super::graph;
use super::scope::Scope;
use super::steps::Given;
use super::tries::{Terms, perform, perform_again};
use crate::effects::{Event, StepOutcome, Stop, Stream};
use crate::workspace::{Layer, Stage};

struct Branch {
    id: String,
    item: Value,
    work: Arc<Work>,
    needs: Vec<usize>,
    /// How often it has collided.
    reruns: u32,
    state: State,
}

enum State {
    Idle,
    /// With the files as it found them.
    Forked(Stage),
    Ended(StepOutcome),
}

struct Branches<'a> {
    branches: Vec<Branch>,
    places: HashMap<String, usize>,
    scope: &'a Scope,
    step: &'a ParallelStep,
    input: Value,
    stage: &'a mut Stage,
    halted: bool,
}

type Running = JoinSet<(usize, Result<StepOutcome, Stop>, Layer)>;

pub async fn run_parallel(
    scope: &Scope,
    step: &ParallelStep,
    given: Given,
    stream: &Stream,
    stage: &mut Stage,
) -> Result<StepOutcome, Stop> {
    let branches = match branches(step, given.control("each")) {
        Ok(branches) => branches,
        Err(why) => {
            return Ok(StepOutcome::failed(format!(
                "The items of `{}` cannot run: {why}",
                stream.name
            )));
        }
    };
    let places =
        branches.iter().enumerate().map(|(place, branch)| (branch.id.clone(), place)).collect();
    let mut all =
        Branches { branches, places, scope, step, input: given.input.into(), stage, halted: false };
    for event in &stream.past {
        if let (Event::Joined { branch, outcome, changes }, true) = (event, stream.is_replay()) {
            let (scope, work, name, stage) = all.job(all.places[branch], stream);
            let mut own = Stream::open(&scope.run.journal, name)?;
            perform_again(
                &scope,
                (&work, Terms::default()),
                &mut own,
                &stage,
                (outcome, Some(changes)),
            )
            .await?;
        }
        all.fold(event)?;
    }

    let mut running = Running::new();
    let result = all.drive(stream, &mut running).await;
    running.shutdown().await;
    result.map(|()| all.outcome())
}

fn branches(step: &ParallelStep, each: &Value) -> Result<Vec<Branch>, String> {
    let (nodes, jobs): (_, Vec<_>) = match &step.body {
        Some(body) => {
            let items = each.as_array().ok_or("`each` did not give a list")?;
            (graph::nodes(items), items.iter().map(|item| (item.clone(), body.clone())).collect())
        }
        None => (step.branches.iter())
            .map(|(id, it)| ((id.clone(), it.depends_on.clone()), (Value::Null, it.work.clone())))
            .unzip(),
    };
    let needs = graph::dependencies(&nodes)?;
    let branch = |(((id, _), needs), (item, work))| Branch {
        id,
        item,
        work,
        needs,
        reruns: 0,
        state: State::Idle,
    };
    Ok(nodes.into_iter().zip(needs).zip(jobs).map(branch).collect())
}

impl Branches<'_> {
    fn fold(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Forked { branch } => {
                self.branches[self.places[branch]].state = State::Forked(self.stage.fork())
            }
            Event::Collided { branch, .. } => {
                let branch = &mut self.branches[self.places[branch]];
                (branch.state, branch.reruns) = (State::Idle, branch.reruns + 1);
            }
            Event::Joined { branch, outcome, changes } => {
                // Its fork goes first, or taking in the changes would copy the layer.
                self.branches[self.places[branch]].state = State::Ended(outcome.clone());
                self.stage.absorb(changes);
                if let (Some(condition), None) = (&self.step.stop_when, &outcome.error) {
                    self.halted |= condition
                        .holds(|name| Ok((name == "output").then(|| outcome.output.clone())))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn record(&mut self, stream: &Stream, event: Event) -> Result<()> {
        stream.append(&event)?;
        self.fold(&event)
    }

    async fn drive(&mut self, stream: &Stream, running: &mut Running) -> Result<(), Stop> {
        let mut unfinished: Vec<_> = (0..self.branches.len())
            .filter(|&it| matches!(self.branches[it].state, State::Forked(_)))
            .collect();
        let mut waiting = Vec::new();
        loop {
            while running.len() < self.step.at_once.get() {
                let Some(place) = unfinished.pop().or_else(|| self.next_ready(running.is_empty()))
                else {
                    break;
                };
                if matches!(self.branches[place].state, State::Idle) {
                    self.record(stream, Event::Forked { branch: self.branches[place].id.clone() })?;
                }
                self.spawn(place, stream, running);
            }
            let Some(ended) = running.join_next().await else { break };
            match ended? {
                (place, Ok(outcome), changes) => self.join(place, outcome, changes, stream)?,
                (_, Err(Stop::Waiting(pending)), _) => waiting.extend(pending),
                (_, Err(stop), _) => return Err(stop),
            }
        }
        waiting.sort_by(|a, b| (&a.stream, a.effect).cmp(&(&b.stream, b.effect)));
        if waiting.is_empty() { Ok(()) } else { Err(Stop::Waiting(waiting)) }
    }

    /// A branch that has collided waits until it is alone, so that it cannot lose for ever.
    fn next_ready(&self, alone: bool) -> Option<usize> {
        let ready = |branch: &Branch| {
            matches!(branch.state, State::Idle)
                && (alone || branch.reruns == 0)
                && branch.needs.iter().all(|&need| self.branches[need].output().is_some())
        };
        self.branches.iter().position(ready).filter(|_| !self.halted)
    }

    /// A forked branch's scope, work, stream and files.
    fn job(&self, place: usize, parent: &Stream) -> (Scope, Arc<Work>, String, Stage) {
        let Branch { id, item, work, needs, reruns, state: State::Forked(stage) } =
            &self.branches[place]
        else {
            unreachable!("only a forked branch is spawned")
        };
        let needs: Value = needs
            .iter()
            .map(|&it| (self.branches[it].id.clone(), self.branches[it].output().cloned()))
            .collect();
        let given = [
            ("input", self.input.clone()),
            ("item", item.clone()),
            ("needs", needs),
            ("reason", Value::Null),
        ];
        let scope =
            self.scope.branch(Map::from_iter(given.map(|(name, value)| (name.into(), value))));
        let rerun = if *reruns > 0 { format!("#{}", reruns + 1) } else { String::new() };
        (scope, work.clone(), format!("{}/{id}{rerun}", parent.name), stage.clone())
    }

    fn spawn(&self, place: usize, parent: &Stream, running: &mut Running) {
        let (scope, work, name, stage) = self.job(place, parent);
        let branch = async move {
            let mut changes = Layer::default();
            let result = match Stream::open(&scope.run.journal, name) {
                Ok(mut stream) => {
                    perform(&scope, (&work, Terms::default()), &mut stream, &stage, &mut changes)
                        .await
                }
                Err(error) => Err(error.into()),
            };
            (place, result, changes)
        };
        running.spawn(branch.in_current_span());
    }

    fn join(
        &mut self,
        place: usize,
        outcome: StepOutcome,
        changes: Layer,
        stream: &Stream,
    ) -> Result<()> {
        let Branch { id, state: State::Forked(start), .. } = &self.branches[place] else {
            unreachable!("only a forked branch is spawned")
        };
        let (branch, changes) =
            (id.clone(), if outcome.error.is_none() { changes } else { Layer::default() });
        let event = match self.stage.collision(start, &changes) {
            Some(path) => Event::Collided { branch, path },
            None => Event::Joined { branch, outcome, changes },
        };
        self.record(stream, event)
    }

    fn outcome(self) -> StepOutcome {
        let (mut done, mut failed, mut skipped, mut errors) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut outputs = Map::new();
        for Branch { id, item, state, .. } in self.branches {
            match state {
                State::Ended(StepOutcome { output, error: None, .. }) => {
                    done.push(json!({ "id": id, "item": item, "output": output }));
                    outputs.insert(id, output);
                }
                State::Ended(StepOutcome { error: Some(error), .. }) => {
                    errors.push(format!("`{id}` failed: {error}"));
                    failed.push(json!({ "id": id, "item": item, "error": error }));
                }
                State::Idle | State::Forked(_) => skipped.push(id),
            }
        }
        if !errors.is_empty() && !skipped.is_empty() {
            errors.push(format!("These did not start: {}.", skipped.join(", ")));
        }
        let output =
            json!({ "done": done, "failed": failed, "skipped": skipped, "outputs": outputs });
        StepOutcome { output, error: (!errors.is_empty()).then(|| errors.join("\n")), cause: None }
    }
}

impl Branch {
    fn output(&self) -> Option<&Value> {
        match &self.state {
            State::Ended(StepOutcome { output, error: None, .. }) => Some(output),
            _ => None,
        }
    }
}
