//! Each day's spending.

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::{Durability, Store};

impl Store {
    /// Reads and replaces a day's record in one step, which no other process can come between.
    pub fn change_spending<T>(
        &self,
        day: &str,
        change: impl FnOnce(Option<&str>) -> Result<(String, T)>,
    ) -> Result<T> {
        self.write(Durability::Buffered, |db| {
            let mut read = db.prepare_cached("SELECT body FROM spending WHERE day = ?")?;
            let old: Option<String> = read.query_row([day], |row| row.get(0)).optional()?;
            let (new, result) = change(old.as_deref())?;
            db.prepare_cached("REPLACE INTO spending VALUES (?, ?)")?.execute([day, &new])?;
            Ok(result)
        })
    }
}
