//! A stack of layers, of which only the top one changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::layer::{Change, Layer, below};

pub type Seen = BTreeMap<PathBuf, SeenFile>;

/// A real file that has been read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SeenFile {
    /// Shows when it was removed or swapped afterwards, which its time of change cannot.
    pub(super) inode: u64,
    /// As it was first read, if it is small. A later edit by the user is merged from this.
    #[serde(skip)]
    pub(super) content: Option<Arc<[u8]>>,
}

#[derive(Clone, Default)]
pub struct Stage {
    beneath: Vec<Arc<Layer>>,
    own: Arc<Layer>,
    /// The real files that this context has read.
    pub(super) seen: Arc<Seen>,
}

impl Stage {
    /// A stage that sees this one as it is now, and has no changes of its own.
    pub fn fork(&self) -> Self {
        let beneath = self.layers().filter(|layer| !layer.is_empty()).cloned().collect();
        Self { beneath, ..Self::default() }
    }

    pub fn own(&self) -> &Layer {
        &self.own
    }

    pub fn absorb(&mut self, changes: &Layer) {
        if !changes.is_empty() {
            Arc::make_mut(&mut self.own).absorb(changes);
        }
    }

    pub fn saw(&mut self, files: &Seen) {
        for (path, file) in files {
            let seen = Arc::make_mut(&mut self.seen).entry(path.clone());
            seen.or_insert_with(|| file.clone()).inode = file.inode;
        }
    }

    /// Every layer, as one.
    pub fn all(&self) -> Layer {
        let mut all = Layer::default();
        self.layers().for_each(|layer| all.absorb(layer));
        all.net()
    }

    pub fn discard(&mut self) {
        self.own = Arc::default();
    }

    /// This stage's own changes, measured from the stage that it was forked from.
    pub fn since_fork(&self) -> Layer {
        let mut earlier = Layer::default();
        self.beneath.iter().for_each(|layer| earlier.absorb(layer));
        self.own.beyond(&earlier)
    }

    /// A path that `changes`, made on the fork `start`, cannot take because it has changed since.
    pub fn collision(&self, start: &Stage, changes: &Layer) -> Option<PathBuf> {
        let moved = |path: &Path| self.find(path).filter(|now| start.find(path) != Some(now));
        let collides = |path: &Path, change: &Change| {
            let both_folders = |theirs: &Change| theirs.now.is_folder() && change.now.is_folder();
            let parent_gone = |parent| moved(parent).is_some_and(|it| !it.now.is_folder());
            let gained_entries = || below(&self.own.0, path).any(|(path, _)| moved(path).is_some());
            moved(path).is_some_and(|theirs| !both_folders(theirs))
                || path.parent().is_some_and(parent_gone)
                || (!change.now.is_folder() && gained_entries())
        };
        changes.0.iter().find(|(path, change)| collides(path, change)).map(|(path, _)| path.clone())
    }

    pub(super) fn find(&self, path: &Path) -> Option<&Change> {
        self.layers().rev().find_map(|layer| layer.0.get(path))
    }

    pub(super) fn layers(&self) -> impl DoubleEndedIterator<Item = &Arc<Layer>> {
        self.beneath.iter().chain([&self.own])
    }
}
