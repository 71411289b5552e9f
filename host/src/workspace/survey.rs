//! Finds what native programs must not be shown. Unlike a guest's, their reads cannot be judged
//! one by one.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::names::{is_private, is_private_key};

/// The private files and folders down to `depth`, and sockets, which would lead out of a sandbox.
pub fn private_entries(folder: &Path, depth: usize) -> Vec<DirEntry> {
    let (mut walk, mut found) =
        (WalkDir::new(folder).min_depth(1).max_depth(depth).into_iter(), Vec::new());
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|it| !it.path_is_symlink()) else { continue };
        let is_folder = entry.file_type().is_dir();
        let is_hidden =
            is_secret(entry.path(), is_folder) || !(is_folder || entry.file_type().is_file());
        if is_folder && (is_hidden || is_generated(entry.path())) {
            walk.skip_current_dir();
        }
        found.extend(is_hidden.then_some(entry));
    }
    found
}

pub fn is_secret(path: &Path, is_folder: bool) -> bool {
    let starts_like_a_key = || {
        let mut start = Vec::new();
        path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() < 32_768)
            && File::open(path).and_then(|file| file.take(128).read_to_end(&mut start)).is_ok()
            && is_private_key(&start)
    };
    // A virtual environment is often called `.env`.
    (is_private(path, is_folder) && !path.join("pyvenv.cfg").exists()) || starts_like_a_key()
}

/// Dependencies and caches: large, not the user's own, and full of names such as `cacert.pem`.
pub fn is_generated(folder: &Path) -> bool {
    ["node_modules", "__pycache__"].iter().any(|name| folder.ends_with(name))
        || ["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|sign| folder.join(sign).exists())
}
