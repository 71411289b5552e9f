//! Everything that Tackroom keeps, and the only SQL.
//!
//! Records are opaque JSON here. Any number of processes may share one store.

mod batches;
mod blobs;
mod calls;
mod costs;
mod events;
mod memories;
mod recall;
mod replies;
mod retention;
mod rules;
mod runs;
mod schema;
mod skills;
mod spending;
mod state;
mod tokens;

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Params, Transaction, TransactionBehavior};

pub use batches::BatchRow;
pub use blobs::{Blobs, Digest};
pub use calls::CallRecord;
pub use costs::{Cost, CostFilter, CostLine};
pub use events::{Durability, EventRow, NewEvent, RunUpdate};
pub use memories::{MemoryRow, Remembering, Shelf};
pub use recall::Slice;
pub use runs::{Lease, RunFilter, RunRow};
pub use tokens::Token;

const LONG_LOG_BYTES: u64 = 256 << 10;

pub struct Store {
    home: PathBuf,
    db: Arc<Mutex<Connection>>,
    /// Grows by a byte with each change to skills, grants or secrets. Each process holds a shared lock on it.
    revision: File,
    calls: Arc<calls::Batch>,
    pub blobs: Blobs,
}

impl Store {
    pub fn open(home: &Path) -> Result<Self> {
        let opening = || -> Result<Self> {
            private_folder(home)?;
            let home = home.canonicalize()?;
            let database = home.join("tackroom.db");
            // SQLite gives its side files the mode of this one. Closing any descriptor of an
            // existing database would drop this process's locks on it, so only create it.
            _ = private_file().create_new(true).open(&database);
            let db = Arc::new(Mutex::new(schema::connect(&database)?));
            let revision = private_file().create(true).open(home.join("revision"))?;
            revision.lock_shared()?;
            Ok(Self {
                revision,
                calls: Arc::new(calls::Batch::new(db.clone())),
                blobs: Blobs::new(&home),
                home,
                db,
            })
        };
        opening().with_context(|| format!("cannot open the data folder {}", home.display()))
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Differs after any process changes a skill, grant or secret. Cheap enough for every call.
    pub fn revision(&self) -> Result<u64> {
        Ok(self.revision.metadata()?.len())
    }

    fn revise(&self, change: impl FnOnce(&Transaction) -> Result<()>) -> Result<()> {
        self.write(Durability::Synced, change)?;
        Ok((&self.revision).write_all(b".")?)
    }

    fn write<T>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        let mut db = self.db.lock();
        let synced = durability == Durability::Synced;
        if synced {
            db.pragma_update(None, "synchronous", "FULL")?;
        }
        let written = transact(&mut db, change);
        if synced {
            db.pragma_update(None, "synchronous", "NORMAL")?;
        }
        written
    }

    fn one<T: rusqlite::types::FromSql>(&self, sql: &str, with: impl Params) -> Result<Option<T>> {
        Ok(self.db.lock().prepare_cached(sql)?.query_row(with, |row| row.get(0)).optional()?)
    }

    fn all<T>(
        &self,
        sql: &str,
        with: impl Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let db = self.db.lock();
        Ok(db.prepare_cached(sql)?.query_map(with, read)?.collect::<Result<_, _>>()?)
    }
}

impl Store {
    /// For the end of a process's work.
    pub fn settle(&self) -> Result<()> {
        self.flush_calls()?;
        // Each process that opens the database alone reads the whole log, and SQLite starts it
        // afresh only within one process. Short commands would make it grow for ever.
        if self.home.join("tackroom.db-wal").metadata().is_ok_and(|log| log.len() > LONG_LOG_BYTES)
        {
            let db = self.db.lock();
            // If another process is at work, this is left to it.
            db.busy_timeout(Duration::ZERO)?;
            _ = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            db.busy_timeout(schema::PATIENCE)?;
        }
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        _ = self.settle();
    }
}

fn transact<T>(db: &mut Connection, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let result = change(&transaction)?;
    transaction.commit().context("cannot write to the journal")?;
    Ok(result)
}

/// The conditions that have a value, as SQL, with those values.
fn conditions<'v, const N: usize>(
    all: [(&str, &'v Option<String>); N],
) -> (String, Vec<&'v String>) {
    let given =
        all.into_iter().filter_map(|(sql, value)| Some((format!("{sql} AND "), value.as_ref()?)));
    let (sql, values): (String, _) = given.unzip();
    (sql + "true", values)
}

/// Creates a folder, and any missing parents, that only this user can enter.
pub fn private_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn is_full_disk(error: &std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded)
}

/// Opens a file whose only use is to be locked.
pub fn lock_file(path: &Path) -> std::io::Result<File> {
    private_folder(path.parent().expect("lock files are inside the data folder"))?;
    private_file().create(true).open(path)
}

fn private_file() -> OpenOptions {
    OpenOptions::new().append(true).mode(0o600).clone()
}
