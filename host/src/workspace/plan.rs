//! What putting changes into the real folders would take, as those are now.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::MetadataExt;

use super::attributes::Attributes;
use super::disk::{Disk, about, unless_missing};
use super::layer::{Change, Entry, Layer};
use super::merge::Edit;
use super::reads::Version;
use super::tree::{Kind, kind_of, permissions};
use crate::store::{Blobs, Digest};

/// The result of comparing changes with the real folders. It holds for as long as their lock does.
#[derive(Default)]
pub struct Plan {
    /// From what is there to what is wanted, without the paths that are as wanted already.
    pub changes: Layer,
    /// Paths that someone else has changed, in a way that cannot be merged.
    pub conflicts: Vec<PathBuf>,
    /// Files that will hold someone else's changes too.
    pub merged: Vec<PathBuf>,
    /// Files in which someone else has made the very same change, or a part of it.
    pub coinciding: Vec<PathBuf>,
    pub(super) found: BTreeMap<PathBuf, Found>,
}

pub(super) struct Found {
    /// `None` for a FIFO, socket or device.
    pub entry: Option<Entry>,
    pub version: Version,
    has_other_names: bool,
}

impl Plan {
    /// For `layers`, one after the other.
    pub fn merging(layers: &[Layer], blobs: &Blobs) -> io::Result<Self> {
        let (mut plan, mut disk) = (Self::default(), Disk::default());
        for (path, change) in layers.iter().flat_map(|layer| &layer.0) {
            plan.add(&mut disk, path, change, blobs).map_err(|error| about(path, error))?;
        }
        layers.iter().for_each(|layer| plan.check_renames(layer));
        if !plan.merged.is_empty() {
            blobs.sync()?;
        }
        plan.check_folders(&mut disk)
    }

    /// For `changes` that may have gone in, all or in part, before a crash. Nothing is merged, so
    /// nothing goes in twice.
    pub fn finishing(changes: &Layer, blobs: &Blobs) -> io::Result<Self> {
        let (mut plan, mut disk) = (Self::default(), Disk::default());
        for (path, change) in &changes.0 {
            let found = plan.look(&mut disk, path)?;
            if found.as_ref().is_some_and(|found| can_replace(found, change)) {
                plan.changes.0.insert(path.clone(), change.clone());
            } else if !has_had(&mut disk, path, change, blobs)? {
                plan.conflicts.push(path.clone());
            }
        }
        plan.check_folders(&mut disk)
    }

    /// The files that get new content while their other hard links keep the old.
    pub fn breaking_hard_links(&self) -> impl Iterator<Item = &PathBuf> {
        let changed = self.changes.0.iter().filter(|(_, change)| change.now != Entry::Absent);
        changed.map(|(path, _)| path).filter(|path| self.found[*path].has_other_names)
    }

    fn add(
        &mut self,
        disk: &mut Disk,
        path: &Path,
        change: &Change,
        blobs: &Blobs,
    ) -> io::Result<()> {
        let Some(found) = self.look(disk, path)? else {
            self.conflicts.push(path.into());
            return Ok(());
        };
        // Two appends of the same text are two appends.
        if found.matches(&change.now) && !change.appended {
            let contents = change.base.content().zip(change.now.content());
            self.coinciding.extend(contents.filter(|(base, now)| base != now).map(|_| path.into()));
            return Ok(());
        }
        let step = match can_replace(&found, change) {
            true => Some(change.clone()),
            false => self.merge(disk, path, change, found, blobs)?,
        };
        match step {
            Some(step) => self.changes.push(path, &step),
            None => self.conflicts.push(path.into()),
        }
        Ok(())
    }

    fn merge(
        &mut self,
        disk: &mut Disk,
        path: &Path,
        change: &Change,
        found: Entry,
        blobs: &Blobs,
    ) -> io::Result<Option<Change>> {
        let (Entry::File { content, mode, .. }, Some(edit)) = (found, Edit::of(change, blobs)?)
        else {
            return Ok(None);
        };
        let theirs =
            if self.changes.contains(path) { blobs.read(&content)? } else { read(disk, path)? };
        let Some(merged) = edit.made_to(&theirs) else { return Ok(None) };
        let file = |bytes: &[u8], mode| {
            io::Result::Ok(Entry::File {
                content: blobs.put(bytes)?,
                mode,
                attributes: Attributes::default(),
            })
        };
        // Whoever has changed the mode has their way.
        let new_mode = change.now.mode().filter(|_| change.now.mode() != change.base.mode());
        let (base, now) = (file(&theirs, mode)?, file(&merged, new_mode.or(mode))?);
        self.merged.push(path.into());
        self.coinciding.extend(edit.coincides_with(&theirs).then(|| path.into()));
        Ok(Some(Change::between(base, now)))
    }

