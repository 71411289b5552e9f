//! Takes a run's changes into the real folders, and back out.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::run::Spec;
use crate::effects::{Answer, Event, Journal, Question, Record, Stop, Stream};
use crate::store::Store;
use crate::workspace::{Delivery, Layer, held_back};

const STREAM: &str = "apply";

/// What a run has done to the real folders, as a fold over its `apply` stream.
#[derive(Default)]
pub struct Delivered {
    /// All that is in them now, or is on its way.
    pub applied: Layer,
    /// What the user has taken back, and not applied again.
    pub undone: Vec<PathBuf>,
    /// What a crash cut short.
    unfinished: Option<Layer>,
}

impl Delivered {
    pub fn read(store: &Store, run: &str) -> Result<Self> {
        let mut state = Self::default();
        for record in Record::read_all(store.stream(run, STREAM)?)? {
            match record.event {
                Event::Applying { changes, undo } => {
                    state.applied.absorb(&changes);
                    state.undone.retain(|path| !changes.contains(path));
                    state
                        .undone
                        .extend(changes.summary().filter(|_| undo).map(|(path, _)| path.into()));
                    state.unfinished = Some(changes);
                }
                Event::Applied => state.unfinished = None,
                _ => {}
            }
        }
        state.applied = state.applied.net();
        Ok(state)
    }
}

pub struct Courier<'a> {
    pub journal: &'a Arc<Journal>,
    pub spec: &'a Spec,
}

impl Courier<'_> {
    /// Finishes any delivery that a crash cut short, and returns where things then stand.
    pub fn roll_forward(&self) -> Result<Delivered> {
        let state = Delivered::read(&self.journal.store, &self.journal.run)?;
        if let Some(changes) = &state.unfinished {
            let mut delivery = self.prepare(changes)?;
            // What the user has changed since the crash is theirs, and is left alone.
            delivery.conflicts.clear();
            self.commit(delivery)?;
        }
        Ok(state)
    }

    /// The end of a run that succeeded. It waits for what only a person can settle. The result
    /// is why that person refused, if they did.
    pub fn deliver(&self, changes: &Layer) -> Result<Option<String>, Stop> {
        let outstanding = changes.beyond(&self.roll_forward()?.applied);
        let stream = Stream::open(self.journal, STREAM.into())?;
        let files = self.held_back(&outstanding);
        if !files.is_empty()
            && let Answer::Reject(reason) = stream.ask(0, Question::Apply { files })?
        {
            return Ok(Some(reason.clone()));
        }
        for round in 1.. {
            let files = self.put_in(&outstanding, false)?;
            if files.is_empty() {
                break;
            } else if let Answer::Reject(reason) =
                stream.ask(round, Question::Conflict { files })?
            {
                return Ok(Some(reason.clone()));
            }
        }
        Ok(None)
    }

    /// Applies what is left of `changes`, or the part at `places`. Naming a file that is held
    /// back approves it.
    pub fn apply(&self, changes: &Layer, places: &[PathBuf]) -> Result<Layer> {
        let mut wanted = changes.beyond(&self.roll_forward()?.applied);
        let places: Vec<_> = places
            .iter()
            .map(|place| self.spec.workspace.join(place).components().collect::<PathBuf>())
            .collect();
        if let Some(stray) = places.iter().find(|&place| {
            changes
                .within(std::slice::from_ref(place))
                .summary()
                .all(|(path, _)| !path.starts_with(place))
        }) {
            return Err(crate::error::usage!("the run did not change {}", stray.display()));
        }
        if !places.is_empty() {
            wanted = wanted.within(&places);
        }
        let unnamed =
            |(path, _): &(PathBuf, String)| !places.contains(&self.spec.workspace.join(path));
        let held: Vec<_> = self
            .held_back(&wanted)
            .into_iter()
            .filter(unnamed)
            .map(|(path, why)| format!("{} ({why})", path.display()))
            .collect();
        if !held.is_empty() {
            bail!(
                "nothing was applied, as these go in only when named: {}. Read the diff, then pass the paths that you want",
                held.join(", ")
            );
        }
        self.insist(wanted, false)
    }

    pub fn undo(&self) -> Result<Layer> {
        // If the rest cannot go in, the part that did can still be taken back.
        let state = self
            .roll_forward()
            .or_else(|_| Delivered::read(&self.journal.store, &self.journal.run))?;
        self.insist(state.applied.reversed(), true)
    }

    fn insist(&self, changes: Layer, undo: bool) -> Result<Layer> {
        let conflicts: Vec<_> =
            self.put_in(&changes, undo)?.iter().map(|path| path.display().to_string()).collect();
        if !conflicts.is_empty() {
            bail!(
                "nothing was changed, as you have edited these since: {}. Put them back, or use `tackroom diff` to do it by hand",
                conflicts.join(", ")
            );
        }
        Ok(changes)
    }

    /// Applies all of `changes`, or nothing and returns the conflicts.
    fn put_in(&self, changes: &Layer, undo: bool) -> Result<Vec<PathBuf>> {
        let delivery = self.prepare(changes)?;
        let conflicts: Vec<_> = delivery.conflicts.iter().map(|path| self.shown(path)).collect();
        if conflicts.is_empty() && !changes.is_empty() {
            self.journal.append(STREAM, &Event::Applying { changes: changes.clone(), undo })?;
            self.commit(delivery)?;
        }
        Ok(conflicts)
    }

    fn prepare<'c>(&self, changes: &'c Layer) -> Result<Delivery<'c>> {
        Delivery::prepare(changes, &self.journal.store.blobs)
            .context("Nothing was changed, as a file could not be written")
    }

    fn commit(&self, delivery: Delivery) -> Result<()> {
        delivery.commit().context("Only part of the change went in")?;
        self.journal.append(STREAM, &Event::Applied)
    }

    fn held_back(&self, changes: &Layer) -> Vec<(PathBuf, String)> {
        let obeyed: Vec<_> = self.spec.sources.iter().chain(&self.spec.config).cloned().collect();
        let held = held_back(changes, &self.spec.workspace, &obeyed).into_iter();
        held.map(|(path, why)| (self.shown(&path), why.into())).collect()
    }

    fn shown(&self, path: &std::path::Path) -> PathBuf {
        path.trim_prefix(&self.spec.workspace).into()
    }
}
