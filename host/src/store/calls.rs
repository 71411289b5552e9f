//! Calls outside runs that changed nothing, written in batches after their replies.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::{Connection, params};

use super::{Store, transact};

const DELAY: Duration = Duration::from_millis(50);
/// Past this the caller writes the batch itself, so that a slow disk slows calls and no more.
const MOST_BYTES: usize = 8 << 20;

/// A record that is serialised only when its batch is written.
pub trait CallRecord: Send + Sync {
    fn to_json(&self) -> Result<String>;

    /// Roughly the memory that holding it takes.
    fn size(&self) -> usize;
}

#[derive(Default)]
struct Pending {
    records: Vec<(Timestamp, Arc<dyn CallRecord>)>,
    bytes: usize,
    has_writer: bool,
}

pub(super) struct Batch {
    db: Arc<Mutex<Connection>>,
    pending: Mutex<Pending>,
}

impl Batch {
    pub fn new(db: Arc<Mutex<Connection>>) -> Self {
        Self { db, pending: Mutex::default() }
    }

    fn flush(&self) -> Result<()> {
        // Taken first, so that a flush returns only once any flush under way has landed.
        let mut db = self.db.lock();
        let records = {
            let mut pending = self.pending.lock();
            pending.bytes = 0;
            std::mem::take(&mut pending.records)
        };
        if records.is_empty() {
            return Ok(());
        }
        let written = transact(&mut db, |db| {
            let mut insert = db.prepare_cached("INSERT INTO calls VALUES (?, ?)")?;
            for (at, record) in &records {
                insert.execute(params![at.as_millisecond(), record.to_json()?])?;
            }
            Ok(())
        });
        if written.is_err() {
            // Kept, and marked as overdue, so that the next caller tries again and hears why.
            let mut pending = self.pending.lock();
            pending.records.splice(..0, records);
            pending.bytes = MOST_BYTES;
        }
        written
    }

    fn write_until_idle(&self) {
        loop {
            std::thread::sleep(DELAY);
            let failed = self.flush().is_err();
            let mut pending = self.pending.lock();
            if failed || pending.records.is_empty() {
                pending.has_writer = false;
                return;
            }
        }
    }
}

impl Store {
    pub fn record_call(&self, record: Arc<dyn CallRecord>) -> Result<()> {
        let mut pending = self.calls.pending.lock();
        pending.bytes += record.size();
        pending.records.push((Timestamp::now(), record));
        if pending.bytes >= MOST_BYTES {
            drop(pending);
            return self.calls.flush();
        }
        if !std::mem::replace(&mut pending.has_writer, true) {
            let batch = self.calls.clone();
            std::thread::spawn(move || batch.write_until_idle());
        }
        Ok(())
    }

    pub(super) fn flush_calls(&self) -> Result<()> {
        self.calls.flush()
    }
}
