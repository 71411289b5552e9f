//! The staged workspace as real files, for native programs.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::attributes::Attributes;
use super::layer::Entry;
use super::overlayfs;
use super::survey::{is_generated, is_secret};
use super::{Globs, PrivateAliases, Stage};
use crate::store::{Blobs, Store, private_folder};

const SCRATCH: &str = "tackroom-command-";

/// Without the private files. It is thrown away when it is dropped.
pub struct Replica {
    pub workspace: PathBuf,
    pub(super) stage: Stage,
    revealed: Globs,
    aliases: PrivateAliases,
    pub(super) blobs: Blobs,
    pub(super) home: PathBuf,
    scratch: TempDir,
    _lock: File,
    /// The private files that were left out.
    pub withheld: Vec<PathBuf>,
    /// For a whole copy, a time after it was made. `None` for an overlay.
    pub(super) copied: Option<SystemTime>,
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
        for name in ["staged", "written", "work", "tmp"] {
            fs::create_dir(scratch.path().join(name))?;
        }
        let copied = (!as_overlay).then_some(SystemTime::UNIX_EPOCH);
        let mut replica = Self {
            aliases: PrivateAliases::find([&*workspace], Some(&home)),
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

    /// For the temporary files of a program that has no sandbox.
    pub fn temporary(&self) -> PathBuf {
        self.scratch.path().join("tmp")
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
                && self.is_private(path, kind.is_dir())
                && !self.is_revealed(path);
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
                Some(_) if kind.is_dir() => {
                    make_folder(&target, Some(path.metadata()?.permissions().mode()))?
                }
                Some(_) if kind.is_symlink() => {
                    let link = fs::read_link(path)?;
                    let moved = link.strip_prefix(&self.workspace).map(|it| into.join(it)).ok();
                    symlink(moved.unwrap_or(link), &target)?
                }
                Some(_) => self.copy_file(path, &target, generated.as_deref())?,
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
                Entry::Folder { mode } => make_folder(&target, mode)?,
                Entry::Link { target: link } => symlink(link, &target)?,
                Entry::File { content, mode, attributes } => {
                    let mut file = File::create_new(&target)?;
                    io::copy(&mut self.blobs.open(&content)?, &mut file)?;
                    attributes.give_to(&file)?;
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

    /// `text`, with each path in the real folder moved to the copy.
    pub fn relocate(&self, text: &str) -> String {
        let [real, copy] = [&self.workspace, &self.written()].map(|it| it.display().to_string());
        let mut parts = text.split(&real);
        let mut moved = parts.next().unwrap_or_default().to_owned();
        let is_in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
        for rest in parts {
            let is_other_path = rest.starts_with(is_in_name) || moved.ends_with(is_in_name);
            moved.extend([if is_other_path { &real } else { &copy }, rest]);
        }
        moved
    }

    /// A virtual environment names its own folder in its scripts, and the project's in the files
    /// that an editable install leaves.
    fn copy_file(&self, path: &Path, target: &Path, generated: Option<&Path>) -> io::Result<()> {
        fs::copy(path, target)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let holds_paths = generated.is_some_and(|folder| {
            path.parent() == Some(&folder.join("bin"))
                || name.starts_with("__editable__")
                || [".pth", ".egg-link"].iter().any(|end| name.ends_with(end))
        });
        if let Some(Ok(text)) = holds_paths.then(|| fs::read_to_string(target))
            && self.relocate(&text) != text
        {
            fs::write(target, self.relocate(&text))?;
        }
        let (original, copy) = (File::open(path)?, File::open(target)?);
        // A copy that its owner may not write takes none.
        _ = Attributes::of(&original).give_to(&copy);
        // Build tools tell by the times what is out of date.
        copy.set_modified(original.metadata()?.modified()?)
    }

    pub(super) fn is_private(&self, path: &Path, is_folder: bool) -> bool {
        is_secret(path, is_folder) || self.aliases.names_on_disk(path).next().is_some()
    }

    pub(super) fn is_revealed(&self, path: &Path) -> bool {
        let mut names = self.aliases.names_on_disk(path).chain([self.relative(path)]);
        names.any(|name| self.revealed.covers(name))
    }

    pub(super) fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.workspace).expect("it is in the workspace")
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        discard(self.scratch.path());
    }
}

/// Its owner keeps full access, since it has yet to be filled.
fn make_folder(path: &Path, mode: Option<u32>) -> io::Result<()> {
    fs::DirBuilder::new().mode(mode.unwrap_or(0o777) | 0o700).create(path)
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

/// Makes the folders that lead to `target`. A link among them could lead anywhere, so it fails.
fn make_way(target: &Path) -> io::Result<()> {
    let Some(parent) = target.parent() else { return Ok(()) };
    match parent.symlink_metadata() {
        Ok(found) if found.is_dir() && parent.canonicalize()? == parent => Ok(()),
        Ok(_) => Err(io::ErrorKind::NotADirectory.into()),
        Err(_) => make_way(parent).and_then(|()| fs::create_dir(parent)),
    }
}
