//! One call's changes over a stage and the disk. Paths here are resolved and allowed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::{FileType, Metadata, MetadataExt};
use rustix::io::Errno;

use super::disk::{Disk, unless_missing};
use super::file::{Draft, Quota, not_stored};
use super::layer::{Change, Entry, Layer, below};
use super::resolve::Folder;
use super::{Fault, Seen, Stage};
use crate::store::Blobs;

/// A call that opens more files than this is a search, and its reader has not studied them.
const MOST_SEEN: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Absent,
    Folder,
    File,
    Link,
    /// A FIFO, socket or device, which is never opened, listed or replaced.
    Special,
}

/// What is at a path, and where it comes from.
#[derive(Clone)]
pub enum Node {
    Live(Metadata),
    Staged(Entry),
    Draft { draft: Arc<Draft>, mode: Option<u32> },
}

impl Node {
    pub const ABSENT: Self = Self::Staged(Entry::Absent);

    pub fn kind(&self) -> Kind {
        match self {
            Self::Live(metadata) => kind_of(metadata.file_type()),
            Self::Staged(Entry::Absent) => Kind::Absent,
            Self::Staged(Entry::Folder { .. }) => Kind::Folder,
            Self::Staged(Entry::Link { .. }) => Kind::Link,
            Self::Staged(Entry::File { .. }) | Self::Draft { .. } => Kind::File,
        }
    }

    pub fn mode(&self) -> Option<u32> {
        match self {
            Self::Live(metadata) => Some(permissions(metadata)),
            Self::Staged(Entry::File { mode, .. }) | Self::Draft { mode, .. } => *mode,
            Self::Staged(_) => None,
        }
    }
}

struct Touched {
    /// As a layer would record the path before this call.
    before: Change,
    now: Node,
}

pub struct Tree {
    stage: Stage,
    top: BTreeMap<PathBuf, Touched>,
    disk: Disk,
    blobs: Blobs,
    pub quota: Arc<Quota>,
    /// When the work that this call belongs to began.
    since: SystemTime,
    pub seen: Seen,
    /// The last folder that a path led through. The way to it need not be judged again.
    pub passed: Option<Folder>,
}

impl Tree {
    pub fn new(stage: Stage, blobs: Blobs, quota: Quota, since: SystemTime) -> Self {
        Self {
            stage,
            top: BTreeMap::new(),
            disk: Disk::default(),
            blobs,
            quota: quota.into(),
            since,
            seen: Seen::new(),
            passed: None,
        }
    }

    pub fn take(&mut self) -> Self {
        let unused = Self::new(Stage::default(), self.blobs.clone(), Quota::new(0, 0), self.since);
        std::mem::replace(self, unused)
    }

    pub fn node(&mut self, path: &Path) -> io::Result<Node> {
        match self.overlaid(path) {
            Some(node) => Ok(node),
            None => Ok(self.disk.metadata(path)?.map_or(Node::ABSENT, Node::Live)),
        }
    }

    fn overlaid(&self, path: &Path) -> Option<Node> {
        let staged = || Some(Node::Staged(self.stage.find(path)?.now.clone()));
        self.top.get(path).map(|touched| touched.now.clone()).or_else(staged)
    }

    pub fn link_target(&mut self, path: &Path, node: &Node) -> io::Result<String> {
        match node {
            Node::Staged(Entry::Link { target }) => Ok(target.clone()),
            Node::Live(_) => self.disk.link_target(path),
            _ => Err(Errno::INVAL.into()),
        }
    }

    pub fn open(&mut self, path: &Path, node: &Node) -> io::Result<File> {
        match node {
            Node::Live(metadata) => {
                if self.seen.len() < MOST_SEEN {
                    self.seen.insert(path.into(), metadata.ino());
                }
                self.disk.open(path)
            }
            Node::Staged(Entry::File { content, .. }) => File::open(self.blobs.path(content)),
            Node::Draft { draft, .. } => File::open(&draft.0),
            Node::Staged(_) => Err(Errno::INVAL.into()),
        }
    }

    pub fn children(&mut self, folder: &Path) -> io::Result<BTreeMap<String, Kind>> {
        let mut children = BTreeMap::new();
        let listing = unless_missing(self.disk.folder(folder).and_then(|real| real.entries()))?;
        for entry in listing.into_iter().flatten() {
            let entry = entry?;
            // WASI cannot name what is not UTF-8.
            if let Ok(name) = entry.file_name().into_string() {
                children.insert(name, kind_of(entry.file_type()?));
            }
        }
        let staged = self.stage.layers().flat_map(|layer| below(&layer.0, folder).map(|it| it.0));
        for path in staged.chain(below(&self.top, folder).map(|it| it.0)) {
            if let (true, Some(name)) = (path.parent() == Some(folder), path.file_name()) {
                let kind = self.overlaid(path).map_or(Kind::Absent, |node| node.kind());
                children.insert(name.to_string_lossy().into_owned(), kind);
            }
        }
        children.retain(|_, kind| !matches!(kind, Kind::Absent | Kind::Special));
        Ok(children)
    }

