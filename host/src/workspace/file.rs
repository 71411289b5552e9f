//! Open files, and the quota that their writes draw on.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rustix::io::Errno;
use tempfile::TempPath;

use super::Fault;
use super::attributes::Attributes;

/// The most that one read allocates, whatever a guest asks for.
const READ_BYTES: u64 = 256 << 10;

/// How much one call may write.
pub struct Quota {
    bytes: u64,
    files: u64,
    bytes_used: AtomicU64,
    files_used: AtomicU64,
}

impl Quota {
    pub fn new(bytes: u64, files: u64) -> Self {
        Self { bytes, files, bytes_used: 0.into(), files_used: 0.into() }
    }

    pub(super) fn spend_bytes(&self, bytes: u64) -> Result<(), Fault> {
        let over = || format!("wrote more than {} MiB (limits.write_mib)", self.bytes >> 20);
        spend(&self.bytes_used, bytes, self.bytes).ok_or_else(|| Fault::OverLimit(over()))
    }

    pub(super) fn spend_file(&self) -> Result<(), Fault> {
        let over = || format!("changed more than {} files (limits.write_files)", self.files);
        spend(&self.files_used, 1, self.files).ok_or_else(|| Fault::OverLimit(over()))
    }
}

fn spend(used: &AtomicU64, amount: u64, limit: u64) -> Option<()> {
    let within = |used: u64| used.checked_add(amount).filter(|total| *total <= limit);
    used.try_update(Relaxed, Relaxed, within).ok().map(drop)
}

/// The content of a file that a call is writing. It holds no descriptor, as there may be many.
pub struct Draft {
    pub file: TempPath,
    pub attributes: Attributes,
    /// It has only been appended to, and is still at the path that it was opened by.
    pub appended: AtomicBool,
}

#[derive(Clone)]
pub struct OpenFile {
    file: Arc<File>,
    /// Present when the file is open for writing.
    writing: Option<(Arc<Draft>, Arc<Quota>)>,
    /// Stands in for an inode number.
    pub identity: u64,
}

impl OpenFile {
    pub(super) fn for_reading(file: File, identity: u64) -> Self {
        Self { file: file.into(), writing: None, identity }
    }

    pub(super) fn for_writing(
        draft: Arc<Draft>,
        quota: Arc<Quota>,
        identity: u64,
    ) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(&draft.file)?;
        Ok(Self { file: file.into(), writing: Some((draft, quota)), identity })
    }

    pub fn metadata(&self) -> io::Result<std::fs::Metadata> {
        self.file.metadata()
    }

    /// Up to `length` bytes. None at all means the end of the file.
    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(READ_BYTES) as usize);
        if length > 0 {
            rustix::io::pread(&self.file, rustix::buffer::spare_capacity(&mut bytes), offset)?;
        }
        bytes.truncate(length.min(READ_BYTES) as usize);
        Ok(bytes)
    }

    /// Writes at `offset`, or with `None` at the end. A hole counts as written.
    pub fn write(&self, offset: Option<u64>, bytes: &[u8]) -> Result<(), Fault> {
        let size = self.metadata()?.len();
        let (draft, quota) = self.writing()?;
        draft.appended.fetch_and(offset.is_none(), Relaxed);
        let offset = offset.unwrap_or(size);
        quota.spend_bytes(offset.saturating_sub(size).saturating_add(bytes.len() as u64))?;
        self.file.write_all_at(bytes, offset).map_err(not_stored)
    }

    pub fn resize(&self, size: u64) -> Result<(), Fault> {
        let ((draft, quota), before) = (self.writing()?, self.metadata()?.len());
        draft.appended.fetch_and(size == before, Relaxed);
        quota.spend_bytes(size.saturating_sub(before))?;
        self.file.set_len(size).map_err(not_stored)
    }

    fn writing(&self) -> Result<&(Arc<Draft>, Arc<Quota>), Fault> {
        Ok(self.writing.as_ref().ok_or(Errno::BADF)?)
    }
}

/// A guest that ignored a full disk would go on to deliver half a file.
pub(super) fn not_stored(error: io::Error) -> Fault {
    Fault::NotStored(error)
}
