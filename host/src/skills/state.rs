//! A skill's private folder, which lasts between calls.
//!
//! A change to it is stored in the same transaction as its call, and only then made. After a crash
//! between the two, the next call that uses the folder makes it first.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::sandbox::Limits;
use crate::store::{Blobs, Store, lock_file};
use crate::workspace::{Delivery, Layer, Plan};

/// Held for a whole call. Calls that share a folder take turns, so that no update is lost.
#[derive(Debug)]
pub struct StateFolder {
    path: PathBuf,
    _lock: File,
}

/// A call's change to a state folder, which stays locked until this is made or dropped.
#[derive(Debug)]
pub struct StateChange {
    folder: StateFolder,
    changes: Layer,
}

/// A [`StateChange`] on its way from the tool to whoever records the call.
#[derive(Clone, Debug, Default)]
pub struct PendingState(Option<Arc<Mutex<Option<StateChange>>>>);

impl StateFolder {
    pub async fn lock(path: &Path, store: &Store) -> Result<Self> {
        let lock = lock_file(&path.with_extension("lock"))?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(2)).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        let folder = Self { path: path.into(), _lock: lock };
        if let Some(body) = store.state_change(&path.to_string_lossy())? {
            let cut_off = serde_json::from_str(&body)?;
            Delivery::sweep(&cut_off, "state")?;
            folder.write(&cut_off, store)?;
        }
        Ok(folder)
    }

    /// Takes this folder's part out of `changes`, as it is no part of the user's work.
    pub fn take_from(&self, changes: &mut Layer, blobs: &Blobs, limits: &Limits) -> Result<Layer> {
        let own = changes.split_off(&self.path);
        if own.is_empty() {
            return Ok(own);
        }
        let (mut bytes, mut entries) = own.growth(blobs)?;
        for entry in walkdir::WalkDir::new(&self.path).min_depth(1) {
            let metadata = entry?.metadata()?;
            bytes += if metadata.is_file() { metadata.len() as i64 } else { 0 };
            entries += 1;
        }
        let Limits { write_mib, write_files, .. } = *limits;
        ensure!(
            bytes <= i64::from(write_mib) << 20 && entries <= write_files.into(),
            "its state folder would pass {write_mib} MiB or {write_files} files (limits.write_mib, limits.write_files)"
        );
        Ok(own)
    }

    pub fn into_pending(self, changes: Layer) -> PendingState {
        let change = (!changes.is_empty()).then(|| StateChange { folder: self, changes });
        PendingState(change.map(|it| Arc::new(Some(it).into())))
    }

    fn write(&self, changes: &Layer, store: &Store) -> Result<()> {
        let plan = Plan::finishing(changes, &store.blobs)?;
        Delivery::prepare(&plan, "state", &store.blobs)?.commit()?;
        store.end_state_change(&self.path.to_string_lossy())
    }
}

impl StateChange {
    /// The folder and the change, as the store keeps them.
    pub fn row(&self) -> Result<[String; 2]> {
        Ok([self.folder.path.to_string_lossy().into(), serde_json::to_string(&self.changes)?])
    }

    /// Once its [`Self::row`] is stored.
    pub fn make(self, store: &Store) -> Result<()> {
        self.folder.write(&self.changes, store)
    }
}

impl PendingState {
    pub fn take(&self) -> Option<StateChange> {
        self.0.as_ref()?.lock().take()
    }

    /// For a call that has no journal.
    pub fn commit(&self, store: &Store) -> Result<()> {
        let Some(change) = self.take() else { return Ok(()) };
        store.begin_state_change(&change.row()?)?;
        change.make(store)
    }
}
