//! The server's tokens, of which only hashes are kept.

use anyhow::Result;
use rusqlite::params;
use serde::Serialize;

use super::{Digest, Durability, Store};

/// A token, without its secret.
#[derive(Clone, Serialize)]
pub struct Token {
    /// What to revoke it by.
    pub id: String,
    /// Who it stands for.
    pub principal: String,
    /// What they may do.
    pub role: String,
}

impl Store {
    pub fn add_token(&self, Token { id, principal, role }: &Token, hash: &Digest) -> Result<()> {
        let with = params![hash.hex(), id, principal, role];
        self.write(Durability::Synced, |db| {
            Ok(db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, 0)", with).map(drop)?)
        })
    }

    /// All that are not revoked, or the one with this hash.
    pub fn tokens(&self, hash: Option<&Digest>) -> Result<Vec<Token>> {
        let hash = hash.map(Digest::hex);
        let (condition, values) = super::conditions([("hash = ?", &hash)]);
        let sql = format!(
            "SELECT id, principal, role FROM tokens WHERE NOT revoked AND {condition} ORDER BY rowid"
        );
        self.all(&sql, rusqlite::params_from_iter(values), |row| {
            Ok(Token { id: row.get(0)?, principal: row.get(1)?, role: row.get(2)? })
        })
    }

    pub fn has_had_tokens(&self) -> Result<bool> {
        Ok(self.one::<String>("SELECT id FROM tokens", [])?.is_some())
    }

    /// Whether there was one.
    pub fn revoke_token(&self, id: &str) -> Result<bool> {
        self.write(Durability::Synced, |db| {
            Ok(db.execute("UPDATE tokens SET revoked = 1 WHERE id = ? AND NOT revoked", [id])? > 0)
        })
    }
}
