//! A skill's private folder, which lasts between calls.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::sandbox::Limits;
use crate::store::{Blobs, lock_file};
use crate::workspace::{Delivery, Layer};

/// Held for a whole call. Calls that share a folder take turns, so that no update is lost.
pub struct StateFolder<'a> {
    path: &'a Path,
    _lock: File,
}

impl<'a> StateFolder<'a> {
    pub async fn lock(path: &'a Path) -> Result<Self> {
        let lock = lock_file(&path.with_extension("lock"))?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path, _lock: lock }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(2)).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }

    /// Applies this folder's part of `changes` at once, as it is no part of the user's work.
    pub fn take_from(self, changes: &mut Layer, blobs: &Blobs, limits: &Limits) -> Result<()> {
        let own = changes.split_off(self.path);
        if own.is_empty() {
            return Ok(());
        }
        let (mut bytes, mut entries) = own.growth(blobs)?;
        for entry in walkdir::WalkDir::new(self.path).min_depth(1) {
            let metadata = entry?.metadata()?;
            bytes += if metadata.is_file() { metadata.len() as i64 } else { 0 };
            entries += 1;
        }
        let Limits { write_mib, write_files, .. } = *limits;
        ensure!(
            bytes <= i64::from(write_mib) << 20 && entries <= write_files.into(),
            "its state folder would pass {write_mib} MiB or {write_files} files (limits.write_mib, limits.write_files)"
        );
        let delivery = Delivery::prepare(&own, blobs)?;
        ensure!(delivery.conflicts.is_empty(), "its state folder changed during the call");
        Ok(delivery.commit()?)
    }
}
