//! What a native program has changed in a replica, as a layer.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use walkdir::WalkDir;

use super::attributes::Attributes;
use super::file::Draft;
use super::layer::Entry;
use super::survey::is_generated;
use super::tree::{Kind, Node, Tree, changed_at};
use super::{Fault, Layer, Quota, ReadSet, Replica, Sealed, overlayfs};
use crate::store::Digest;

struct ReadBack<'a> {
    replica: &'a Replica,
    tree: Tree,
    /// Dependency and cache folders that were changed. Those changes are dropped.
    dropped: Vec<PathBuf>,
    notes: Vec<String>,
}

impl Replica {
    /// It fails if a change to the user's own files cannot be kept.
    pub fn changes(self, quota: Quota, since: SystemTime) -> Result<(Sealed, ReadSet), Fault> {
        let tree = Tree::new(self.stage.clone(), self.blobs.clone(), quota, since);
        let mut reading = ReadBack { replica: &self, tree, dropped: Vec::new(), notes: Vec::new() };
        reading.folder(&self.workspace, self.copied.is_some())?;
        let mut sealed = reading.tree.seal()?;
        reading.require_nothing_moved_into_dropped(&sealed.changes)?;

        let names = reading.dropped.iter().filter(|it| !it.ends_with("__pycache__"));
        let names: Vec<_> = names.take(8).map(|it| self.relative(it).to_string_lossy()).collect();
        sealed.notes.append(&mut reading.notes);
        if !names.is_empty() {
            let names = names.join(", ");
            sealed.notes.push(format!("Changes to dependencies and caches are not kept: {names}."));
        }
        Ok((sealed, reading.tree.take_reads()))
    }
}

