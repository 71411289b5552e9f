//! What a run's changes come to, beside what other runs have applied to the same files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::deliver::Courier;
use super::delivered::Delivered;
use super::run::Spec;
use crate::workspace::{Layer, Plan, rebased};

impl Courier<'_> {
    /// For `wanted`, which are the outstanding changes to the paths that `is_chosen`.
    pub fn plan(&self, wanted: &Layer, is_chosen: &dyn Fn(&Path) -> bool) -> Result<Plan> {
        let changes = self.rebased(wanted, is_chosen)?;
        let plan = Plan::merging(std::slice::from_ref(&changes), self.blobs())?;
        let mut delivered = Vec::new();
        for path in [&plan.merged, &plan.conflicts, &plan.coinciding].into_iter().flatten() {
            if self.has_gone_in_with_a_continuation(wanted, path)? {
                delivered.push(path.as_path());
            }
        }
        match delivered.is_empty() {
            true => Ok(plan),
            false => {
                Ok(Plan::merging(&[changes.filtered(|it| !delivered.contains(&it))], self.blobs())?)
            }
        }
    }

    /// The files in which another run has made the same change meanwhile. If each has counted up
    /// by one, say, the count has risen only once.
    pub fn made_twice(&self, plan: &Plan) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for path in &plan.coinciding {
            if self.is_applied_by(path, true, |_, _| Ok(true))? {
                paths.push(path.clone());
            }
        }
        Ok(paths)
    }

    /// The runs that this one continues may have been applied since it began.
    fn rebased(&self, wanted: &Layer, is_chosen: &dyn Fn(&Path) -> bool) -> Result<Layer> {
        let (mut changes, applied) = (wanted.clone(), self.delivered()?.applied);
        for earlier in self.spec.inherited_layers().rev() {
            let earlier = earlier.filtered(|path| is_chosen(path) && !applied.contains(path));
            changes = rebased(&changes, &earlier, self.blobs(), |path| {
                self.is_applied_by(path, false, |_, theirs| Ok(theirs.agrees_with(&earlier, path)))
            })?;
        }
        Ok(changes)
    }

    fn has_gone_in_with_a_continuation(&self, wanted: &Layer, path: &Path) -> Result<bool> {
        self.is_applied_by(path, true, |run, _| {
            let spec = Spec::read(&self.journal.store, run)?;
            Ok(spec.inherited_layers().any(|it| it.agrees_with(wanted, path)))
        })
    }

    /// Whether another run that `fits` has a change to `path` in the real folder. `fits` gets its id
    /// and all that it has applied.
    fn is_applied_by(
        &self,
        path: &Path,
        since_this_began: bool,
        fits: impl Fn(&str, &Layer) -> Result<bool>,
    ) -> Result<bool> {
        let store = &self.journal.store;
        for run in store.others_applying(&self.journal.run, path, since_this_began)? {
            let applied = Delivered::read(store, &run)?.applied;
            if applied.contains(path) && fits(&run, &applied)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Spec {
    /// What it took over from each run that it continues, oldest first.
    fn inherited_layers(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        self.inherited_earlier.iter().chain([&self.inherited])
    }
}
