//! What one call may see and change.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cap_std::fs::{Metadata, MetadataExt};

use super::globs::{Globs, Scope};
use super::links::{PrivateAliases, shared_inode};
use super::names::is_private;

/// A real folder, as a guest finds it.
#[derive(Clone)]
pub struct Mount {
    pub guest_path: String,
    /// With no `.` and no doubled slash, as paths are compared by their bytes.
    pub root: PathBuf,
    pub read: Scope,
    pub write: Scope,
}

#[derive(Default)]
pub struct Access {
    pub mounts: Vec<Mount>,
    /// Private files that the user has named.
    pub revealed: Globs,
    /// Tackroom's own data, which nothing reveals.
    pub home: PathBuf,
}

/// An operation that a real folder would have allowed. Paths are relative to the mount's root.
#[derive(Clone, Debug, PartialEq)]
pub enum FileRefusal {
    Read {
        root: PathBuf,
        path: PathBuf,
    },
    Write {
        root: PathBuf,
        path: PathBuf,
    },
    Private(PathBuf),
    OwnData,
    /// The path as the guest gave it.
    Outside(String),
    HardLink,
}

impl Access {
    /// Judges the last component of `path`. Those before it have been judged on the way there.
    pub(super) fn may_read(
        &self,
        mount: &Mount,
        path: &Path,
        is_folder: bool,
    ) -> Result<(), FileRefusal> {
        let relative = mount.relative(path);
        if self.is_own_data(path) && !self.is_in_home(mount) {
            return Err(FileRefusal::OwnData);
        }
        // Revealing one file opens the way to it, so its neighbours must be judged by that way.
        let judged = if self.revealed.is_empty() { 1 } else { usize::MAX };
        let mut way = path.ancestors().take_while(|step| *step != mount.root).take(judged);
        if way.any(|step| is_private(step, is_folder || step != path))
            && !self.is_exempt(mount, path, is_folder)
        {
            return Err(FileRefusal::Private(relative.into()));
        }
        let refusal = || FileRefusal::Read { root: mount.root.clone(), path: relative.into() };
        mount.read.admits(relative, is_folder).ok_or_else(refusal)
    }

    pub(super) fn may_write(
        &self,
        mount: &Mount,
        path: &Path,
        is_folder: bool,
    ) -> Result<(), FileRefusal> {
        let relative = mount.relative(path);
        if !mount.write.admits(relative, is_folder) {
            return Err(FileRefusal::Write { root: mount.root.clone(), path: relative.into() });
        }
        self.may_read(mount, path, is_folder)
    }

    /// Refuses what a private name leads to. `aliases` lasts for one call, and is found on first use.
    pub(super) fn refuse_alias(
        &self,
        aliases: &OnceLock<PrivateAliases>,
        mount: &Mount,
        path: &Path,
        metadata: Option<&Metadata>,
    ) -> Result<(), FileRefusal> {
        let aliases = aliases.get_or_init(|| {
            let is_users = |it: &&Mount| !it.read.granted.is_empty() && !self.is_in_home(it);
            let roots: BTreeSet<_> =
                self.mounts.iter().filter(is_users).map(|it| &*it.root).collect();
            PrivateAliases::find(roots, Some(&self.home))
        });
        let inode = || match metadata {
            Some(metadata) => Some((metadata.dev(), metadata.ino())),
            None => shared_inode(&path.symlink_metadata().ok()?),
        };
        let mut names = aliases.names_of(path, inode);
        let is_hidden = names.any(|name| !self.revealed.covers(name))
            && !self.is_exempt(mount, path, metadata.is_some_and(Metadata::is_dir));
        (!is_hidden).ok_or_else(|| FileRefusal::Private(mount.relative(path).into()))
    }

    /// Whether `path` may be seen even if it is private.
    pub(super) fn is_exempt(&self, mount: &Mount, path: &Path, is_folder: bool) -> bool {
        let relative = mount.relative(path);
        let leads_there = |revealed: &String| Path::new(revealed).starts_with(relative);
        self.revealed.covers(relative)
            || (is_folder && self.revealed.patterns().iter().any(leads_there))
            || self.is_in_home(mount)
    }

    /// Only the host mounts anything inside the data folder, and that belongs to the skill.
    fn is_in_home(&self, mount: &Mount) -> bool {
        mount.root != self.home && mount.root.starts_with(&self.home)
    }

    /// Case is folded, for file systems that ignore it.
    fn is_own_data(&self, path: &Path) -> bool {
        let mut parts = path.iter();
        self.home.iter().all(|own| {
            parts.next().is_some_and(|part| {
                let upper = |it: &OsStr| it.to_string_lossy().to_uppercase();
                own.eq_ignore_ascii_case(part)
                    || (!(own.is_ascii() && part.is_ascii()) && upper(own) == upper(part))
            })
        })
    }
}

impl Mount {
    pub(super) fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        within(&self.root, path).expect("resolved paths stay in their mount")
    }
}

/// `Path::strip_prefix` for a path that was built from `folder`. A search spends a tenth of its
/// time in that, which parses both.
pub(super) fn within<'p>(folder: &Path, path: &'p Path) -> Option<&'p Path> {
    let folder = folder.as_os_str().as_bytes();
    match path.as_os_str().as_bytes().strip_prefix(folder.trim_suffix(b"/"))? {
        [b'/', rest @ ..] | rest @ [] => Some(Path::new(OsStr::from_bytes(rest))),
        _ => None,
    }
}
