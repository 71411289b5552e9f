//! Takes a run's changes into the real folders, and back out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::checks::Check;
use super::delivered::{APPLY_STREAM, Delivered};
use super::run::Spec;
use crate::effects::{Applying, Event, Fact, Journal, Stop};
use crate::memory::Memories;
use crate::store::Blobs;
use crate::workspace::{Delivery, FolderLock, Layer, Plan, held_back, protected_among};

const MERGED: &str = "merged with changes that were made since";
const UNLINKED: &str = "its other hard links keep the old content";
const NOTHING_CHANGED: &str = "Nothing was changed, as a file could not be written";

pub struct Courier<'a> {
    pub journal: &'a Arc<Journal>,
    pub spec: &'a Spec,
}

/// Why changes did not go in.
pub enum Obstacle {
    /// Someone has changed these, in a way that cannot be merged.
    Conflicts(Vec<PathBuf>),
    /// The check failed on the result of merging, in these words.
    Check(String),
    /// Another run has made the same change to these.
    MadeTwice(Vec<PathBuf>),
}

/// What to apply.
pub struct Order<'a> {
    /// The outstanding changes to the paths that `is_chosen`.
    pub wanted: &'a Layer,
    pub is_chosen: &'a (dyn Fn(&Path) -> bool + Sync),
    pub facts: Vec<Fact>,
    /// A person has accepted that a change which two runs have made goes in once.
    pub may_coincide: bool,
}

