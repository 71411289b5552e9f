//! The staged workspace as real files, for native programs, and the way back into a layer.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::layer::Entry;
use super::overlayfs;
use super::survey::{is_generated, is_secret};
use super::tree::{Kind, Node, Tree};
use super::{Fault, Globs, Layer, Quota, Stage};
use crate::store::{Blobs, Store, private_folder};

const SCRATCH: &str = "tackroom-command-";

/// Without the private files. It is thrown away when it is dropped.
pub struct Replica {
    workspace: PathBuf,
    stage: Stage,
    revealed: Globs,
    blobs: Blobs,
    home: PathBuf,
    scratch: TempDir,
    _lock: File,
    /// The private files that were left out.
    pub withheld: Vec<PathBuf>,
    /// For a whole copy, a time after it was made. `None` for an overlay.
    copied: Option<SystemTime>,
}

/// The folders of an overlay mount, beside [`Replica::written`].
pub struct Overlay<'a> {
    pub real: &'a Path,
    pub staged: PathBuf,
    pub work: PathBuf,
}

impl Replica {
    /// An overlay holds only what differs from the real folder. Otherwise all of that is copied.
    pub fn new(
        workspace: PathBuf,
        stage: Stage,
        revealed: Globs,
        store: &Store,
        as_overlay: bool,
    ) -> io::Result<Self> {
        let (home, blobs) = (store.home().to_owned(), store.blobs.clone());
        // The layers of an overlay must not lie inside one another.
        let place =
            if home.starts_with(&workspace) { std::env::temp_dir() } else { home.join("tmp") };
        private_folder(&place)?;
        sweep(&place)?;
        let private = Permissions::from_mode(0o700);
        let scratch = tempfile::Builder::new()
            .prefix(SCRATCH)
            .permissions(private)
            .tempdir_in(place.canonicalize()?)?;
        let _lock = File::open(scratch.path())?;
        _lock.lock()?;
        for name in ["staged", "written", "work"] {
            fs::create_dir(scratch.path().join(name))?;
        }
        let copied = (!as_overlay).then_some(SystemTime::UNIX_EPOCH);
        let mut replica = Self {
            workspace,
            stage,
            revealed,
            blobs,
            home,
            scratch,
            _lock,
            withheld: Vec::new(),
            copied,
        };
        let into = replica.overlay().map_or(replica.written(), |it| it.staged);
        replica.lay_real_files(&into)?;
        replica.lay_stage(&into)?;
        if let Some(copied) = &mut replica.copied {
            // File times move in ticks of up to 10 ms.
            *copied = SystemTime::now();
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(replica)
    }

    pub fn overlay(&self) -> Option<Overlay<'_>> {
        let [staged, work] = ["staged", "work"].map(|name| self.scratch.path().join(name));
        self.copied.is_none().then_some(Overlay { real: &self.workspace, staged, work })
    }

    /// Where a program's writes land.
    pub fn written(&self) -> PathBuf {
        self.scratch.path().join("written")
    }

    fn lay_real_files(&mut self, into: &Path) -> io::Result<()> {
        let (mut walk, mut generated) =
            (WalkDir::new(&self.workspace).min_depth(1).into_iter(), None);
        while let Some(entry) = walk.next() {
            // What this user cannot list, their programs cannot either.
            let Ok(entry) = entry else { continue };
            let (path, kind) = (entry.path(), entry.file_type());
            let target = into.join(self.relative(path));
            generated.take_if(|folder: &mut PathBuf| !path.starts_with(folder));
            // A socket would lead out of the sandbox.
            let is_special = !kind.is_dir() && !kind.is_file() && !kind.is_symlink();
            let is_withheld = generated.is_none()
                && is_secret(path, kind.is_dir())
                && !self.revealed.covers(self.relative(path));
            let is_hidden = is_special || is_withheld || path == self.home;
            if kind.is_dir() && generated.is_none() && is_generated(path) {
                generated = Some(path.to_owned());
            }
            if is_withheld {
                self.withheld.push(self.relative(path).into());
            }
            match self.copied {
                _ if is_hidden => self.hide(&target)?,
                None => {}
                Some(_) if kind.is_dir() => fs::create_dir(&target)?,
                Some(_) if kind.is_symlink() => symlink(fs::read_link(path)?, &target)?,
                Some(_) => _ = fs::copy(path, &target)?,
            }
            if kind.is_dir() && (is_hidden || (generated.is_some() && self.copied.is_none())) {
                walk.skip_current_dir();
            }
        }
        Ok(())
    }

    fn lay_stage(&self, into: &Path) -> io::Result<()> {
        let mut closed: Option<PathBuf> = None;
        for (path, change) in self.stage.all().split_off(&self.workspace).0 {
            // What lay in a folder that has gone has gone with it.
            if closed.as_ref().is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            let target = into.join(self.relative(&path));
            closed = (!change.now.is_folder()).then_some(path);
            make_way(&target)?;
            match (target.symlink_metadata().map(|it| it.is_dir()), change.now.is_folder()) {
                (Ok(true), true) => continue,
                (Ok(true), false) => fs::remove_dir_all(&target)?,
                (Ok(false), _) => fs::remove_file(&target)?,
                (Err(_), _) => {}
            }
            match change.now {
                Entry::Absent => self.hide(&target)?,
                Entry::Folder { .. } => fs::create_dir(&target)?,
                Entry::Link { target: link } => symlink(link, &target)?,
                Entry::File { content, mode } => {
                    fs::copy(self.blobs.path(&content), &target)?;
                    fs::set_permissions(&target, Permissions::from_mode(mode.unwrap_or(0o644)))?;
                }
            }
        }
        Ok(())
    }

