//! What a run has done to the real folders and to memory, as a fold over its `apply` stream.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::effects::{Applying, Event, Fact, Record};
use crate::store::Store;
use crate::workspace::Layer;

pub const APPLY_STREAM: &str = "apply";

#[derive(Default)]
pub struct Delivered {
    /// Those of the run's changes that are in the real folders.
    pub applied: Layer,
    /// What each apply really wrote for them, which differs after a merge.
    pub written: Vec<Layer>,
    pub notes: BTreeMap<PathBuf, String>,
    pub facts: Vec<Fact>,
    /// What the user has taken back, and not applied again.
    pub undone: Vec<PathBuf>,
    pub has_undone_facts: bool,
    /// What the last apply or undo had to leave, as someone had changed it.
    pub skipped: Vec<PathBuf>,
    /// What a crash cut short. It counts for nothing above until it is finished.
    pub unfinished: Option<Applying>,
}

impl Delivered {
    pub fn read(store: &Store, run: &str) -> Result<Self> {
        let mut state = Self::default();
        for record in Record::read_all(store.stream(run, APPLY_STREAM)?)? {
            match record.event {
                Event::Applying(applying) => {
                    // An undo can follow an apply that could not be finished.
                    state.finish(Vec::new());
                    state.unfinished = Some(applying);
                }
                Event::Applied { skipped } => state.finish(skipped),
                _ => {}
            }
        }
        Ok(state)
    }

    /// Counts what was unfinished as done, apart from the paths `skipped`.
    pub fn finish(&mut self, skipped: Vec<PathBuf>) {
        let Some(Applying { changes, undo, staged, notes, facts }) = self.unfinished.take() else {
            return;
        };
        let went_in = |path: &Path| !skipped.iter().any(|it| it == path);
        let staged = staged.as_ref().unwrap_or(&changes).filtered(went_in);
        self.applied.absorb(&staged);
        self.applied = self.applied.net();
        self.undone.retain(|path| !staged.contains(path));
        self.has_undone_facts = undo;
        if undo {
            self.undone.extend(staged.summary().map(|(path, _)| path.into()));
            self.written.iter_mut().for_each(|layer| *layer = layer.filtered(|it| !went_in(it)));
            self.notes.clear();
            self.facts.clear();
        } else {
            self.written.push(changes.filtered(went_in));
            self.notes.extend(notes.into_iter().filter(|(path, _)| went_in(path)));
            self.facts.extend(facts.into_iter().filter(|_| skipped.is_empty()));
        }
        self.skipped = skipped;
    }

    /// Those of `facts` that are not in memory yet.
    pub fn missing(&self, facts: &[Fact]) -> Vec<Fact> {
        facts.iter().filter(|it| !self.facts.contains(it)).cloned().collect()
    }
}