    /// What is at `path`, once the steps so far have been taken.
    fn look(&mut self, disk: &mut Disk, path: &Path) -> io::Result<Option<Entry>> {
        if let Some(step) = self.changes.0.get(path) {
            return Ok(Some(step.now.clone()));
        }
        let found = inspect(disk, path)?;
        Ok(self.found.entry(path.into()).insert_entry(found).get().entry.clone())
    }

    /// A file that someone has removed or renamed must not come back under another name.
    fn check_renames(&mut self, layer: &Layer) {
        let added: HashSet<_> = self.changes.0.values().filter_map(|it| it.now.content()).collect();
        for (path, Change { base, now, .. }) in &layer.0 {
            let was_gone =
                self.found[path].version == Version::Absent && !self.changes.contains(path);
            if was_gone
                && *now == Entry::Absent
                && base.content().is_some_and(|it| added.contains(&it))
            {
                self.conflicts.push(path.clone());
            }
        }
    }

    /// An entry needs a folder to be in, and can take a folder's place only once that is empty.
    fn check_folders(mut self, disk: &mut Disk) -> io::Result<Self> {
        self.changes = self.changes.net();
        let paths: Vec<_> = self.changes.0.keys().cloned().collect();
        for path in paths {
            let parent = path.parent().expect("the root is never changed");
            let fits = match (&self.changes.0[&path].now, self.changes.0.get(parent)) {
                (Entry::Absent, _) => true,
                _ if self.found[&path].version == Version::Folder => self.empties(disk, &path)?,
                (_, Some(parent)) => parent.now.is_folder(),
                (_, None) => unless_missing(disk.folder(parent))?.is_some(),
            };
            if !fits {
                self.changes.0.remove(&path);
                self.conflicts.push(path);
            }
        }
        Ok(self)
    }

    /// Whether the plan removes `path` and everything in it.
    fn empties(&self, disk: &mut Disk, path: &Path) -> io::Result<bool> {
        for name in disk.list(path)?.keys() {
            if !self.empties(disk, &path.join(name))? {
                return Ok(false);
            }
        }
        Ok(self.changes.contains(path))
    }
}

/// `changes`, without whatever part of them the real folders have had as `earlier`, which they were
/// built on. Both are measured from the same files. `was_applied` decides for a file whose content
/// does not show it.
pub fn rebased(
    changes: &Layer,
    earlier: &Layer,
    blobs: &Blobs,
    was_applied: impl Fn(&Path) -> anyhow::Result<bool>,
) -> anyhow::Result<Layer> {
    let (mut disk, mut rebased) = (Disk::default(), changes.clone());
    for (path, change) in &earlier.0 {
        let later = changes.0.get(path);
        let is_untouched =
            inspect(&mut disk, path)?.entry.is_some_and(|it| it.matches(&change.base));
        if !is_untouched
            && later.is_none_or(|it| it.base == change.base)
            && (has_had(&mut disk, path, change, blobs)? || was_applied(path)?)
        {
            // With no entry, the later changes have put the path back as it was.
            let wanted = later.cloned().unwrap_or_else(|| change.reversed());
            rebased.0.insert(path.clone(), Change { base: change.now.clone(), ..wanted });
        }
    }
    Ok(rebased)
}

/// Whether `change` has been made to `path`, whatever else has been.
fn has_had(disk: &mut Disk, path: &Path, change: &Change, blobs: &Blobs) -> io::Result<bool> {
    Ok(match inspect(disk, path)?.entry {
        Some(found) if found.matches(&change.now) => true,
        Some(Entry::File { .. }) if let Some(edit) = Edit::of(change, blobs)? => {
            edit.is_in(&read(disk, path)?)
        }
        _ => false,
    })
}

fn can_replace(found: &Entry, Change { base, now, .. }: &Change) -> bool {
    // Swapping a folder for a file takes two steps, and a crash can fall between them.
    let is_half_swapped =
        *found == Entry::Absent && *now != Entry::Absent && base.is_folder() != now.is_folder();
    found.matches(base) || is_half_swapped
}

fn inspect(disk: &mut Disk, path: &Path) -> io::Result<Found> {
    let Some(metadata) = disk.metadata(path)? else {
        return Ok(Found {
            entry: Some(Entry::Absent),
            version: Version::Absent,
            has_other_names: false,
        });
    };
    let entry = match kind_of(metadata.file_type()) {
        Kind::Folder => Some(Entry::Folder { mode: None }),
        Kind::Link => Some(Entry::Link { target: disk.link_target(path)? }),
        Kind::File => Some(Entry::File {
            content: Digest::of_reader(disk.open(path)?)?,
            mode: Some(permissions(&metadata)),
            attributes: Attributes::default(),
        }),
        Kind::Absent | Kind::Special => None,
    };
    let has_other_names = metadata.is_file() && metadata.nlink() > 1;
    Ok(Found { entry, version: Version::of(Some(&metadata)), has_other_names })
}

fn read(disk: &mut Disk, path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    disk.open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}
