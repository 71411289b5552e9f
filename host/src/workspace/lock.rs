//! Makes comparing and renaming one step, among all who apply changes to a folder.
//!
//! The lock is on the folder itself, so it needs no file there and binds processes with other data
//! folders too. The folders above it are locked as shared, so that nested workspaces take turns.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Layer;

/// Longer than a native command takes by default, since one that lost a race runs again under it.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub struct FolderLock {
    roots: BTreeSet<PathBuf>,
    _open: Vec<File>,
}

impl FolderLock {
    /// For `workspace`, and whichever other folders `changes` reach.
    pub fn try_acquire(workspace: &Path, changes: &Layer) -> Option<Self> {
        let outside = changes.0.keys().filter(|path| !path.starts_with(workspace));
        let nearest = outside.filter_map(|path| path.ancestors().skip(1).find(|it| it.is_dir()));
        let roots: BTreeSet<PathBuf> = nearest.chain([workspace]).map(Into::into).collect();
        let folders = roots.iter().flat_map(|root| root.ancestors());
        let is_exclusive: BTreeMap<_, _> = folders.map(|it| (it, roots.contains(it))).collect();
        let mut open = Vec::new();
        for (folder, is_exclusive) in is_exclusive {
            // Nobody can apply changes to a folder that cannot be read.
            let Ok(folder) = File::open(folder) else { continue };
            let locked = if is_exclusive { folder.try_lock() } else { folder.try_lock_shared() };
            if matches!(locked, Err(TryLockError::WouldBlock)) {
                return None;
            }
            open.push(folder);
        }
        Some(Self { roots, _open: open })
    }

    pub async fn acquire(workspace: &Path, changes: &Layer) -> Result<Self> {
        let started = Instant::now();
        loop {
            match Self::try_acquire(workspace, changes) {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(pause(started, workspace)?).await,
            }
        }
    }

    pub fn acquire_blocking(workspace: &Path, changes: &Layer) -> Result<Self> {
        let started = Instant::now();
        loop {
            match Self::try_acquire(workspace, changes) {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(pause(started, workspace)?),
            }
        }
    }

    pub fn covers(&self, changes: &Layer) -> bool {
        changes.0.keys().all(|path| self.roots.iter().any(|root| path.starts_with(root)))
    }
}

/// It grows with the wait, so that a long queue does not keep the cores busy.
fn pause(started: Instant, workspace: &Path) -> Result<Duration> {
    let waited = started.elapsed();
    ensure!(waited < TIMEOUT, "another program keeps {} locked", workspace.display());
    let longest = (waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(100));
    Ok(longest.mul_f32(fastrand::f32()))
}
