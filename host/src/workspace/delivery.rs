//! Putting a layer into the real folders.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{
    DirBuilder, DirBuilderExt, MetadataExt, OpenOptions, OpenOptionsExt, Permissions,
    PermissionsExt,
};
use rustix::fs::{AtFlags, accessat};

use super::disk::{Disk, unless_missing};
use super::layer::{Change, Entry, Layer};
use super::names::IN_TRANSIT;
use super::tree::{Kind, kind_of, permissions};
use crate::store::{Blobs, Digest};

/// A layer that is ready to go in. Its new content is already on the disk beside its
/// destinations, so a full disk stops it before anything has changed.
///
/// Paths that are already as wanted are skipped, so after a crash a new delivery of the same
/// layer finishes the job.
pub struct Delivery<'a> {
    steps: Vec<Step<'a>>,
    /// Paths that hold neither their base nor their new entry. While there are any, nothing goes in.
    pub conflicts: Vec<PathBuf>,
    in_transit: Vec<PathBuf>,
}

struct Step<'a> {
    path: &'a Path,
    found: Entry,
    now: &'a Entry,
    parcel: Option<PathBuf>,
}

impl<'a> Delivery<'a> {
    pub fn prepare(changes: &'a Layer, blobs: &Blobs) -> io::Result<Self> {
        let mut delivery =
            Self { steps: Vec::new(), conflicts: Vec::new(), in_transit: Vec::new() };
        let mut disk = Disk::default();
        let mut parcels = Vec::new();
        for (path, change) in &changes.0 {
            let packed = delivery.pack(&mut disk, blobs, path, &change.now);
            parcels.push(packed.map_err(|error| about(path, error))?);
        }
        // Compared last, to leave the user the least time to edit a file unnoticed.
        for ((path, change), parcel) in changes.0.iter().zip(parcels) {
            match inspect(&mut disk, path).map_err(|error| about(path, error))? {
                Some(found) if found.matches(&change.now) => {}
                Some(found) if can_replace(&mut disk, changes, path, change, &found)? => {
                    require_writable_parent(&mut disk, path).map_err(|error| about(path, error))?;
                    delivery.steps.push(Step { path, found, now: &change.now, parcel });
                }
                _ => delivery.conflicts.push(path.clone()),
            }
        }
        Ok(delivery)
    }

    /// Writes a file or link under a passing name, in the nearest folder that exists.
    fn pack(
        &mut self,
        disk: &mut Disk,
        blobs: &Blobs,
        path: &Path,
        now: &Entry,
    ) -> io::Result<Option<PathBuf>> {
        if matches!(now, Entry::Absent | Entry::Folder { .. }) {
            return Ok(None);
        }
        // The same each time, so that what a crash left behind is cleared away.
        let tag = Digest::of(path.as_os_str().as_encoded_bytes()).hex();
        let name = format!("{IN_TRANSIT}{}", &tag[..16]);
        let mut nearest = None;
        for folder in path.ancestors().skip(1) {
            if let Some(open) = unless_missing(disk.folder(folder))? {
                _ = open.remove_file(&name);
                nearest.get_or_insert(folder);
            }
        }
        let parcel = nearest.expect("the root exists").join(&name);
        let replaced = disk.metadata(path)?;
        let (folder, name) = disk.parent(&parcel)?;
        self.in_transit.push(parcel.clone());
        match now {
            Entry::File { content, mode } => {
                let mut options = OpenOptions::new();
                options.write(true).create_new(true).mode(mode.unwrap_or(0o666));
                let mut file = folder.open_with(name, &options)?;
                io::copy(&mut File::open(blobs.path(content))?, &mut file)?;
                if let Some(old) = replaced {
                    // Only root can give a file away, and only then would it change hands.
                    _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
                }
                if let Some(mode) = mode {
                    file.set_permissions(Permissions::from_mode(*mode))?;
                }
                file.sync_all()?;
            }
            Entry::Link { target } => folder.symlink_contents(target, name)?,
            Entry::Absent | Entry::Folder { .. } => {}
        }
        Ok(Some(parcel))
    }