    /// A scratch file that starts as a copy of `source`.
    pub fn draft(&self, source: Option<File>) -> Result<Draft, Fault> {
        self.quota.spend_file()?;
        self.copy(source)
    }

    fn copy(&self, source: Option<File>) -> Result<Draft, Fault> {
        let (mut file, path) = self.blobs.scratch().map_err(not_stored)?.into_parts();
        if let Some(source) = source {
            let size = source.metadata()?.len();
            self.quota.spend_bytes(size)?;
            io::copy(&mut source.take(size), &mut file).map_err(not_stored)?;
        }
        Ok(Draft(path))
    }

    /// Puts `now` at `path`, and returns what was there, in a form that can be put elsewhere.
    pub fn replace(&mut self, path: &Path, now: Node) -> Result<Node, Fault> {
        self.passed = None;
        if let Some(touched) = self.top.get_mut(path) {
            return Ok(std::mem::replace(&mut touched.now, now));
        }
        if !matches!(now, Node::Draft { .. }) {
            self.quota.spend_file()?;
        }
        let before = match self.stage.find(path) {
            Some(change) => change.clone(),
            None => self.save_base(path)?,
        };
        let was = Node::Staged(before.now.clone());
        self.top.insert(path.into(), Touched { before, now });
        Ok(was)
    }

    /// Copies the real entry into the store, for the comparison, the diff and the undo.
    fn save_base(&mut self, path: &Path) -> Result<Change, Fault> {
        let seen = self.stage.seen.get(path).copied();
        let Some(metadata) = self.disk.metadata(path)? else {
            return Ok(Change { base: Entry::Absent, now: Entry::Absent, raced: seen.is_some() });
        };
        let base = match kind_of(metadata.file_type()) {
            Kind::Folder => Entry::Folder { mode: Some(permissions(&metadata)) },
            Kind::Link => Entry::Link { target: self.disk.link_target(path)? },
            _ => {
                let source = self.disk.open(path)?;
                let content = self.blobs.keep(&self.copy(Some(source))?.0).map_err(not_stored)?;
                Entry::File { content, mode: Some(permissions(&metadata)) }
            }
        };
        let changed = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
        let is_newer = !base.is_folder() && SystemTime::UNIX_EPOCH + changed > self.since;
        let raced = is_newer || seen.is_some_and(|inode| inode != metadata.ino());
        Ok(Change { now: base.clone(), base, raced })
    }

    /// The size and time of change of a staged file.
    pub fn stored_metadata(&self, node: &Node) -> io::Result<Option<fs::Metadata>> {
        match node {
            Node::Staged(Entry::File { content, .. }) => {
                fs::metadata(self.blobs.path(content)).map(Some)
            }
            Node::Draft { draft, .. } => fs::metadata(&draft.0).map(Some),
            _ => Ok(None),
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.top.is_empty()
    }

    /// Stores what the call wrote, and returns what it changed.
    pub fn seal(self) -> io::Result<Layer> {
        let mut layer = Layer::default();
        for (path, Touched { before, now }) in self.top {
            let mut now = match now {
                Node::Draft { draft, mode } => {
                    Entry::File { content: self.blobs.keep(&draft.0)?, mode }
                }
                Node::Staged(entry) => entry,
                Node::Live(_) => unreachable!("only staged nodes are put in the tree"),
            };
            // A file replaced by way of a temporary one keeps its mode, as WASI cannot set it.
            if let (Entry::File { mode: mode @ None, .. }, Entry::File { mode: was, .. }) =
                (&mut now, &before.base)
            {
                *mode = *was;
            }
            if now != before.now {
                layer.0.insert(path, Change { now, ..before });
            }
        }
        if !layer.is_empty() {
            self.blobs.sync()?;
        }
        Ok(layer)
    }
}

pub fn kind_of(kind: FileType) -> Kind {
    match kind {
        _ if kind.is_dir() => Kind::Folder,
        _ if kind.is_file() => Kind::File,
        _ if kind.is_symlink() => Kind::Link,
        _ => Kind::Special,
    }
}

/// Without set-user-id and its kin, which must not pass to new content.
pub fn permissions(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o777
}
