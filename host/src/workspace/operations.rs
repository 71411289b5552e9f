//! The file operations of one call, with the rules of a real folder.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::io::Errno;

use super::layer::Entry;
use super::names::{is_private, is_private_key};
use super::resolve::{Folder, Purpose, Resolved, check_length, check_spelling, resolve};
use super::tree::{Kind, Node, Tree};
use super::{Access, Fault, FileRefusal, Mount, OpenFile, Quota, ReadSet, Sealed, Seen, Stage};
use crate::store::Blobs;

const OWNER_MAY_WRITE: u32 = 0o200;

/// The files as one call sees them.
pub struct View {
    tree: Tree,
    access: Arc<Access>,
}

#[derive(Clone, Copy, Default)]
pub struct Open {
    pub follow: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub truncate: bool,
    pub folder_only: bool,
}

pub enum Opened {
    Folder(Folder),
    File(OpenFile),
}

pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub modified: SystemTime,
    pub identity: u64,
}

impl View {
    /// `since` is when the work began: a real file newer than that is marked if it is written.
    pub fn new(
        access: Arc<Access>,
        stage: Stage,
        blobs: Blobs,
        quota: Quota,
        since: SystemTime,
    ) -> Self {
        Self { tree: Tree::new(stage, blobs, quota, since), access }
    }

    /// Each mount's root, with the path that guests know it by.
    pub fn roots(&self) -> impl Iterator<Item = (Folder, &str)> {
        (self.access.mounts.iter().enumerate())
            .map(|(mount, it)| (Folder { mount, path: it.root.clone() }, it.guest_path.as_str()))
    }

    /// Takes all that the call has changed and seen.
    pub fn take(&mut self) -> Self {
        Self { tree: self.tree.take(), access: self.access.clone() }
    }

    pub fn take_seen(&mut self) -> Seen {
        std::mem::take(&mut self.tree.seen)
    }

    /// For a call that no model has made, whose only view of the files is its own.
    pub fn rely_on_own_reads(&mut self) {
        self.tree.stage.saw(&self.tree.seen);
    }

    pub fn has_lost_race(&self) -> bool {
        self.tree.has_lost_race
    }

    pub fn has_changes(&self) -> bool {
        self.tree.has_changes()
    }

    pub fn take_reads(&mut self) -> ReadSet {
        self.tree.take_reads()
    }

    pub fn seal(&mut self) -> io::Result<Sealed> {
        self.tree.seal()
    }

    pub fn stat(&mut self, at: &Folder, path: &str, follow: bool) -> Result<Stat, Fault> {
        // With no grant a guest may still enter a mount, so that only real attempts are reported.
        if path == "." && at.path == self.mount(at).root {
            return Ok(Stat {
                kind: Kind::Folder,
                size: 0,
                modified: self.tree.since,
                identity: identity(&at.path),
            });
        }
        let Resolved { path, node, .. } = self.existing(at, path, purpose(follow, path))?;
        let (size, modified) = match (&node, self.tree.stored_metadata(&node)?) {
            (Node::Live(real), _) => (real.len(), real.modified().ok().map(|it| it.into_std())),
            (_, Some(stored)) => (stored.len(), stored.modified().ok()),
            (Node::Staged(Entry::Link { target }), _) => (target.len() as u64, None),
            _ => (0, None),
        };
        let modified = modified.unwrap_or(self.tree.since);
        Ok(Stat { kind: node.kind(), size, modified, identity: identity(&path) })
    }

    pub fn list(&mut self, folder: &Folder) -> Result<Vec<(String, Kind)>, Fault> {
        let Resolved { path, .. } = self.existing(folder, ".", Purpose::Target)?;
        self.visible_children(folder, &path)
    }

    pub fn open(&mut self, at: &Folder, path: &str, how: Open) -> Result<Opened, Fault> {
        let follow = how.follow && !(how.create && how.exclusive);
        let found = match self.resolve(at, path, purpose(follow, path)) {
            // Asking for read access alone would lead only to a second refusal.
            Err(Fault::Refused(FileRefusal::Read { root, path })) if how.write => {
                return Err(FileRefusal::Write { root, path }.into());
            }
            found => found?,
        };
        let changes = how.write || how.truncate;
        match found.node.kind() {
            Kind::Absent if !how.create => Err(Errno::NOENT.into()),
            Kind::Absent if found.folder_only || how.folder_only => Err(Errno::ISDIR.into()),
            Kind::Absent => self.open_for_writing(at, found, true),
            _ if how.create && how.exclusive => Err(Errno::EXIST.into()),
            Kind::Folder if changes || how.create => Err(Errno::ISDIR.into()),
            Kind::Folder => Ok(Opened::Folder(Folder { mount: at.mount, path: found.path })),
            _ if how.folder_only => Err(Errno::NOTDIR.into()),
            Kind::File if changes => self.open_for_writing(at, found, how.truncate),
            Kind::File => {
                let file = self.content(at, &found.path, &found.node)?;
                Ok(Opened::File(OpenFile::for_reading(file, identity(&found.path))))
            }
            Kind::Link | Kind::Special => Err(Errno::LOOP.into()),
        }
    }

