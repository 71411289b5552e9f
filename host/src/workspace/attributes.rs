//! Extended attributes, which hold a file's access lists, labels and tags.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};
use xattr::FileExt;

/// These vouch for one content or give it privileges, so they must not pass to another.
const BOUND_TO_CONTENT: [&str; 3] = ["security.capability", "security.evm", "security.ima"];

/// Values in hexadecimal, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributes(BTreeMap<String, String>);

impl Attributes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that this user can read.
    pub fn of(file: &File) -> Self {
        let names = file.list_xattr().into_iter().flatten().filter_map(|it| it.into_string().ok());
        let read = |name: String| Some((name.clone(), hex::encode(file.get_xattr(name).ok()??)));
        // An overlay mount keeps its own records in attributes.
        let is_kept = |name: &String| {
            !BOUND_TO_CONTENT.contains(&&**name) && !name.starts_with("user.overlay.")
        };
        Self(names.filter(is_kept).filter_map(read).collect())
    }

    pub fn give_to(&self, file: &File) -> io::Result<()> {
        for (name, value) in &self.0 {
            match file.set_xattr(name, &hex::decode(value).map_err(io::Error::other)?) {
                // The system labels a new file itself, and may not let a user do so.
                Err(_) if name.starts_with("security.") => {}
                // The file has been moved to a file system that has none.
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {}
                set => set?,
            }
        }
        Ok(())
    }
}
