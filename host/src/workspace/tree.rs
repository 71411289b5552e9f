//! One call's changes over a stage and the disk. Paths here are resolved and allowed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use cap_std::fs::{FileType, Metadata, MetadataExt};
use rustix::io::Errno;
use tempfile::TempPath;

use super::attributes::Attributes;
use super::disk::Disk;
use super::file::{Draft, Quota, not_stored};
use super::layer::{Change, Entry, below};
use super::links::PrivateAliases;
use super::reads::ReadSet;
use super::resolve::Folder;
use super::stage::SeenFile;
use super::{Fault, Seen, Stage};
use crate::store::Blobs;

/// A call that opens more files than this is a search, and its reader has not studied them.
const MOST_SEEN: usize = 50;
const MAX_SEEN_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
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

pub struct Touched {
    /// As a layer would record the path before this call.
    pub before: Change,
    pub now: Node,
}

pub struct Tree {
    pub stage: Stage,
    pub top: BTreeMap<PathBuf, Touched>,
    pub disk: Disk,
    pub blobs: Blobs,
    pub quota: Arc<Quota>,
    /// When the work that this call belongs to began.
    pub since: SystemTime,
    pub seen: Seen,
    pub reads: ReadSet,
    /// A real file changed between the call's first look at it and its write.
    pub has_lost_race: bool,
    pub aliases: OnceLock<PrivateAliases>,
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
            reads: ReadSet::default(),
            has_lost_race: false,
            aliases: OnceLock::new(),
            passed: None,
        }
    }

    pub fn take(&mut self) -> Self {
        let unused = Self::new(Stage::default(), self.blobs.clone(), Quota::new(0, 0), self.since);
        std::mem::replace(self, unused)
    }

    pub fn node(&mut self, path: &Path) -> io::Result<Node> {
        if let Some(node) = self.overlaid(path) {
            return Ok(node);
        }
        let metadata = self.disk.metadata(path)?;
        self.reads.note_lookup(path, metadata.as_ref());
        Ok(metadata.map_or(Node::ABSENT, Node::Live))
    }

    pub fn overlaid(&self, path: &Path) -> Option<Node> {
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
            Node::Live(_) => {
                let file = self.disk.open(path)?;
                if self.seen.len() < MOST_SEEN && !self.seen.contains_key(path) {
                    let metadata = Metadata::from_file(&file)?;
                    let content = self.first_sight(path, metadata.len(), &file);
                    self.seen.insert(path.into(), SeenFile { inode: metadata.ino(), content });
                }
                Ok(file)
            }
            Node::Staged(Entry::File { content, .. }) => self.blobs.open(content),
            Node::Draft { draft, .. } => File::open(&draft.file),
            Node::Staged(_) => Err(Errno::INVAL.into()),
        }
    }

    /// The content of a small file that this context has not read before.
    fn first_sight(&self, path: &Path, size: u64, file: &File) -> Option<Arc<[u8]>> {
        if self.stage.seen.contains_key(path) || size > MAX_SEEN_BYTES {
            return None;
        }
        let mut content = vec![0; size as usize];
        file.read_exact_at(&mut content, 0).ok().map(|()| content.into())
    }

    fn is_newer(&self, metadata: &Metadata) -> bool {
        changed_at(metadata.ctime(), metadata.ctime_nsec()) > self.since
    }

    pub fn children(&mut self, folder: &Path) -> io::Result<BTreeMap<String, Kind>> {
        let real = self.disk.list(folder)?;
        self.reads.note_listing(folder, &real);
        // WASI cannot name what is not UTF-8.
        let named =
            real.into_iter().filter_map(|(name, kind)| Some((name.into_string().ok()?, kind)));
        let mut children: BTreeMap<_, _> = named.collect();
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

    /// Puts a scratch file at `path`, which starts as a copy of the file unless it is to be `empty`.
    pub fn begin_draft(&mut self, path: &Path, empty: bool) -> Result<Arc<Draft>, Fault> {
        // The copy is of the saved base, since the real file may change again at any moment.
        let node = self.touch(path)?.now.clone();
        let (source, attributes) = match &node {
            Node::Staged(Entry::File { attributes, .. }) => {
                ((!empty).then(|| self.open(path, &node)).transpose()?, attributes.clone())
            }
            _ if node.kind() == Kind::Absent => Default::default(),
            _ => return Err(Errno::EXIST.into()),
        };
        let appended = (!empty || node.kind() == Kind::Absent).into();
        let draft = Arc::new(Draft { attributes, appended, ..self.draft(source)? });
        self.touch(path)?.now = Node::Draft { draft: draft.clone(), mode: node.mode() };
        Ok(draft)
    }

    /// A scratch file that starts as a copy of `source`.
    pub fn draft(&self, source: Option<File>) -> Result<Draft, Fault> {
        self.quota.spend_file()?;
        Ok(Draft {
            file: self.copy(source)?,
            attributes: Attributes::default(),
            appended: false.into(),
        })
    }

    fn copy(&self, source: Option<File>) -> Result<TempPath, Fault> {
        let (mut file, path) = self.blobs.scratch().map_err(not_stored)?.into_parts();
        if let Some(source) = source {
            let size = source.metadata()?.len();
            self.quota.spend_bytes(size)?;
            io::copy(&mut source.take(size), &mut file).map_err(not_stored)?;
        }
        Ok(path)
    }

    /// Puts `now` at `path`, and returns what was there, in a form that can be put elsewhere.
    pub fn replace(&mut self, path: &Path, now: Node) -> Result<Node, Fault> {
        if !self.top.contains_key(path) && !matches!(now, Node::Draft { .. }) {
            self.quota.spend_file()?;
        }
        let was = std::mem::replace(&mut self.touch(path)?.now, now);
        if let Node::Draft { draft, .. } = &was {
            draft.appended.store(false, Relaxed);
        }
        Ok(was)
    }

    /// The call's own entry for `path`. From here on, the real file no longer shows through.
    fn touch(&mut self, path: &Path) -> Result<&mut Touched, Fault> {
        self.passed = None;
        if !self.top.contains_key(path) {
            let before = match self.stage.find(path) {
                Some(change) => change.clone(),
                None => self.save_base(path)?,
            };
            self.top.insert(path.into(), Touched { now: Node::Staged(before.now.clone()), before });
        }
        Ok(self.top.get_mut(path).expect("it is there"))
    }

    fn save_base(&mut self, path: &Path) -> Result<Change, Fault> {
        let seen = self.stage.seen.get(path).map(|file| file.inode);
        let metadata = self.disk.metadata(path)?;
        self.has_lost_race |= !self.reads.note(path, metadata.as_ref());
        let unchanged =
            |base: Entry, raced| Change { now: base.clone(), base, raced, appended: true };
        let Some(metadata) = metadata else { return Ok(unchanged(Entry::Absent, seen.is_some())) };
        let base = match kind_of(metadata.file_type()) {
            Kind::Folder => Entry::Folder { mode: Some(permissions(&metadata)) },
            Kind::Link => Entry::Link { target: self.disk.link_target(path)? },
            _ => {
                let source = self.disk.open(path)?;
                let attributes = Attributes::of(&source);
                let content = self.blobs.keep(&self.copy(Some(source))?).map_err(not_stored)?;
                Entry::File { content, mode: Some(permissions(&metadata)), attributes }
            }
        };
        let is_newer = !base.is_folder() && self.is_newer(&metadata);
        Ok(unchanged(base, is_newer || seen.is_some_and(|inode| inode != metadata.ino())))
    }

    /// The size and time of change of a staged file.
    pub fn stored_metadata(&self, node: &Node) -> io::Result<Option<fs::Metadata>> {
        match node {
            Node::Staged(Entry::File { content, .. }) => {
                fs::metadata(self.blobs.path(content)).map(Some)
            }
            Node::Draft { draft, .. } => fs::metadata(&draft.file).map(Some),
            _ => Ok(None),
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.top.is_empty()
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

/// A file's `ctime`, from its seconds and nanoseconds.
pub fn changed_at(seconds: i64, nanoseconds: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32)
}
