//! Where a folder's links and private files are. Listing a large tree for each call would take too
//! long, so each folder's listing is kept for as long as that folder does not change.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::names::is_private;
use super::survey::is_generated;
use super::tree::changed_at;
use crate::store::{Digest, private_folder};

/// File times move in ticks, so a folder that changed this lately could change again unnoticed.
const TICK: Duration = Duration::from_millis(20);
/// Listing this many entries takes longer than reading the index from a file.
const WORTH_SAVING: usize = 5000;
/// In a larger tree, checking the index gets at most a tenth of the time.
const ALWAYS_CHECKED: usize = 5000;

static INDEXES: Mutex<BTreeMap<PathBuf, Arc<Mutex<Index>>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct Found {
    pub links: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
}

#[derive(Default)]
struct Index {
    listings: HashMap<String, Listing>,
    found: Arc<Found>,
    trusted_until: Option<Instant>,
}

#[derive(Default, Serialize, Deserialize)]
struct Listing {
    /// The folder's inode and time of change. `None` if that was too recent to rely on.
    version: Option<(u64, i64, i64)>,
    folders: Vec<String>,
    links: Vec<String>,
    private: Vec<String>,
}

/// Searches `root`, apart from dependencies and caches. `home` is the data folder.
pub fn search(root: &Path, home: Option<&Path>) -> Arc<Found> {
    let index = INDEXES.lock().entry(root.into()).or_default().clone();
    let (mut index, started) = (index.lock(), Instant::now());
    if index.trusted_until.is_some_and(|end| started < end) {
        return index.found.clone();
    }
    let name =
        || format!("cache/links-{}.json", Digest::of(root.as_os_str().as_encoded_bytes()).hex());
    if let Some(home) = home.filter(|_| index.listings.is_empty()) {
        let saved = fs::read(home.join(name())).unwrap_or_default();
        index.listings = serde_json::from_slice(&saved).unwrap_or_default();
    }
    let listed = index.refresh(root, home);
    if let Some(home) = home.filter(|_| listed > WORTH_SAVING) {
        // It can be made again, and a torn file does not parse.
        _ = private_folder(&home.join("cache"))
            .and_then(|()| fs::write(home.join(name()), serde_json::to_vec(&index.listings)?));
    }
    let is_large = index.listings.len() > ALWAYS_CHECKED && listed < WORTH_SAVING;
    index.trusted_until = is_large.then(|| started + 10 * started.elapsed());
    index.found.clone()
}

impl Index {
    /// Returns how many entries it had to list.
    fn refresh(&mut self, root: &Path, home: Option<&Path>) -> usize {
        let (mut known, mut found) = (std::mem::take(&mut self.listings), Found::default());
        let (mut queue, mut listed) = (vec![String::new()], 0);
        while let Some(relative) = queue.pop() {
            let folder = root.join(&relative);
            let Ok(metadata) = folder.symlink_metadata() else { continue };
            if !metadata.is_dir() || Some(&*folder) == home {
                continue;
            }
            let version = version(&metadata);
            let listing = match known.remove(&relative) {
                Some(listing) if listing.version == version && version.is_some() => listing,
                _ if folder != root && is_generated(&folder) => {
                    Listing { version, ..Listing::default() }
                }
                _ => Listing { version, ..list(&folder, &mut listed) },
            };
            found.links.extend(listing.links.iter().map(|name| folder.join(name)));
            found.private.extend(listing.private.iter().map(|name| folder.join(name)));
            let inside = |name| format!("{relative}/{name}").trim_prefix('/').to_owned();
            queue.extend(listing.folders.iter().map(inside));
            self.listings.insert(relative, listing);
        }
        self.found = found.into();
        listed
    }
}

fn version(folder: &Metadata) -> Option<(u64, i64, i64)> {
    let is_settled = changed_at(folder.ctime(), folder.ctime_nsec()) + TICK < SystemTime::now();
    is_settled.then(|| (folder.ino(), folder.ctime(), folder.ctime_nsec()))
}

fn list(folder: &Path, listed: &mut usize) -> Listing {
    let mut listing = Listing::default();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        *listed += 1;
        let (Ok(kind), Ok(name)) = (entry.file_type(), entry.file_name().into_string()) else {
            continue;
        };
        match name.as_str() {
            _ if kind.is_symlink() => listing.links.push(name),
            // A repository's own data is large, and only its hooks lead anywhere.
            ".git" if kind.is_dir() => listing.folders.push(".git/hooks".into()),
            ".hg" | ".svn" | ".jj" => {}
            _ => {
                listing
                    .private
                    .extend(is_private(Path::new(&name), kind.is_dir()).then(|| name.clone()));
                listing.folders.extend(kind.is_dir().then_some(name));
            }
        }
    }
    listing
}