    fn open_for_writing(
        &mut self,
        at: &Folder,
        found: Resolved,
        empty: bool,
    ) -> Result<Opened, Fault> {
        let Resolved { path, node, .. } = found;
        self.may_change(at, &path, &node, false)?;
        if node.mode().is_some_and(|mode| mode & OWNER_MAY_WRITE == 0) {
            return Err(Errno::ACCESS.into());
        }
        let draft = match node {
            Node::Draft { draft, .. } => draft,
            _ => self.tree.begin_draft(&path, empty)?,
        };
        let file = OpenFile::for_writing(draft, self.tree.quota.clone(), identity(&path))?;
        if empty {
            file.resize(0)?;
        }
        Ok(Opened::File(file))
    }

    pub fn make_folder(&mut self, at: &Folder, path: &str) -> Result<(), Fault> {
        let found = self.vacant(at, path)?;
        self.may_change(at, &found.path, &found.node, true)?;
        self.tree.replace(&found.path, Node::Staged(Entry::Folder { mode: None })).map(drop)
    }

    pub fn make_link(&mut self, at: &Folder, path: &str, target: &str) -> Result<(), Fault> {
        check_spelling(target)?;
        let found = self.vacant(at, path)?;
        if found.folder_only {
            return Err(Errno::NOENT.into());
        }
        self.may_change(at, &found.path, &found.node, false)?;
        self.check_link(at, &found.path, target)?;
        self.tree
            .replace(&found.path, Node::Staged(Entry::Link { target: target.into() }))
            .map(drop)
    }

    pub fn read_link(&mut self, at: &Folder, path: &str) -> Result<String, Fault> {
        let Resolved { path, node, .. } = self.existing(at, path, Purpose::Entry)?;
        Ok(self.tree.link_target(&path, &node)?)
    }

    pub fn remove_file(&mut self, at: &Folder, path: &str) -> Result<(), Fault> {
        let Resolved { path, node, .. } = self.existing(at, path, Purpose::Entry)?;
        if node.kind() == Kind::Folder {
            return Err(Errno::ISDIR.into());
        }
        self.may_change(at, &path, &node, false)?;
        self.tree.replace(&path, Node::ABSENT).map(drop)
    }

    pub fn remove_folder(&mut self, at: &Folder, given: &str) -> Result<(), Fault> {
        let Resolved { path, node, .. } = self.existing(at, given, Purpose::Entry)?;
        self.require_entry(at, given, &path)?;
        self.require_empty_folder(at, &path, &node)?;
        self.may_change(at, &path, &node, true)?;
        self.tree.replace(&path, Node::ABSENT).map(drop)
    }

    pub fn rename(&mut self, at: &Folder, old: &str, to: &Folder, new: &str) -> Result<(), Fault> {
        let source = self.existing(at, old, Purpose::Entry)?;
        let target = self.resolve(to, new, Purpose::Entry)?;
        self.require_entry(at, old, &source.path)?;
        self.require_entry(to, new, &target.path)?;
        match (source.node.kind(), target.node.kind()) {
            _ if source.path == target.path => return Ok(()),
            _ if target.path.starts_with(&source.path) => return Err(Errno::INVAL.into()),
            _ if source.path.starts_with(&target.path) => return Err(Errno::NOTEMPTY.into()),
            (Kind::Folder, Kind::Absent) => {}
            (Kind::Folder, _) => self.require_empty_folder(to, &target.path, &target.node)?,
            _ if target.folder_only => return Err(Errno::NOTDIR.into()),
            (_, Kind::Folder) => return Err(Errno::ISDIR.into()),
            _ => {}
        }

        // Everything is checked before anything moves, so that a refusal leaves no half of it.
        let mut moves = vec![(source.path, target.path)];
        let mut checked = 0;
        while let Some((from, into)) = moves.get(checked).cloned() {
            let (node, displaced) = (self.tree.node(&from)?, self.tree.node(&into)?);
            let is_folder = node.kind() == Kind::Folder;
            check_length(&into)?;
            self.tree.quota.spend_file()?;
            self.may_change(at, &from, &node, is_folder)?;
            self.may_change(to, &into, &displaced, is_folder)?;
            if is_folder {
                // Hidden entries too, which refuse the move instead of being left behind.
                let names = self.tree.children(&from)?.into_keys();
                moves.extend(names.map(|name| (from.join(&name), into.join(name))));
            }
            checked += 1;
        }
        for (from, into) in moves {
            let moved = self.tree.replace(&from, Node::ABSENT);
            // A guest that ignored a failure here would deliver a tree with files missing.
            (moved.and_then(|node| self.tree.replace(&into, node))).map_err(
                |fault| match fault {
                    Fault::Io(error) => {
                        Fault::OverLimit(format!("could not finish a rename: {error}"))
                    }
                    other => other,
                },
            )?;
        }
        Ok(())
    }

