//! Copy-on-write layers over real folders.
//!
//! A [`View`] is what one call sees and changes. Its changes become a [`Layer`], a [`Stage`]
//! stacks those, a [`Plan`] compares them with the real folders, and [`Delivery`] alone writes there.
//! Paths are absolute and hold no links, so one layer can cover any number of folders.

mod access;
mod attributes;
mod delivery;
mod disk;
mod file;
mod globs;
mod holds;
mod layer;
mod link_index;
mod links;
mod lock;
mod merge;
mod names;
mod operations;
mod overlayfs;
mod patch;
mod plan;
mod read_back;
mod reads;
mod replica;
mod resolve;
mod seal;
mod stage;
mod survey;
mod tree;

pub use access::{Access, FileRefusal, Mount};
pub use delivery::Delivery;
pub use disk::real_folder;
pub use file::{OpenFile, Quota};
pub use globs::{Globs, Scope};
pub use holds::{held_back, protected_among};
pub use layer::Layer;
pub use links::{PrivateAliases, reached_by_links};
pub use lock::FolderLock;
pub use names::{is_private, is_private_key};
pub use operations::{Open, Opened, Stat, View};
pub use patch::patch;
pub use plan::{Plan, rebased};
pub use reads::ReadSet;
pub use replica::{Overlay, Replica};
pub use resolve::Folder;
pub use seal::Sealed;
pub use stage::{Seen, Stage};
pub use survey::private_entries;
pub use tree::Kind;

use rustix::io::Errno;

/// Why a file operation did not happen.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// As on a real folder.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("refused")]
    Refused(FileRefusal),
    /// Ends the call, since carrying on would leave its files half written.
    #[error("{0}")]
    OverLimit(String),
    /// Ends the call likewise, and is no fault of the guest.
    #[error("could not be stored in the data folder: {0}")]
    NotStored(std::io::Error),
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Io(errno.into())
    }
}

impl From<FileRefusal> for Fault {
    fn from(refusal: FileRefusal) -> Self {
        Self::Refused(refusal)
    }
}
