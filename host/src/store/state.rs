//! Changes to skills' state folders that are decided, and may not be in those folders yet.

use anyhow::Result;
use rusqlite::Connection;

use super::{Durability, Store};

impl Store {
    pub fn state_change(&self, folder: &str) -> Result<Option<String>> {
        self.one("SELECT body FROM state_changes WHERE folder = ?", [folder])
    }

    /// For a call outside any run. In a run, the change goes in with the call's event.
    pub fn begin_state_change(&self, change: &[String; 2]) -> Result<()> {
        self.write(Durability::Synced, |db| insert(db, change))
    }

    pub fn end_state_change(&self, folder: &str) -> Result<()> {
        self.write(Durability::Buffered, |db| {
            let mut delete = db.prepare_cached("DELETE FROM state_changes WHERE folder = ?")?;
            Ok(delete.execute([folder]).map(drop)?)
        })
    }
}

pub(super) fn insert(db: &Connection, [folder, body]: &[String; 2]) -> Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO state_changes VALUES (?, ?)")?;
    Ok(insert.execute([folder, body]).map(drop)?)
}
