//! The journal's rows.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};
use sha2::{Digest, Sha256};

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
    pub update: Option<RunUpdate<'a>>,
    /// A state folder, and the change to it that this event decides.
    pub state_change: Option<[String; 2]>,
    pub durability: Durability,
}

/// What an event changes in its run's row.
pub enum RunUpdate<'a> {
    Status { status: &'a str, cancelled: bool },
    Applying { undo: bool },
    Applied,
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
            insert(db, &lease.run, [event.stream, event.kind, event.body])?;
            let update = |columns: &str, values: &[&dyn ToSql]| {
                let sql = format!("UPDATE runs SET {columns} WHERE id = ?");
                db.prepare_cached(&sql)?.execute(&*[values, &[&lease.run]].concat()).map(drop)
            };
            match event.update {
                Some(RunUpdate::Status { status, cancelled }) => {
                    update("status = ?, cancelled = ?, costed = 0", &[&status, &cancelled])?
                }
                Some(RunUpdate::Applying { undo }) => update("applying = 1, undone = ?", &[&undo])?,
                Some(RunUpdate::Applied) => update("applying = 0", &[])?,
                None => {}
            }
            event.state_change.iter().try_for_each(|change| super::state::insert(db, change))
        })
    }

    pub fn stream(&self, run: &str, stream: &str) -> Result<Vec<EventRow>> {
        let sql = "SELECT seq, stream, at, body FROM events INDEXED BY events_by_stream WHERE run = ? AND stream = ? ORDER BY seq";
        self.all(sql, [run, stream], read_event)
    }

    pub fn last_event(&self, run: &str, stream: &str, kind: &str) -> Result<Option<EventRow>> {
        let sql = "SELECT seq, stream, at, body FROM events
                   WHERE run = ? AND stream = ? AND kind = ? ORDER BY seq DESC LIMIT 1";
        Ok(self.all(sql, [run, stream, kind], read_event)?.pop())
    }

    pub fn events_after(&self, run: &str, seq: i64) -> Result<Vec<EventRow>> {
        let sql = "SELECT seq, stream, at, body FROM events WHERE run = ? AND seq > ? ORDER BY seq LIMIT 500";
        self.all(sql, params![run, seq], read_event)
    }

    /// The last of all events, and up to that the events of one kind past `seq`, with their runs.
    /// Those that stand for a reduced run are no news.
    pub fn news(&self, kind: &str, seq: i64) -> Result<(i64, Vec<(String, EventRow)>)> {
        let last = self.one("SELECT coalesce(max(seq), 0) FROM events", [])?.unwrap_or(0);
        let sql = "SELECT seq, stream, at, body, run FROM events e WHERE seq > ? AND seq <= ? AND kind = ? AND EXISTS (SELECT 1 FROM specs WHERE run = e.run) ORDER BY seq";
        Ok((
            last,
            self.all(sql, params![seq, last, kind], |row| Ok((row.get(4)?, read_event(row)?)))?,
        ))
    }

    /// The first event, with its stream, that is not as it was written.
    pub fn broken_link(&self, run: &str) -> Result<Option<(i64, String)>> {
        let (sql, mut before) =
            ("SELECT seq, stream, kind, body, link FROM events WHERE run = ? ORDER BY seq", 0);
        let broken = self.all(sql, [run], |row| {
            let [stream, kind, body]: [String; 3] = [row.get(1)?, row.get(2)?, row.get(3)?];
            let expected =
                link(std::mem::replace(&mut before, row.get(4)?), [&stream, &kind, &body]);
            Ok((expected != before).then_some((row.get(0)?, stream)))
        })?;
        Ok(broken.into_iter().flatten().next())
    }

    /// A run's events in order: all of them, or those of one kind.
    pub fn events(&self, run: &str, kind: Option<&str>) -> Result<Vec<EventRow>> {
        let sql = "SELECT seq, stream, at, body FROM events
                   WHERE run = ?1 AND (?2 IS NULL OR kind = ?2) ORDER BY seq";
        self.all(sql, params![run, kind], read_event)
    }
}

/// `row` is its stream, kind and body.
pub(super) fn insert(db: &Connection, run: &str, row: [&str; 3]) -> Result<()> {
    let mut last =
        db.prepare_cached("SELECT link FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1")?;
    let link = link(last.query_row([run], |row| row.get(0)).optional()?.unwrap_or(0), row);
    let ([stream, kind, body], now) = (row, Timestamp::now().as_millisecond());
    db.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)")?
        .execute(params![run, stream, now, kind, body, link])?;
    Ok(())
}

/// It shows a change by accident or by hand. Whoever can write the database can forge it.
fn link(before: i64, row: [&str; 3]) -> i64 {
    let hash = row.iter().fold(Sha256::new_with_prefix(before.to_le_bytes()), |hash, part| {
        hash.chain_update(part).chain_update([0])
    });
    i64::from_le_bytes(*hash.finalize().first_chunk().expect("it has 32 bytes"))
}

fn read_event(row: &Row) -> rusqlite::Result<EventRow> {
    let at = Timestamp::from_millisecond(row.get(2)?).unwrap_or_default();
    Ok(EventRow { seq: row.get(0)?, stream: row.get(1)?, at, body: row.get(3)? })
}
