//! The journal's rows.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Lease, Store};

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// Survives the death of the process. A power cut may lose the newest writes, in order.
    Buffered,
    /// Survives a power cut. For intents that precede an effect on the world.
    Synced,
}

pub struct NewEvent<'a> {
    pub stream: &'a str,
    pub kind: &'a str,
    pub body: &'a str,
    /// The run's status from this event on, if that changes.
    pub status: Option<&'a str>,
    pub durability: Durability,
}

pub struct EventRow {
    pub seq: i64,
    pub stream: String,
    pub at: Timestamp,
    pub body: String,
}

impl Store {
    pub fn append(&self, lease: &Lease, event: NewEvent) -> Result<()> {
        self.write(event.durability, |db| {
            lease.check(db)?;
            let now = Timestamp::now().as_millisecond();
            db.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)")?
                .execute(params![lease.run, event.stream, now, event.kind, event.body])?;
            if let Some(status) = event.status {
                db.execute("UPDATE runs SET status = ? WHERE id = ?", [status, &lease.run])?;
            }
            Ok(())
        })
    }

    pub fn stream(&self, run: &str, stream: &str) -> Result<Vec<EventRow>> {
        let sql = "SELECT seq, stream, at, body FROM events
                   WHERE run = ? AND stream = ? ORDER BY seq";
        self.all(sql, [run, stream], read_event)
    }

    pub fn last_event(&self, run: &str, stream: &str, kind: &str) -> Result<Option<EventRow>> {
        let sql = "SELECT seq, stream, at, body FROM events
                   WHERE run = ? AND stream = ? AND kind = ? ORDER BY seq DESC LIMIT 1";
        Ok(self.all(sql, [run, stream, kind], read_event)?.pop())
    }

    /// A run's events in order: all of them, or those of one kind.
    pub fn events(&self, run: &str, kind: Option<&str>) -> Result<Vec<EventRow>> {
        let sql = "SELECT seq, stream, at, body FROM events
                   WHERE run = ?1 AND (?2 IS NULL OR kind = ?2) ORDER BY seq";
        self.all(sql, params![run, kind], read_event)
    }
}

fn read_event(row: &Row) -> rusqlite::Result<EventRow> {
    let at = Timestamp::from_millisecond(row.get(2)?).unwrap_or_default();
    Ok(EventRow { seq: row.get(0)?, stream: row.get(1)?, at, body: row.get(3)? })
}
