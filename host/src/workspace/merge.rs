//! Joining two changes to one file.

use std::io;

use similar::{MergeResolution, TextMerge};

use super::layer::{Change, Entry};
use crate::store::Blobs;

/// Finding the differences can take time that grows with the square of this.
const MAX_TEXT_BYTES: usize = 8 << 20;

/// `None` if the two changes overlap, or one of the three is not text.
pub fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if theirs == base || ours == base {
        return Some(if ours == base { theirs } else { ours }.into());
    } else if [base, ours, theirs].iter().any(|it| it.len() > MAX_TEXT_BYTES || it.contains(&0)) {
        return None;
    }
    let (merge, mut merged) = (TextMerge::from_lines(base, ours, theirs), Vec::new());
    (!merge.is_conflicted() && merge.to_writer(&mut merged).is_ok()).then_some(merged)
}

/// A change to the content of a file.
pub struct Edit {
    base: Vec<u8>,
    now: Vec<u8>,
    appended: bool,
}

impl Edit {
    /// `None` if it creates, removes or swaps the entry. Appending to nothing is an edit too.
    pub fn of(change: &Change, blobs: &Blobs) -> io::Result<Option<Self>> {
        let (base, now) = match (&change.base, &change.now) {
            (Entry::File { content: base, .. }, Entry::File { content: now, .. }) => {
                (blobs.read(base)?, blobs.read(now)?)
            }
            (Entry::Absent, Entry::File { content, .. }) if change.appended => {
                (Vec::new(), blobs.read(content)?)
            }
            _ => return Ok(None),
        };
        let appended = change.appended && now.len() > base.len() && now.starts_with(&base);
        Ok(Some(Self { base, now, appended }))
    }

    /// An append goes to the end of whatever is there, as it would have in the real folder.
    pub fn made_to(&self, found: &[u8]) -> Option<Vec<u8>> {
        match self.appended {
            true => Some([found, &self.now[self.base.len()..]].concat()),
            false => merge_text(&self.base, &self.now, found),
        }
    }

    /// Whether `found` has had this edit, and perhaps others.
    pub fn is_in(&self, found: &[u8]) -> bool {
        match self.appended {
            true => found.starts_with(&self.now),
            false => merge_text(&self.base, &self.now, found).is_some_and(|it| it == found),
        }
    }

    /// Whether `found`, which this edit can be made to, has had a part of it already.
    pub fn coincides_with(&self, found: &[u8]) -> bool {
        let merge = || TextMerge::from_lines(&self.base[..], &self.now[..], found);
        !self.appended
            && merge().regions().iter().any(|it| it.resolution() == MergeResolution::Both)
    }
}
