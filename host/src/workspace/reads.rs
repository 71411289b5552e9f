//! What a call has read of the real folders, to tell whether that still holds.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use cap_std::fs::{Metadata, MetadataExt};

use super::disk::Disk;

/// Past this many paths a call is a search, and only what it changes is noted.
const MAX_READS: usize = 2000;

/// Differs once a file has been written, replaced or given another mode. A rename keeps it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Absent,
    Folder,
    Other { inode: u64, size: u64, mode: u32, modified: (i64, i64) },
}

impl Version {
    pub fn of(metadata: Option<&Metadata>) -> Self {
        match metadata {
            None => Self::Absent,
            Some(it) if it.is_dir() => Self::Folder,
            Some(it) => Self::Other {
                inode: it.ino(),
                size: it.size(),
                mode: it.mode(),
                modified: (it.mtime(), it.mtime_nsec()),
            },
        }
    }
}

/// Each path as the call first found it.
#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    entries: HashMap<PathBuf, Version>,
    /// A hash of the names in each folder that was listed.
    listings: HashMap<PathBuf, u64>,
}

impl ReadSet {
    pub(super) fn note_lookup(&mut self, path: &Path, metadata: Option<&Metadata>) {
        if self.entries.len() < MAX_READS {
            self.note(path, metadata);
        }
    }

    /// Returns whether it is as the call first found it.
    pub(super) fn note(&mut self, path: &Path, metadata: Option<&Metadata>) -> bool {
        let (now, first) = (Version::of(metadata), self.entries.get(path).copied());
        if first.is_none() {
            self.entries.insert(path.into(), now);
        }
        first.is_none_or(|first| first == now)
    }

    pub(super) fn note_listing(&mut self, folder: &Path, entries: &impl Hash) {
        if self.listings.len() < MAX_READS {
            self.listings.entry(folder.into()).or_insert_with(|| hash(entries));
        }
    }

    /// Whether the call would now find something else.
    pub fn is_stale(&self) -> bool {
        let mut disk = Disk::default();
        let has_changed = |(path, version): (&PathBuf, &Version)| {
            !disk.metadata(path).is_ok_and(|now| Version::of(now.as_ref()) == *version)
        };
        self.entries.iter().any(has_changed)
            || (self.listings.iter())
                .any(|(folder, then)| !disk.list(folder).is_ok_and(|now| hash(&now) == *then))
    }
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