    fn hide(&self, target: &Path) -> io::Result<()> {
        if self.copied.is_none() {
            make_way(target)?;
            overlayfs::white_out(target)?;
        }
        Ok(())
    }

    /// What a program changed, without private files, dependencies and caches.
    pub fn changes(self, quota: Quota, since: SystemTime) -> Result<Layer, Fault> {
        let mut tree = Tree::new(self.stage.clone(), self.blobs.clone(), quota, since);
        self.collect(&mut tree, &self.workspace, self.copied.is_some())?;
        Ok(tree.seal()?)
    }

    /// With `is_whole`, what the written folder lacks has been removed.
    fn collect(&self, tree: &mut Tree, folder: &Path, is_whole: bool) -> Result<(), Fault> {
        let written = self.written().join(self.relative(folder));
        let is_whole = is_whole || overlayfs::is_opaque(&written);
        if is_whole {
            for name in tree.children(folder)?.keys() {
                if written.join(name).symlink_metadata().is_err() {
                    self.remove(tree, &folder.join(name))?;
                }
            }
        }
        for entry in fs::read_dir(&written)? {
            let entry = entry?;
            let (source, path) = (entry.path(), folder.join(entry.file_name()));
            let (metadata, found) = (entry.metadata()?, tree.node(&path)?.kind());
            if self.is_left_alone(&path, found == Kind::Folder || metadata.is_dir())
                || is_generated(&source)
                || found == Kind::Special
            {
                continue;
            }
            let is_old = self.copied.is_some_and(|copied| has_not_changed_since(&metadata, copied));
            if found == Kind::Folder && !metadata.is_dir() || metadata.file_type().is_char_device()
            {
                self.remove(tree, &path)?;
                if !metadata.file_type().is_char_device() && !tree.children(&path)?.is_empty() {
                    let folder = self.relative(&path).display();
                    return Err(io::Error::other(format!(
                        "{folder} holds private files, so it cannot be replaced"
                    ))
                    .into());
                }
            }
            if metadata.is_dir() {
                if found != Kind::Folder {
                    tree.replace(&path, Node::Staged(Entry::Folder { mode: None }))?;
                }
                self.collect(tree, &path, is_whole)?;
            } else if metadata.is_symlink() && !(is_old && found == Kind::Link) {
                let target = fs::read_link(&source)?.to_string_lossy().into();
                tree.replace(&path, Node::Staged(Entry::Link { target }))?;
            } else if metadata.is_file() && !(is_old && found == Kind::File) {
                let draft = Arc::new(tree.draft(Some(File::open(&source)?))?);
                tree.replace(
                    &path,
                    Node::Draft { draft, mode: Some(metadata.permissions().mode() & 0o777) },
                )?;
            }
        }
        Ok(())
    }

    fn remove(&self, tree: &mut Tree, path: &Path) -> Result<(), Fault> {
        let kind = tree.node(path)?.kind();
        if kind == Kind::Absent || self.is_left_alone(path, kind == Kind::Folder) {
            return Ok(());
        } else if kind == Kind::Folder {
            tree.children(path)?.keys().try_for_each(|name| self.remove(tree, &path.join(name)))?;
        }
        tree.replace(path, Node::ABSENT).map(drop)
    }

    fn is_left_alone(&self, path: &Path, is_folder: bool) -> bool {
        path == self.home
            || path.to_str().is_none()
            || is_secret(path, is_folder)
            || is_generated(path)
    }

    fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.workspace).expect("it is in the workspace")
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        discard(self.scratch.path());
    }
}

/// Removes the scratch folders of processes that were killed.
fn sweep(place: &Path) -> io::Result<()> {
    for entry in fs::read_dir(place)?.flatten() {
        // A new one may not have been locked yet.
        let is_old =
            || Some(entry.metadata().ok()?.modified().ok()?.elapsed().ok()?.as_secs() > 60);
        if entry.file_name().as_encoded_bytes().starts_with(SCRATCH.as_bytes())
            && is_old() == Some(true)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            discard(&entry.path());
        }
    }
    Ok(())
}

fn discard(scratch: &Path) {
    // The kernel leaves this folder with no permissions, which would stop its removal.
    _ = fs::set_permissions(scratch.join("work/work"), Permissions::from_mode(0o700));
    _ = fs::remove_dir_all(scratch);
}

fn has_not_changed_since(metadata: &fs::Metadata, time: SystemTime) -> bool {
    use std::os::unix::fs::MetadataExt;
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32)
        <= time
}

/// Makes the folders that lead to `target`. A link among them could lead anywhere, so it fails.
fn make_way(target: &Path) -> io::Result<()> {
    let Some(parent) = target.parent() else { return Ok(()) };
    match parent.symlink_metadata() {
        Ok(found) if found.is_dir() && parent.canonicalize()? == parent => Ok(()),
        Ok(_) => Err(io::ErrorKind::NotADirectory.into()),
        Err(_) => make_way(parent).and_then(|()| fs::create_dir(parent)),
    }
}
