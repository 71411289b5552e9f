//! The opt-in cache of models' replies.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::{Digest, Durability, Store};

impl Store {
    pub fn cached_reply(&self, request: &Digest) -> Result<Option<String>> {
        self.one("SELECT body FROM replies WHERE request = ?", [request.hex()])
    }

    pub fn cache_reply(&self, request: &Digest, body: &str) -> Result<()> {
        let with = params![request.hex(), Timestamp::now().as_millisecond(), body];
        self.write(Durability::Buffered, |db| {
            Ok(db
                .prepare_cached("REPLACE INTO replies VALUES (?, ?, ?)")?
                .execute(with)
                .map(drop)?)
        })
    }
}
