//! The latest time that each batch was given.

use anyhow::Result;
use rusqlite::params;

use super::{Durability, Store};

pub struct BatchRow {
    pub key: String,
    /// Sets the idempotency keys of its rows apart from those of other times.
    pub round: String,
    /// A hash of the skills and commands that it ran with.
    pub tools: String,
    pub finished: bool,
}

impl Store {
    pub fn batch(&self, key: &str) -> Result<Option<BatchRow>> {
        let sql = "SELECT round, tools, finished FROM batches WHERE key = ?";
        let rows = self.all(sql, [key], |row| {
            let (round, tools, finished) = row.try_into()?;
            Ok(BatchRow { key: key.into(), round, tools, finished })
        });
        Ok(rows?.pop())
    }

    pub fn set_batch(&self, BatchRow { key, round, tools, finished }: &BatchRow) -> Result<()> {
        self.write(Durability::Buffered, |db| {
            let sql = "REPLACE INTO batches VALUES (?, ?, ?, ?)";
            Ok(db.execute(sql, params![key, round, tools, finished]).map(drop)?)
        })
    }
}