    pub fn commit(self) -> io::Result<()> {
        assert!(self.conflicts.is_empty(), "a delivery with conflicts is never committed");
        let (mut disk, mut source) = (Disk::default(), Disk::default());
        for step in self.steps.iter().rev() {
            step.clear(&mut disk).map_err(|error| about(step.path, error))?;
        }
        let mut disk = Disk::default();
        for step in &self.steps {
            step.fill(&mut disk, &mut source).map_err(|error| about(step.path, error))?;
        }
        let folders: BTreeSet<_> = self.steps.iter().filter_map(|it| it.path.parent()).collect();
        for folder in folders {
            if let Some(folder) = unless_missing(disk.folder(folder))? {
                folder.open(".")?.sync_all()?;
            }
        }
        Ok(())
    }
}

impl Drop for Delivery<'_> {
    fn drop(&mut self) {
        let mut disk = Disk::default();
        for parcel in &self.in_transit {
            _ = disk.parent(parcel).and_then(|(folder, name)| folder.remove_file(name));
        }
    }
}

impl Step<'_> {
    /// Removes what a rename cannot replace.
    fn clear(&self, disk: &mut Disk) -> io::Result<()> {
        match (&self.found, self.now) {
            (Entry::Absent, _) => Ok(()),
            (Entry::Folder { .. }, _) => {
                match disk.parent(self.path).and_then(|(at, name)| at.remove_dir(name)) {
                    // It holds entries that the work never saw, so it stays.
                    Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
                    removed => removed,
                }
            }
            (_, Entry::Absent | Entry::Folder { .. }) => {
                disk.parent(self.path).and_then(|(at, name)| at.remove_file_or_symlink(name))
            }
            _ => Ok(()),
        }
    }

    fn fill(&self, disk: &mut Disk, source: &mut Disk) -> io::Result<()> {
        if *self.now == Entry::Absent {
            return Ok(());
        }
        let (folder, name) = disk.parent(self.path)?;
        match &self.parcel {
            Some(parcel) => {
                source.parent(parcel).and_then(|(at, old)| at.rename(old, folder, name))
            }
            None => {
                // The owner keeps full access, since the folder has yet to be filled.
                let mode = if let Entry::Folder { mode: Some(mode) } = self.now {
                    mode | 0o700
                } else {
                    0o777
                };
                folder.create_dir_with(name, DirBuilder::new().mode(mode))
            }
        }
    }
}

/// A removal that fails halfway would leave the others done.
fn require_writable_parent(disk: &mut Disk, path: &Path) -> io::Result<()> {
    match unless_missing(disk.parent(path))? {
        Some((folder, _)) => {
            Ok(accessat(folder, ".", rustix::fs::Access::WRITE_OK, AtFlags::EACCESS)?)
        }
        None => Ok(()),
    }
}

/// `None` for a FIFO, socket or device.
fn inspect(disk: &mut Disk, path: &Path) -> io::Result<Option<Entry>> {
    let Some(metadata) = disk.metadata(path)? else { return Ok(Some(Entry::Absent)) };
    Ok(match kind_of(metadata.file_type()) {
        Kind::Folder => Some(Entry::Folder { mode: None }),
        Kind::Link => Some(Entry::Link { target: disk.link_target(path)? }),
        Kind::File => Some(Entry::File {
            content: Digest::of_reader(disk.open(path)?)?,
            mode: Some(permissions(&metadata)),
        }),
        Kind::Absent | Kind::Special => None,
    })
}

fn can_replace(
    disk: &mut Disk,
    all: &Layer,
    path: &Path,
    change: &Change,
    found: &Entry,
) -> io::Result<bool> {
    // Swapping a folder for a file takes two steps, and a crash can fall between them.
    let swaps_kind = change.base.is_folder() != change.now.is_folder();
    let half_swapped = swaps_kind && *found == Entry::Absent;
    if !found.matches(&change.base) && !half_swapped {
        return Ok(false);
    }
    if change.now == Entry::Absent {
        return Ok(true);
    }
    if found.is_folder() {
        return Ok(empties(disk, all, path));
    }
    let parent = path.parent().expect("the root is never changed");
    Ok(match all.0.get(parent) {
        Some(change) => change.now.is_folder(),
        None => unless_missing(disk.folder(parent))?.is_some(),
    })
}

/// Whether `all` removes `path` and everything in it.
fn empties(disk: &mut Disk, all: &Layer, path: &Path) -> bool {
    let inside: Vec<_> = match disk.folder(path).and_then(|folder| folder.entries()) {
        Ok(entries) => entries.flatten().map(|entry| path.join(entry.file_name())).collect(),
        Err(_) => Vec::new(),
    };
    all.0.contains_key(path) && inside.iter().all(|path| empties(disk, all, path))
}

fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
