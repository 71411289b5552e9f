//! The end of a call: what it has changed becomes a layer, whole or not at all.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::layer::{Change, Entry, Layer};
use super::merge::merge_text;
use super::reads::ReadSet;
use super::survey::is_generated;
use super::tree::{Kind, Node, Touched, Tree};

/// What a call that succeeded has done to files.
#[derive(Default)]
pub struct Sealed {
    pub changes: Layer,
    /// What its caller would not expect.
    pub notes: Vec<String>,
}

impl Tree {
    /// Stores what the call wrote.
    pub fn seal(&mut self) -> io::Result<Sealed> {
        let is_removed = |it: &Touched| it.before.now.is_folder() && it.now.kind() != Kind::Folder;
        let removed =
            self.top.iter().filter(|(_, it)| is_removed(it)).map(|(path, _)| path.clone());
        for folder in removed.collect::<Vec<_>>() {
            self.require_emptied(&folder)?;
        }
        let mut sealed = Sealed::default();
        for (path, Touched { before, now }) in std::mem::take(&mut self.top) {
            let appended = before.appended
                && matches!(&now, Node::Draft { draft, .. } if draft.appended.load(Relaxed));
            let now = self.store(now, &before.base)?;
            if now != before.now {
                let mut change = Change { now, appended, ..before };
                sealed.notes.extend(self.merge_users_edit(&path, &mut change)?);
                sealed.changes.0.insert(path, change);
            }
        }
        if !sealed.changes.is_empty() {
            self.blobs.sync()?;
        }
        Ok(sealed)
    }

    pub fn take_reads(&mut self) -> ReadSet {
        std::mem::take(&mut self.reads)
    }

    /// To a call, a folder that holds only hidden entries looks empty.
    fn require_emptied(&mut self, folder: &Path) -> io::Result<()> {
        let entries = self.disk.list(folder)?;
        self.reads.note_listing(folder, &entries);
        let mut paths = entries.keys().map(|name| folder.join(name));
        paths.all(|path| self.overlaid(&path).is_some() || is_generated(&path)).ok_or_else(|| {
            io::Error::other(format!(
                "{} holds private files, or others that the call cannot see. Moving or removing it would leave those behind",
                folder.file_name().unwrap_or_default().display()
            ))
        })
    }

    fn store(&self, node: Node, base: &Entry) -> io::Result<Entry> {
        let mut entry = match node {
            Node::Draft { draft, mode } => {
                let content = self.blobs.keep(&draft.file)?;
                Entry::File { content, mode, attributes: draft.attributes.clone() }
            }
            Node::Staged(entry) => entry,
            Node::Live(_) => unreachable!("only staged nodes are put in the tree"),
        };
        // A file that is replaced by way of a temporary one keeps what WASI cannot set.
        if let Entry::File { mode, attributes, .. } = &mut entry
            && let Entry::File { mode: old_mode, attributes: old_attributes, .. } = base
        {
            *mode = mode.or(*old_mode);
            if attributes.is_empty() {
                attributes.clone_from(old_attributes);
            }
        }
        Ok(entry)
    }

    /// The writer may have worked from the file as it was before the user's edit. If the two have
    /// changed different parts of it, both changes are kept and nobody need be asked.
    fn merge_users_edit(&self, path: &Path, change: &mut Change) -> io::Result<Option<String>> {
        if change.raced
            && self.stage.find(path).is_none()
            && let Some(seen) = self.stage.seen.get(path).and_then(|it| it.content.as_ref())
            && let Entry::File { content: users, .. } = &change.base
            && let Entry::File { content: ours, .. } = &mut change.now
            && let Some(merged) =
                merge_text(seen, &self.blobs.read(ours)?, &self.blobs.read(users)?)
        {
            let (merged, name) = (self.blobs.put(&merged)?, path.file_name().unwrap_or_default());
            change.raced = false;
            let is_different = std::mem::replace(ours, merged) != merged;
            let note = || {
                format!(
                    "{} had been edited since it was read, and that edit is merged in.",
                    name.display()
                )
            };
            return Ok(is_different.then(note));
        }
        Ok(None)
    }
}
