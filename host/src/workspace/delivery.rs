//! Carrying a plan out in the real folders.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, RenameFlags, accessat, renameat_with};
use rustix::io::Errno;

use super::attributes::Attributes;
use super::disk::{Disk, about, unless_missing};
use super::layer::{Entry, Layer};
use super::names::IN_TRANSIT;
use super::plan::Plan;
use super::reads::Version;
use crate::store::{Blobs, Digest};

/// A plan that is ready to go in. Its new content is already on the disk beside its destinations,
/// so a full disk or a damaged blob stops it before anything has changed.
pub struct Delivery<'a> {
    steps: Vec<Step<'a>>,
}

struct Step<'a> {
    path: &'a Path,
    found: Version,
    now: &'a Entry,
    /// Holds the new file or link until its turn, and after that what it displaced.
    temporary: PathBuf,
}

impl<'a> Delivery<'a> {
    /// `owner` sets its temporary files apart from everyone else's.
    pub fn prepare(plan: &'a Plan, owner: &str, blobs: &Blobs) -> io::Result<Self> {
        let (mut delivery, mut disk) = (Self { steps: Vec::new() }, Disk::default());
        for (path, change) in &plan.changes.0 {
            let temporary = free_temporary(&mut disk, path, owner)?;
            let step = Step { path, found: plan.found[path].version, now: &change.now, temporary };
            let step = delivery.steps.push_mut(step);
            step.prepare(&mut disk, blobs).map_err(|error| about(path, error))?;
        }
        Ok(delivery)
    }

    /// Removes the temporary files that a crash left behind.
    pub fn sweep(changes: &Layer, owner: &str) -> io::Result<()> {
        let mut disk = Disk::default();
        changes.0.keys().try_for_each(|path| free_temporary(&mut disk, path, owner).map(drop))
    }

    /// Returns the paths that someone has changed since the plan was made. Those stay as they are.
    pub fn commit(self) -> io::Result<Vec<PathBuf>> {
        let (mut disk, mut skipped) = (Disk::default(), BTreeSet::new());
        for step in self.steps.iter().rev() {
            if !succeeds(step, step.clear(&mut disk))? {
                skipped.insert(step.path);
            }
        }
        let (mut disk, mut source) = (Disk::default(), Disk::default());
        for step in &self.steps {
            if !skipped.contains(step.path) && !succeeds(step, step.fill(&mut disk, &mut source))? {
                skipped.insert(step.path);
            }
        }
        let folders: BTreeSet<_> = self.steps.iter().filter_map(|it| it.path.parent()).collect();
        for folder in folders {
            if let Some(folder) = unless_missing(disk.folder(folder))? {
                folder.open(".")?.sync_all()?;
            }
        }
        Ok(skipped.into_iter().map(Into::into).collect())
    }
}

impl Drop for Delivery<'_> {
    fn drop(&mut self) {
        let mut disk = Disk::default();
        for Step { temporary, .. } in &self.steps {
            _ = disk.parent(temporary).and_then(|(folder, name)| folder.remove_file(name));
        }
    }
}

