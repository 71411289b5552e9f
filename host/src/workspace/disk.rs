//! The real file system, reached without ever following a link.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use rustix::io::Errno;

use super::names::IN_TRANSIT;
use super::tree::{Kind, kind_of};
use crate::error::usage;

/// Keeps the folders on the way to the last path open, since the next path is usually near it.
#[derive(Default)]
pub struct Disk {
    trail: Vec<(OsString, Dir)>,
    /// The last path, and its place in the trail.
    reached: Option<(OsString, usize)>,
}

impl Disk {
    pub fn folder(&mut self, path: &Path) -> io::Result<&Dir> {
        let reached = match self.reached.take().filter(|(last, _)| last == path.as_os_str()) {
            Some(same) => same,
            None => (path.into(), self.walk(path)?),
        };
        Ok(&self.trail[self.reached.insert(reached).1].1)
    }

    fn walk(&mut self, path: &Path) -> io::Result<usize> {
        let mut depth: usize = 0;
        for component in path.components() {
            let name = component.as_os_str();
            if self.trail.get(depth).is_none_or(|(open, _)| open != name) {
                self.trail.truncate(depth);
                let folder = match (component, self.trail.last()) {
                    (Component::Normal(_), Some((_, parent))) => parent.open_dir_nofollow(name)?,
                    (Component::RootDir, None) => {
                        Dir::open_ambient_dir(name, cap_std::ambient_authority())?
                    }
                    _ => return Err(Errno::INVAL.into()),
                };
                self.trail.push((name.into(), folder));
            }
            depth += 1;
        }
        Ok(depth.checked_sub(1).ok_or(Errno::INVAL)?)
    }

    pub fn parent<'p>(&mut self, path: &'p Path) -> io::Result<(&Dir, &'p OsStr)> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => Ok((self.folder(parent)?, name)),
            _ => Ok((self.folder(path)?, OsStr::new("."))),
        }
    }

    /// `None` when nothing is there, or the way to it leads through a file or a link.
    pub fn metadata(&mut self, path: &Path) -> io::Result<Option<Metadata>> {
        unless_missing(self.parent(path).and_then(|(parent, name)| parent.symlink_metadata(name)))
    }

    /// What a folder holds, apart from the temporary files of an apply. A missing one holds nothing.
    pub fn list(&mut self, folder: &Path) -> io::Result<BTreeMap<OsString, Kind>> {
        let mut entries = BTreeMap::new();
        let listing = unless_missing(self.folder(folder).and_then(Dir::entries))?;
        for entry in listing.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name();
            if !name.as_encoded_bytes().starts_with(IN_TRANSIT.as_bytes()) {
                entries.insert(name, kind_of(entry.file_type()?));
            }
        }
        Ok(entries)
    }

    pub fn link_target(&mut self, path: &Path) -> io::Result<String> {
        let (parent, name) = self.parent(path)?;
        parent.read_link_contents(name)?.into_string().map_err(|_| Errno::ILSEQ.into())
    }

    /// Opens a regular file. A FIFO or a device swapped in for one fails, and does not block.
    pub fn open(&mut self, path: &Path) -> io::Result<File> {
        let (parent, name) = self.parent(path)?;
        let mut options = OpenOptions::new();
        options.read(true).nonblock(true).follow(FollowSymlinks::No);
        let file = parent.open_with(name, &options)?.into_std();
        if file.metadata()?.is_file() { Ok(file) } else { Err(Errno::NOTSUP.into()) }
    }
}

/// A folder that the user named, as a path that has no links in it and that WASI can spell.
pub fn real_folder(path: &Path) -> anyhow::Result<PathBuf> {
    let wrong = |why: &dyn Display| usage!("cannot use the folder {}: {why}", path.display());
    let real = path.canonicalize().map_err(|error| wrong(&error))?;
    match (real.is_dir(), real.to_str()) {
        (false, _) => Err(wrong(&"it is not a folder")),
        (_, None) => Err(wrong(&"its path is not UTF-8")),
        _ => Ok(real),
    }
}

pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            _ => Err(error),
        },
    }
}

pub fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
