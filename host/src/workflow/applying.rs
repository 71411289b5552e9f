//! `diff`, `apply` and `undo`, and finishing those that a crash cut short.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::checks::Check;
use super::deliver::{Courier, Obstacle, Order};
use super::delivered::Delivered;
use super::progress::current_state;
use super::run::{Run, Spec};
use super::{FileChange, Runs};
use crate::effects::{Journal, Notice, Status, Stop};
use crate::error::usage;
use crate::workspace::{FolderLock, Layer, patch};

const NAME_THEM: &str = "Read the diff, then pass the paths that you want";

impl Runs {
    /// Puts a run's staged changes into the real folder: all of them and its facts, or those at
    /// `paths`. Naming a file approves it.
    pub async fn apply(&self, name: &str, paths: &[PathBuf]) -> Result<Vec<FileChange>> {
        let (journal, _) = self.take_up(name)?;
        let (spec, _) = self.pinned(&journal.run)?;
        spec.settings.require_trust()?;
        let courier = Courier { journal: &journal, spec: &spec };
        let (delivered, state) =
            (courier.roll_forward()?, current_state(&self.store, &journal.run)?);
        let place = |path| spec.workspace.join(path).components().collect();
        let places: Vec<PathBuf> = paths.iter().map(place).collect();
        let is_changed =
            |place: &&PathBuf| state.changes.summary().any(|it| it.0.starts_with(place));
        if let Some(stray) = places.iter().find(|place| !is_changed(place)) {
            return Err(usage!("the run did not change {}", stray.display()));
        }
        let (mut wanted, mut facts) = (state.changes.beyond(&delivered.applied), Vec::new());
        match places.is_empty() {
            true => facts = delivered.missing(&state.facts),
            false => wanted = wanted.within(&places),
        }

        let mut held = courier.held_back(&wanted);
        if state.status != Status::Done {
            held.extend(spec.doubted_files(&wanted, &journal)?);
        }
        held.retain(|(path, _)| !places.contains(&spec.workspace.join(path)));
        let held: Vec<_> =
            held.iter().map(|(path, why)| format!("{} ({why})", path.display())).collect();
        ensure!(
            held.is_empty(),
            "nothing was applied, as these go in only when named: {}. {NAME_THEM}",
            held.join(", ")
        );

        // The check speaks of the whole work, so it cannot judge a part.
        let needs_check = spec.check_command().is_some() && places.is_empty();
        let run = needs_check.then(|| self.for_checking(&journal, &spec)).transpose()?;
        let check =
            run.as_ref().and_then(|it| Check::of(it, format!("check-{}", journal.lease().number)));
        let is_chosen = |path: &Path| {
            places.is_empty()
                || wanted.contains(path)
                || places.iter().any(|it| path.starts_with(it))
        };
        let order = Order { wanted: &wanted, is_chosen: &is_chosen, facts, may_coincide: true };
        match courier.put_in(order, check.as_ref(), None).await {
            Ok(None) => {}
            Ok(Some(Obstacle::Conflicts(files) | Obstacle::MadeTwice(files))) => {
                return courier.refuse(&files);
            }
            Ok(Some(Obstacle::Check(failure))) => bail!(
                "nothing was applied. Merged with what has changed since, the work fails its check. {NAME_THEM}.\n{failure}"
            ),
            Err(Stop::Waiting(_)) => bail!(
                "nothing was applied. The work must be merged with what has changed since, and its check cannot run unasked. {NAME_THEM}"
            ),
            Err(Stop::Fatal(error)) => return Err(error),
        }
        if let Err(error) = self.embed_facts(&spec, &journal.run).await {
            (self.observer)(Notice::Warning(&format!(
                "its facts are found by keywords alone, as {error:#}"
            )));
        }
        Ok(FileChange::list(&wanted, &courier.delivered()?, &spec.workspace))
    }

    /// Takes back all that a run has applied, and the facts that it kept.
    pub fn undo(&self, name: &str) -> Result<Vec<FileChange>> {
        let (journal, spec) = self.take_up(name)?;
        let (undone, notes) = Courier { journal: &journal, spec: &spec }.undo()?;
        let delivered = Delivered { applied: undone.clone(), notes, ..Default::default() };
        Ok(FileChange::list(&undone, &delivered, &spec.workspace))
    }

    /// A run's changes, as a patch that `git apply` accepts.
    pub fn diff(&self, name: &str) -> Result<Vec<u8>> {
        let id = self.find(name)?.id;
        let changes = current_state(&self.store, &id)?.changes;
        // Git reads a patch's paths from the top of the repository, wherever it is run.
        let workspace = Spec::read(&self.store, &id)?.workspace;
        let top = workspace.ancestors().find(|folder| folder.join(".git").exists());
        Ok(patch(&changes, top.unwrap_or(&workspace), &self.store.blobs)?)
    }

    /// Finishes each apply or undo in or around `workspace` whose process has died. Whoever holds
    /// such a run or its folder is at that already.
    pub(crate) fn finish_cut_off_applies(&self, workspace: &Path) -> Result<()> {
        for (run, its) in self.store.applying_runs()? {
            let overlaps = workspace.starts_with(&its) || Path::new(&its).starts_with(workspace);
            if overlaps
                && !self.store.is_leased(&run)?
                && let Ok(journal) = self.hold(&run)
                && let Err(error) = self.finish_cut_off_apply(&journal)
            {
                let warning =
                    format!("the apply of run {run} was cut off, and is not complete: {error:#}");
                (self.observer)(Notice::Warning(&warning));
            }
        }
        Ok(())
    }

    fn finish_cut_off_apply(&self, journal: &Arc<Journal>) -> Result<()> {
        let spec = Spec::read(&self.store, &journal.run)?;
        let courier = Courier { journal, spec: &spec };
        let lock = |changes: &Layer| {
            FolderLock::try_acquire(&spec.workspace, changes).context("its folder is busy")
        };
        let skipped = courier.roll_forward_with(lock)?.skipped;
        if skipped.is_empty() { Ok(()) } else { courier.refuse(&courier.shown(&skipped)) }
    }

    /// Gives vectors to the facts that `run` has put into memory.
    pub(crate) async fn embed_facts(&self, spec: &Spec, run: &str) -> Result<()> {
        if spec.settings.memory.embeddings.is_some() {
            for (id, text) in self.store.facts_of(run)? {
                self.recall(&spec.settings)?.embed(id, &text).await?;
            }
        }
        Ok(())
    }

    fn take_up(&self, name: &str) -> Result<(Arc<Journal>, Spec)> {
        let journal = self.hold(name)?;
        let spec = Spec::read(&self.store, &journal.run)?;
        self.finish_cut_off_applies(&spec.workspace)?;
        Ok((journal, spec))
    }

    fn for_checking(&self, journal: &Arc<Journal>, current: &Spec) -> Result<Run> {
        let equipment = self.offline(&journal.run, |spec| {
            spec.settings.update_gates(current.settings.clone());
            Ok(())
        })?;
        Ok(Run::new(equipment.into(), journal.clone(), &journal.read()?))
    }
}