impl Step<'_> {
    fn prepare(&self, disk: &mut Disk, blobs: &Blobs) -> io::Result<()> {
        // A removal that failed halfway would leave the others done.
        if let Some((folder, _)) = unless_missing(disk.parent(self.path))? {
            accessat(folder, ".", rustix::fs::Access::WRITE_OK, AtFlags::EACCESS)?;
        }
        let replaced = disk.metadata(self.path)?;
        let current = match &replaced {
            Some(metadata) if metadata.is_file() => Some(Attributes::of(&disk.open(self.path)?)),
            _ => None,
        };
        let (folder, name) = disk.parent(&self.temporary)?;
        match self.now {
            Entry::File { content, mode, attributes } => {
                let mut options = OpenOptions::new();
                // Attributes can be set only on a file that its owner may write.
                options.write(true).create_new(true).mode(mode.unwrap_or(0o666) | 0o200);
                let mut file = folder.open_with(name, &options)?.into_std();
                io::copy(&mut blobs.open(content)?, &mut file)?;
                if let Some(old) = replaced {
                    // Only root can give a file away, and only then would it change hands.
                    _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
                }
                current.as_ref().unwrap_or(attributes).give_to(&file)?;
                if let Some(mode) = mode {
                    file.set_permissions(Permissions::from_mode(*mode))?;
                }
                file.sync_all()
            }
            Entry::Link { target } => folder.symlink_contents(target, name),
            Entry::Absent | Entry::Folder { .. } => Ok(()),
        }
    }

    fn replaces_by_renaming(&self) -> bool {
        matches!(
            (self.found, self.now),
            (Version::Other { .. }, Entry::File { .. } | Entry::Link { .. })
        )
    }

    /// Removes what a rename cannot replace.
    fn clear(&self, disk: &mut Disk) -> io::Result<bool> {
        if self.found == Version::Absent || self.replaces_by_renaming() {
            return Ok(true);
        }
        let (folder, name) = disk.parent(self.path)?;
        if self.found == Version::Folder {
            return match folder.remove_dir(name) {
                // It holds entries that the work never saw, so it stays.
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(true),
                removed => removed.map(|()| true),
            };
        }
        // It is moved aside first, so that an edit in the last instant is seen and put back.
        let aside = self.temporary.file_name().expect("it has a name");
        folder.rename(name, folder, aside)?;
        match self.is_as_found(folder, aside)? {
            true => folder.remove_file(aside).map(|()| true),
            false => folder.rename(aside, folder, name).map(|()| false),
        }
    }

    fn fill(&self, disk: &mut Disk, source: &mut Disk) -> io::Result<bool> {
        if *self.now == Entry::Absent {
            return Ok(true);
        }
        let (folder, name) = disk.parent(self.path)?;
        if let Entry::Folder { mode } = self.now {
            // The owner keeps full access, since the folder has yet to be filled.
            let mode = mode.unwrap_or(0o777) | 0o700;
            return folder.create_dir_with(name, DirBuilder::new().mode(mode)).map(|()| true);
        }
        let (from, temporary) = source.parent(&self.temporary)?;
        let replaces = self.replaces_by_renaming();
        let how = if replaces { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
        let rename = || renameat_with(from, temporary, folder, name, how);
        match rename() {
            // An edit in the last instant has been swapped out, and goes back.
            Ok(()) if replaces && !self.is_as_found(from, temporary)? => {
                Ok(rename().map(|()| false)?)
            }
            // Network file systems have only the plain rename.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                let is_free = match replaces {
                    true => self.is_as_found(folder, name)?,
                    false => folder.symlink_metadata(name).is_err(),
                };
                if is_free {
                    from.rename(temporary, folder, name).map(|()| true)
                } else {
                    Ok(false)
                }
            }
            renamed => Ok(renamed.map(|()| true)?),
        }
    }

    fn is_as_found(&self, folder: &Dir, name: &OsStr) -> io::Result<bool> {
        Ok(Version::of(Some(&folder.symlink_metadata(name)?)) == self.found)
    }
}

/// An entry that has appeared or gone since the plan was made is a conflict, and no failure.
fn succeeds(step: &Step, result: io::Result<bool>) -> io::Result<bool> {
    match unless_missing(result) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        result => Ok(result.map_err(|error| about(step.path, error))? == Some(true)),
    }
}

/// An unused name for `path`'s temporary file, in the nearest folder that exists. The same owner
/// gets the same name each time, so that what a crash left behind is cleared away.
fn free_temporary(disk: &mut Disk, path: &Path, owner: &str) -> io::Result<PathBuf> {
    let tag = Digest::of(&[owner.as_bytes(), path.as_os_str().as_encoded_bytes()].concat());
    let (name, mut nearest) = (format!("{IN_TRANSIT}{}", &tag.hex()[..16]), None);
    for folder in path.ancestors().skip(1) {
        if let Some(open) =
            unless_missing(disk.folder(folder)).map_err(|error| about(path, error))?
        {
            _ = open.remove_file(&name);
            nearest.get_or_insert(folder);
        }
    }
    Ok(nearest.expect("the root exists").join(name))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::workspace::layer::Change;

    #[test]
    fn an_edit_after_the_last_comparison_is_left_in_place() {
        let [home, folder] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (blobs, root) = (Blobs::new(home.path()), folder.path().canonicalize().unwrap());
        let entry = |text: Option<&str>| {
            text.map_or(Entry::Absent, |text| {
                let content = blobs.put(text.as_bytes()).unwrap();
                Entry::File { content, mode: None, attributes: Attributes::default() }
            })
        };
        let (old, new, mut changes) = (Some("old"), Some("new"), Layer::default());
        let edited = [("added", None, new), ("changed", old, new), ("deleted", old, None)];
        for (name, base, now) in edited.into_iter().chain([("other", old, new)]) {
            base.inspect(|text| fs::write(root.join(name), text).unwrap());
            changes.push(&root.join(name), &Change::between(entry(base), entry(now)));
        }
        let plan = Plan::merging(&[changes], &blobs).unwrap();
        let delivery = Delivery::prepare(&plan, "test", &blobs).unwrap();

        let edited = edited.map(|(name, ..)| root.join(name));
        edited.iter().for_each(|path| fs::write(path, "the user's").unwrap());
        assert_eq!(delivery.commit().unwrap(), edited);
        assert!(edited.iter().all(|path| fs::read(path).unwrap() == b"the user's"));
        assert_eq!(fs::read(root.join("other")).unwrap(), b"new");
        assert_eq!(root.read_dir().unwrap().count(), 4);
    }
}
