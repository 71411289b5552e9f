//! A set of changes to files, as plain data.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use crate::store::{Blobs, Digest};

/// What is at a path. A new file or folder has no mode, and gets the user's default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Absent,
    Folder {
        mode: Option<u32>,
    },
    File {
        content: Digest,
        mode: Option<u32>,
        #[serde(default, skip_serializing_if = "Attributes::is_empty")]
        attributes: Attributes,
    },
    Link {
        target: String,
    },
}

impl Entry {
    pub(super) fn content(&self) -> Option<Digest> {
        if let Self::File { content, .. } = self { Some(*content) } else { None }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    /// A file's.
    pub fn mode(&self) -> Option<u32> {
        if let Self::File { mode, .. } = self { *mode } else { None }
    }

    /// Equality, where no mode stands for any, and any two folders are alike.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { content: a, mode: m, .. }, Self::File { content: b, mode: n, .. }) => {
                a == b && (m == n || m.is_none() || n.is_none())
            }
            _ => self == other || (self.is_folder() && other.is_folder()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// What the real folder held at the first write.
    pub base: Entry,
    pub now: Entry,
    /// The base is newer than the work, so the writer may never have seen it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub raced: bool,
    /// The file has only been appended to, so the change fits whatever else has become of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub appended: bool,
}

impl Change {
    pub fn between(base: Entry, now: Entry) -> Self {
        Self { base, now, raced: false, appended: false }
    }

    pub fn reversed(&self) -> Self {
        Self::between(self.now.clone(), self.base.clone())
    }
}

/// Changes by absolute path. Every removed entry is listed, so what was not seen is never removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layer(pub(super) BTreeMap<PathBuf, Change>);

impl Layer {
    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    /// What it puts in the file at `path`.
    pub(crate) fn content(&self, path: &Path, blobs: &Blobs) -> Option<Vec<u8>> {
        let Entry::File { content, .. } = &self.0.get(path)?.now else { return None };
        blobs.read(content).ok()
    }

    /// Lays `later` on top.
    pub fn absorb(&mut self, later: &Layer) {
        later.0.iter().for_each(|(path, change)| self.push(path, change));
    }

    pub(super) fn push(&mut self, path: &Path, later: &Change) {
        let earlier = self.0.entry(path.into()).or_insert_with(|| later.clone());
        (earlier.now, earlier.appended) = (later.now.clone(), later.appended);
    }

    /// The changes to the paths that `keeps`.
    pub(crate) fn filtered(&self, keeps: impl Fn(&Path) -> bool) -> Layer {
        let kept = self.0.iter().filter(|(path, _)| keeps(path));
        Layer(kept.map(|(path, change)| (path.clone(), change.clone())).collect())
    }

    /// What the file at `path` held before and holds after, on each side where it is a file.
    pub(crate) fn sides(&self, path: &Path, blobs: &Blobs) -> io::Result<[Option<Vec<u8>>; 2]> {
        let read = |entry: &Entry| match entry {
            Entry::File { content, .. } => blobs.read(content).map(Some),
            _ => Ok(None),
        };
        Ok([read(&self.0[path].base)?, read(&self.0[path].now)?])
    }

    /// Whether any base is newer than the work that changed it.
    /// Whether both make the same change to `path`.
    pub(crate) fn agrees_with(&self, other: &Self, path: &Path) -> bool {
        let changes = self.0.get(path).zip(other.0.get(path));
        changes.is_some_and(|(ours, theirs)| {
            ours.base.matches(&theirs.base) && ours.now.matches(&theirs.now)
        })
    }

    pub(crate) fn has_raced(&self) -> bool {
        self.0.values().any(|change| change.raced)
    }

    /// What remains to be done once `applied` is in the real folder.
    pub fn beyond(&self, applied: &Layer) -> Layer {
        let rebased = self.0.iter().map(|(path, change)| {
            let base = applied.0.get(path).map_or(&change.base, |applied| &applied.now);
            (path.clone(), Change { base: base.clone(), ..change.clone() })
        });
        Layer(rebased.filter(|(_, change)| !change.base.matches(&change.now)).collect())
    }

    /// Without the paths that ended up as they began.
    pub fn net(&self) -> Layer {
        self.beyond(&Layer::default())
    }

    /// The changes that undo these.
    pub fn reversed(&self) -> Layer {
        Layer(self.net().0.into_iter().map(|(path, change)| (path, change.reversed())).collect())
    }

    /// The changes at or below any of `places`, with the new folders that lead to them.
    pub fn within(&self, places: &[PathBuf]) -> Layer {
        self.filtered(|path| {
            let leads = |place: &PathBuf| self.0[path].now.is_folder() && place.starts_with(path);
            places.iter().any(|place| path.starts_with(place) || leads(place))
        })
    }

    /// Takes out the changes below `folder`.
    pub fn split_off(&mut self, folder: &Path) -> Layer {
        Layer(self.0.extract_if(.., |path, _| path.starts_with(folder)).collect())
    }

    /// By how many bytes and entries it grows what it is applied to.
    pub(crate) fn growth(&self, blobs: &Blobs) -> io::Result<(i64, i64)> {
        let weigh = |entry: &Entry| match entry {
            Entry::Absent => Ok((0, 0)),
            Entry::File { content, .. } => {
                blobs.path(content).metadata().map(|it| (it.len() as i64, 1))
            }
            Entry::Folder { .. } | Entry::Link { .. } => Ok((0, 1)),
        };
        self.0.values().try_fold((0, 0), |(bytes, entries), change| {
            let (before, after) = (weigh(&change.base)?, weigh(&change.now)?);
            Ok((bytes + after.0 - before.0, entries + after.1 - before.1))
        })
    }

    /// As [`Self::summary`], with the paths inside `root` made relative to it.
    pub fn relative_to<'a>(
        &'a self,
        root: &'a Path,
    ) -> impl Iterator<Item = (&'a Path, &'static str)> {
        self.summary().map(move |(path, verb)| (path.trim_prefix(root), verb))
    }

    /// Each changed path, with `added`, `changed` or `deleted`. A folder is listed only when
    /// nothing in it is.
    pub fn summary(&self) -> impl Iterator<Item = (&Path, &'static str)> {
        self.0.iter().filter_map(|(path, Change { base, now, .. })| {
            let verb = match (base, now) {
                _ if base.matches(now) => return None,
                (Entry::Absent, Entry::Folder { .. }) | (Entry::Folder { .. }, Entry::Absent)
                    if below(&self.0, path).next().is_some() =>
                {
                    return None;
                }
                (Entry::Absent, _) => "added",
                (_, Entry::Absent) => "deleted",
                _ => "changed",
            };
            Some((path.as_path(), verb))
        })
    }
}

/// The entries strictly below `folder`. Paths sort by component, so these are neighbours.
pub(super) fn below<'a, T>(
    entries: &'a BTreeMap<PathBuf, T>,
    folder: &'a Path,
) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
    let after = entries.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
    after.take_while(move |(path, _)| path.starts_with(folder))
}