    fn resolve(&mut self, at: &Folder, path: &str, purpose: Purpose) -> Result<Resolved, Fault> {
        resolve(&mut self.tree, &self.access, at, path, purpose)
    }

    fn existing(&mut self, at: &Folder, path: &str, purpose: Purpose) -> Result<Resolved, Fault> {
        let found = self.resolve(at, path, purpose)?;
        if found.node.kind() == Kind::Absent { Err(Errno::NOENT.into()) } else { Ok(found) }
    }

    fn vacant(&mut self, at: &Folder, path: &str) -> Result<Resolved, Fault> {
        let found = self.resolve(at, path, Purpose::Entry)?;
        if found.node.kind() == Kind::Absent { Ok(found) } else { Err(Errno::EXIST.into()) }
    }

    fn mount(&self, at: &Folder) -> &Mount {
        &self.access.mounts[at.mount]
    }

    fn visible_children(&mut self, at: &Folder, path: &Path) -> Result<Vec<(String, Kind)>, Fault> {
        let children = self.tree.children(path)?.into_iter();
        let visible = |(name, kind): &(String, Kind)| {
            let (mount, child) = (self.mount(at), path.join(name));
            self.access.may_read(mount, &child, *kind == Kind::Folder).is_ok()
                && self.access.refuse_alias(&self.tree.aliases, mount, &child, None).is_ok()
        };
        Ok(children.filter(visible).collect())
    }

    /// Opens a file, unless it is a private key under an innocent name.
    fn content(&mut self, at: &Folder, path: &Path, node: &Node) -> Result<File, Fault> {
        let file = self.tree.open(path, node)?;
        let mount = self.mount(at);
        if matches!(node, Node::Live(_)) && !self.access.is_exempt(mount, path, false) {
            let mut start = [0; 64];
            let read = file.read_at(&mut start, 0)?;
            if is_private_key(&start[..read]) {
                return Err(FileRefusal::Private(mount.relative(path).into()).into());
            }
        }
        Ok(file)
    }

    fn may_change(
        &mut self,
        at: &Folder,
        path: &Path,
        node: &Node,
        as_folder: bool,
    ) -> Result<(), Fault> {
        self.access.may_write(self.mount(at), path, as_folder)?;
        let metadata = if let Node::Live(metadata) = node { Some(metadata) } else { None };
        self.access.refuse_alias(&self.tree.aliases, self.mount(at), path, metadata)?;
        if matches!(node, Node::Live(_)) && node.kind() == Kind::File {
            self.content(at, path, node)?;
        }
        Ok(())
    }

    /// A mount's root, `.` and `..` can be neither moved nor removed.
    fn require_entry(&self, at: &Folder, given: &str, path: &Path) -> Result<(), Errno> {
        let last = given.trim_end_matches('/').rsplit('/').next();
        let is_dots = matches!(last, Some("." | ".."));
        if is_dots || path == self.mount(at).root { Err(Errno::INVAL) } else { Ok(()) }
    }

    fn require_empty_folder(&mut self, at: &Folder, path: &Path, node: &Node) -> Result<(), Fault> {
        match node.kind() {
            Kind::Folder if self.visible_children(at, path)?.is_empty() => Ok(()),
            Kind::Folder => Err(Errno::NOTEMPTY.into()),
            _ => Err(Errno::NOTDIR.into()),
        }
    }

    /// Other programs follow links with no regard for the mount. This catches the plain cases.
    /// The rest are why applying any new link needs a person's approval.
    fn check_link(&self, at: &Folder, link: &Path, target: &str) -> Result<(), FileRefusal> {
        let mount = self.mount(at);
        let mut reached: PathBuf = link.parent().unwrap_or(link).into();
        for component in Path::new(target).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if reached != mount.root => _ = reached.pop(),
                Component::Normal(name) => reached.push(name),
                _ => return Err(FileRefusal::Outside(target.into())),
            }
            if is_private(&reached, true) {
                self.access.may_read(mount, &reached, true)?;
            }
        }
        Ok(())
    }
}

/// A trailing slash names the folder behind a link.
fn purpose(follow: bool, path: &str) -> Purpose {
    if follow || path.ends_with('/') { Purpose::Target } else { Purpose::Entry }
}

fn identity(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.as_os_str().hash(&mut hasher);
    hasher.finish()
}