impl ReadBack<'_> {
    /// With `is_whole`, what the written folder lacks has been removed.
    fn folder(&mut self, folder: &Path, is_whole: bool) -> Result<(), Fault> {
        let written = self.written(folder);
        let is_replaced = overlayfs::is_opaque(&written);
        let is_whole = is_whole || is_replaced;
        if is_whole {
            let mut stays = false;
            for name in self.tree.children(folder)?.keys() {
                if written.join(name).symlink_metadata().is_err() {
                    stays |= !self.remove(&folder.join(name))?;
                }
            }
            if stays && is_replaced {
                let folder = self.replica.relative(folder).display();
                self.notes.push(format!(
                    "{folder} was made anew, and its private files are still in it."
                ));
            }
        }
        for entry in fs::read_dir(&written)? {
            let entry = entry?;
            self.entry(&folder.join(entry.file_name()), &entry.metadata()?, is_whole)?;
        }
        Ok(())
    }

    fn entry(&mut self, path: &Path, metadata: &Metadata, is_whole: bool) -> Result<(), Fault> {
        let (source, found) = (self.written(path), self.tree.node(path)?.kind());
        if path == self.replica.home || found == Kind::Special {
            return Ok(());
        } else if is_generated(path) || (found != Kind::Folder && is_generated(&source)) {
            if self.changed_below(path).next().is_some() {
                self.dropped.push(path.into());
            }
            return Ok(());
        } else if path.to_str().is_none() {
            return self.require_unchanged(path, "has a name that is not UTF-8");
        } else if self.replica.is_private(path, found == Kind::Folder || metadata.is_dir()) {
            return self.require_unchanged(path, "is private");
        }

        let is_whiteout = metadata.file_type().is_char_device();
        if is_whiteout || (found == Kind::Folder && !metadata.is_dir()) {
            self.remove(path)?;
        }
        let (is_old, mode) = (!self.is_new(metadata), Some(metadata.mode() & 0o777));
        if metadata.is_dir() {
            if found != Kind::Folder {
                self.tree.replace(path, Node::Staged(Entry::Folder { mode }))?;
            }
            self.folder(path, is_whole)?;
        } else if metadata.is_symlink() && !(is_old && found == Kind::Link) {
            let target = fs::read_link(&source)?.to_string_lossy().into();
            self.tree.replace(path, Node::Staged(Entry::Link { target }))?;
        } else if metadata.is_file() && !(is_old && found == Kind::File) {
            let file = File::open(&source)?;
            let draft = Draft { attributes: Attributes::of(&file), ..self.tree.draft(Some(file))? };
            self.tree.replace(path, Node::Draft { draft: Arc::new(draft), mode })?;
        }
        Ok(())
    }

    /// Returns `false` for a private entry. The program never saw that, so it stays.
    fn remove(&mut self, path: &Path) -> Result<bool, Fault> {
        let kind = self.tree.node(path)?.kind();
        if kind == Kind::Absent {
            return Ok(true);
        } else if is_generated(path) {
            self.dropped.push(path.into());
            return Ok(true);
        } else if path == self.replica.home || self.replica.is_private(path, kind == Kind::Folder) {
            let was_shown = self.replica.is_revealed(path) && path != self.replica.home;
            return if was_shown { Err(self.not_kept(path, "is private")) } else { Ok(false) };
        } else if kind == Kind::Folder {
            for name in self.tree.children(path)?.keys() {
                self.remove(&path.join(name))?;
            }
        }
        self.tree.replace(path, Node::ABSENT).map(|_| true)
    }

    fn require_unchanged(&self, path: &Path, why: &str) -> Result<(), Fault> {
        // Git refreshes its index even in commands that only read.
        let is_unchanged = self.changed_below(path).all(|(file, _)| file.ends_with(".git/index"));
        is_unchanged.ok_or_else(|| self.not_kept(path, why))
    }

    /// Otherwise the file would be removed from its place, and dropped from the new one.
    fn require_nothing_moved_into_dropped(&self, changes: &Layer) -> Result<(), Fault> {
        let mut removed = Vec::new();
        for (path, change) in changes.0.iter().filter(|(_, it)| it.now == Entry::Absent) {
            let before = self.tree.stage.find(path).map_or(&change.base, |staged| &staged.now);
            if let Some(digest) = before.content() {
                removed.push((self.tree.blobs.path(&digest).metadata()?.len(), digest, path));
            }
        }
        let kept: HashSet<_> = changes.0.values().filter_map(|it| it.now.content()).collect();
        removed.retain(|(size, digest, _)| *size > 0 && !kept.contains(digest));
        let mut by_size = HashMap::<_, Vec<_>>::new();
        for (size, digest, path) in &removed {
            by_size.entry(size).or_default().push((digest, path));
        }
        let by_name: HashMap<_, _> =
            removed.iter().map(|(.., path)| (path.file_name(), path)).collect();

        for folder in self.dropped.iter().filter(|_| !removed.is_empty()) {
            for (file, metadata) in self.changed_below(folder) {
                // On its way it may have become `NAME.gz`, say.
                let mut origin =
                    [file.file_name(), file.file_stem()].iter().find_map(|it| by_name.get(it));
                if let Some(alike) = by_size.get(&metadata.len()).filter(|_| metadata.is_file()) {
                    let digest = Digest::of_reader(File::open(&file)?)?;
                    origin = origin.or(alike.iter().find(|it| *it.0 == digest).map(|it| &it.1));
                }
                if let Some(path) = origin {
                    let folder = self.replica.relative(folder).display();
                    let why = format!("was moved into {folder}, a dependency or cache folder");
                    return Err(self.not_kept(path, &why));
                }
            }
        }
        Ok(())
    }

    /// What the program wrote at or below `path`, apart from folders.
    fn changed_below(&self, path: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
        let entries =
            WalkDir::new(self.written(path)).follow_root_links(false).into_iter().flatten();
        let entries = entries
            .filter_map(|it| Some((it.path().to_owned(), it.path().symlink_metadata().ok()?)));
        entries.filter(|(_, metadata)| !metadata.is_dir() && self.is_new(metadata))
    }

    /// An overlay holds only what is new. A copy holds everything.
    fn is_new(&self, metadata: &Metadata) -> bool {
        let changed = changed_at(metadata.ctime(), metadata.ctime_nsec());
        self.replica.copied.is_none_or(|copied| changed > copied)
    }

    fn written(&self, path: &Path) -> PathBuf {
        self.replica.written().join(self.replica.relative(path))
    }

    fn not_kept(&self, path: &Path, why: &str) -> Fault {
        let path = self.replica.relative(path).display();
        io::Error::other(format!("{path} {why}, so the change to it would be lost")).into()
    }
}