impl Courier<'_> {
    /// Where things stand, once any delivery that a crash cut short is finished.
    pub fn roll_forward(&self) -> Result<Delivered> {
        self.roll_forward_with(|changes| {
            FolderLock::acquire_blocking(&self.spec.workspace, changes)
        })
    }

    pub fn roll_forward_with(
        &self,
        lock: impl FnOnce(&Layer) -> Result<FolderLock>,
    ) -> Result<Delivered> {
        let mut state = self.delivered()?;
        if let Some(applying) = &state.unfinished {
            let _lock = lock(&applying.changes)?;
            Delivery::sweep(&applying.changes, &self.journal.run)?;
            let plan = Plan::finishing(&applying.changes, self.blobs())?;
            let skipped = self.commit(self.prepare(&plan)?, applying, plan.conflicts.clone())?;
            state.finish(skipped);
        }
        Ok(state)
    }

    pub fn delivered(&self) -> Result<Delivered> {
        Delivered::read(&self.journal.store, &self.journal.run)
    }

    /// `held` is a lock that the caller has already, which serves if it covers `changes`.
    pub async fn lock(&self, changes: &Layer, held: Option<FolderLock>) -> Result<FolderLock> {
        match held.filter(|lock| lock.covers(changes)) {
            Some(lock) => Ok(lock),
            None => FolderLock::acquire(&self.spec.workspace, changes).await,
        }
    }

    /// If applying takes a merge, `check` must first pass on the result.
    pub async fn put_in(
        &self,
        Order { wanted, is_chosen, facts, may_coincide }: Order<'_>,
        check: Option<&Check<'_>>,
        mut held: Option<FolderLock>,
    ) -> Result<Option<Obstacle>, Stop> {
        if wanted.is_empty() && facts.is_empty() && self.spec.inherited.is_empty() {
            return Ok(None);
        }
        let mut checked = None;
        loop {
            let lock = self.lock(wanted, held.take()).await?;
            let plan = self.plan(wanted, is_chosen).context(NOTHING_CHANGED)?;
            let made_twice = if may_coincide { Vec::new() } else { self.made_twice(&plan)? };
            if !made_twice.is_empty() {
                return Ok(Some(Obstacle::MadeTwice(self.shown(&made_twice))));
            }
            let is_unchecked = !plan.merged.is_empty() && checked.as_ref() != Some(&plan.changes);
            let Some(check) = check.filter(|_| is_unchecked && plan.conflicts.is_empty()) else {
                let applying = Applying { facts, ..Applying::default() };
                let conflicts = self.carry_out(&plan, wanted, applying)?;
                return Ok((!conflicts.is_empty()).then_some(Obstacle::Conflicts(conflicts)));
            };
            // Others may apply meanwhile. Then the result is another, and is checked in its turn.
            drop(lock);
            if let Some(failure) = check.failure_on(&plan.changes).await? {
                return Ok(Some(Obstacle::Check(failure)));
            }
            checked = Some(plan.changes);
        }
    }

    /// Returns the run's changes that were taken back, with notes on particular files.
    pub fn undo(&self) -> Result<(Layer, BTreeMap<PathBuf, String>)> {
        // If the rest cannot go in, the part that did can still be taken back.
        let mut state = self.roll_forward().or_else(|_| self.delivered())?;
        let is_torn = state.unfinished.is_some();
        if state.unfinished.as_ref().is_some_and(|it| !it.undo) {
            state.finish(Vec::new());
        }
        let (staged, mut all) = (state.applied.reversed(), Layer::default());
        let layers: Vec<_> = state.written.iter().rev().map(Layer::reversed).collect();
        layers.iter().for_each(|layer| all.absorb(layer));
        if all.is_empty() && staged.is_empty() && !is_torn && !self.has_facts()? {
            return Ok(Default::default());
        }
        let _lock = FolderLock::acquire_blocking(&self.spec.workspace, &all)?;
        let plan = Plan::merging(&layers, self.blobs()).context(NOTHING_CHANGED)?;
        let conflicts =
            self.carry_out(&plan, &staged, Applying { undo: true, ..Applying::default() })?;
        if conflicts.is_empty() { Ok((staged, notes(&plan))) } else { self.refuse(&conflicts) }
    }

    /// The error for `conflicts`, which may have stopped all of an apply or only themselves.
    pub fn refuse<T>(&self, conflicts: &[PathBuf]) -> Result<T> {
        let is_partial = self.shown(&self.delivered()?.skipped) == conflicts;
        let what = if is_partial { "there is a conflict" } else { "nothing was changed" };
        let names: Vec<_> = conflicts.iter().map(|path| path.display().to_string()).collect();
        bail!(
            "{what}, as you have edited these since: {}. Put them back, or use `tackroom diff` to do it by hand",
            names.join(", ")
        )
    }

    /// The changes that need approval, each with the reason.
    pub fn held_back(&self, changes: &Layer) -> Vec<(PathBuf, String)> {
        let Spec { workspace, sources, config, settings, .. } = self.spec;
        let obeyed: Vec<_> = sources.iter().chain(config).cloned().collect();
        let held = held_back(changes, workspace, self.journal.store.home(), &obeyed).into_iter();
        let protected = protected_among(changes, workspace, &settings.protect).into_iter();
        (held.map(|(path, why)| (path.trim_prefix(workspace).into(), why.into())))
            .chain(protected.map(|path| (path.into(), "it has been protected since".into())))
            .collect()
    }

    pub fn shown(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        paths.iter().map(|path| path.trim_prefix(&self.spec.workspace).into()).collect()
    }

    /// Under the lock. `plan` stands for `staged`. Returns the conflicts: if the plan has any,
    /// nothing is changed.
    fn carry_out(&self, plan: &Plan, staged: &Layer, applying: Applying) -> Result<Vec<PathBuf>> {
        let is_idle = plan.changes.is_empty() && staged.is_empty() && applying.facts.is_empty();
        if !plan.conflicts.is_empty() || (is_idle && !applying.undo) {
            return Ok(self.shown(&plan.conflicts));
        }
        let staged = (*staged != plan.changes).then(|| staged.clone());
        let applying =
            Applying { changes: plan.changes.clone(), staged, notes: notes(plan), ..applying };
        let delivery = self.prepare(plan)?;
        self.journal.append(APPLY_STREAM, &Event::Applying(applying.clone()))?;
        Ok(self.shown(&self.commit(delivery, &applying, Vec::new())?))
    }

    fn prepare<'p>(&self, plan: &'p Plan) -> Result<Delivery<'p>> {
        Delivery::prepare(plan, &self.journal.run, self.blobs()).context(NOTHING_CHANGED)
    }

    /// Each part can be done again after a crash. Returns `skipped`, with any that it adds.
    fn commit(
        &self,
        delivery: Delivery,
        applying: &Applying,
        mut skipped: Vec<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        skipped.extend(delivery.commit().context("Only part of the change went in")?);
        let (run, memories) = (&self.journal.run, Memories(self.journal.store.clone()));
        if applying.undo {
            memories.forget_facts_of(run)?;
        }
        for fact in applying.facts.iter().filter(|_| skipped.is_empty()) {
            memories.add(fact.memory(run, self.spec.viewer()))?;
        }
        self.journal.append(APPLY_STREAM, &Event::Applied { skipped: skipped.clone() })?;
        Ok(skipped)
    }

    fn has_facts(&self) -> Result<bool> {
        Ok(!self.delivered()?.facts.is_empty()
            || !self.journal.store.facts_of(&self.journal.run)?.is_empty())
    }

    pub fn blobs(&self) -> &Blobs {
        &self.journal.store.blobs
    }
}

fn notes(plan: &Plan) -> BTreeMap<PathBuf, String> {
    let mut notes: BTreeMap<_, String> =
        plan.merged.iter().map(|it| (it.clone(), MERGED.into())).collect();
    for path in plan.breaking_hard_links() {
        let note = notes.entry(path.clone());
        note.and_modify(|it| *it = format!("{it}, and {UNLINKED}")).or_insert(UNLINKED.into());
    }
    notes
}
