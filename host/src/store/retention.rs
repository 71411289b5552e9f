//! Freeing what is no longer needed.

use std::collections::HashSet;
use std::fs::File;

use anyhow::Result;
use rusqlite::params;

use super::{Durability, Lease, Store};

impl Store {
    /// The runs that are done, whole, and have been quiet since `before_ms`, with their journals' bytes.
    pub fn old_runs(&self, before_ms: i64) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT id, sum(octet_length(e.body)) FROM runs JOIN specs s ON s.run = id JOIN events e ON e.run = id
            WHERE status = 'done' AND NOT applying AND created <= ?1 GROUP BY id HAVING max(at) <= ?1";
        self.all(sql, [before_ms], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Replaces a run's journal with `events`, each a stream, a kind and a body, and drops its spec.
    pub fn reduce_run(&self, lease: &Lease, events: &[(&str, &str, String)]) -> Result<()> {
        self.write(Durability::Buffered, |db| {
            lease.check(db)?;
            db.execute("DELETE FROM events WHERE run = ?", [&lease.run])?;
            db.execute("DELETE FROM specs WHERE run = ?", [&lease.run])?;
            events.iter().try_for_each(|(stream, kind, body)| {
                super::events::insert(db, &lease.run, [stream, kind, body])
            })
        })
    }

    /// How many records of calls outside runs, and cached replies, are older than `before_ms`.
    pub fn old_records(&self, before_ms: i64) -> Result<i64> {
        let sql = "SELECT (SELECT count(*) FROM calls WHERE at <= ?1) + (SELECT count(*) FROM replies WHERE at <= ?1)";
        Ok(self.one(sql, [before_ms])?.unwrap_or(0))
    }

    /// Deletes those, and gives the database's free pages back.
    pub fn drop_old_records(&self, before_ms: i64) -> Result<()> {
        self.write(Durability::Buffered, |db| {
            db.execute("DELETE FROM calls WHERE at <= ?", params![before_ms])?;
            Ok(db.execute("DELETE FROM replies WHERE at <= ?", params![before_ms])?)
        })?;
        self.remember(|change| change.purge())?;
        Ok(self.db.lock().execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// The hash, in hexadecimal, of every blob that is named anywhere but in the runs `except`.
    pub fn named_blobs(&self, except: &HashSet<&str>) -> Result<HashSet<String>> {
        let sql = "SELECT run, body FROM specs UNION ALL SELECT run, body FROM events WHERE instr(body, 'sha256:')
            UNION ALL SELECT '', digest FROM skills UNION ALL SELECT '', tools FROM pinned_tools
            UNION ALL SELECT '', body FROM state_changes";
        let mut named = HashSet::new();
        self.all(sql, [], |row| {
            if !except.contains(row.get_ref(0)?.as_str()?) {
                let hashes =
                    row.get_ref(1)?.as_str()?.split("sha256:").filter_map(|rest| rest.get(..64));
                named.extend(hashes.map(String::from));
            }
            Ok(())
        })?;
        Ok(named)
    }

    /// Runs `work`, telling it whether this is the only process that has the store open. If so,
    /// others wait until it returns.
    pub fn alone<T>(&self, work: impl FnOnce(bool) -> Result<T>) -> Result<T> {
        let result = work(File::try_lock(&self.revision).is_ok());
        self.revision.lock_shared()?;
        result
    }
}
