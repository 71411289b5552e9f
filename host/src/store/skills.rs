//! Installed skills, their grants, and the project files that the user trusts.

use std::path::Path;

use anyhow::Result;
use rusqlite::Row;

use super::{Digest, Durability, Store};

const SET_GRANT: &str = "INSERT OR REPLACE INTO grants VALUES (?, ?, ?)";

impl Store {
    pub fn skills(&self) -> Result<Vec<(String, Digest)>> {
        let rows = self.all("SELECT name, digest FROM skills", [], read_pair)?;
        rows.into_iter().map(|(name, digest)| Ok((name, digest.parse()?))).collect()
    }

    pub fn skill(&self, name: &str) -> Result<Option<Digest>> {
        let digest: Option<String> =
            self.one("SELECT digest FROM skills WHERE name = ?", [name])?;
        Ok(digest.map(|digest| digest.parse()).transpose()?)
    }

    pub fn skill_origin(&self, name: &str) -> Result<Option<String>> {
        self.one("SELECT origin FROM skills WHERE name = ?", [name])
    }

    pub fn skill_differing_in_case(&self, name: &str) -> Result<Option<String>> {
        self.one("SELECT name FROM skills WHERE lower(name) = lower(?1) AND name != ?1", [name])
    }

    pub fn pinned_tools(&self, server: &Digest) -> Result<Option<Digest>> {
        let tools: Option<String> =
            self.one("SELECT tools FROM pinned_tools WHERE server = ?", [server.to_string()])?;
        Ok(tools.map(|digest| digest.parse()).transpose()?)
    }

    pub fn pin_tools(&self, server: &Digest, tools: &Digest) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO pinned_tools VALUES (?, ?)";
        self.revise(|db| {
            Ok(db.execute(insert, [server.to_string(), tools.to_string()]).map(drop)?)
        })
    }

    pub fn install_skill(
        &self,
        name: &str,
        digest: &Digest,
        origin: &str,
        grant: &str,
    ) -> Result<()> {
        self.revise(|db| {
            db.execute(
                "INSERT OR REPLACE INTO skills VALUES (?, ?, ?)",
                [name, &digest.to_string(), origin],
            )?;
            db.execute(SET_GRANT, [name, &digest.to_string(), grant])?;
            Ok(())
        })
    }

    /// With the grants of all its versions. A built-in skill that it replaced keeps its own.
    pub fn remove_skill(&self, name: &str) -> Result<()> {
        self.revise(|db| {
            db.execute("DELETE FROM grants WHERE skill = ? AND version != 'built-in'", [name])?;
            Ok(db.execute("DELETE FROM skills WHERE name = ?", [name]).map(drop)?)
        })
    }

    pub fn description(&self, digest: &Digest) -> Result<Option<String>> {
        self.one("SELECT body FROM descriptions WHERE digest = ?", [digest.to_string()])
    }

    pub fn set_description(&self, digest: &Digest, body: &str) -> Result<()> {
        self.write(Durability::Buffered, |db| {
            let insert = "INSERT OR REPLACE INTO descriptions VALUES (?, ?)";
            Ok(db.execute(insert, [&digest.to_string(), body]).map(drop)?)
        })
    }

    pub fn grant(&self, skill: &str, version: &str) -> Result<Option<String>> {
        self.one("SELECT body FROM grants WHERE skill = ? AND version = ?", [skill, version])
    }

    /// Reads a skill's grants by version, and stores those that `change` returns, as one step.
    pub fn change_grants(
        &self,
        skill: &str,
        change: impl FnOnce(Vec<(String, String)>) -> Result<Vec<(String, String)>>,
    ) -> Result<()> {
        self.revise(|db| {
            let mut query = db.prepare("SELECT version, body FROM grants WHERE skill = ?")?;
            let grants = query.query_map([skill], read_pair)?.collect::<Result<_, _>>()?;
            for (version, body) in change(grants)? {
                db.execute(SET_GRANT, [skill, &version, &body])?;
            }
            Ok(())
        })
    }

    /// Runs `change` while no other process changes skills, grants or secrets, then tells them.
    pub fn revising(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        self.revise(|_| change())
    }

    /// `None` if no version of the file is trusted.
    pub fn is_trusted(&self, path: &Path, text: &str) -> Result<Option<bool>> {
        let sql = "SELECT digest = ? FROM trusted WHERE path = ?";
        self.one(sql, (Digest::of(text.as_bytes()).to_string(), path.to_string_lossy()))
    }

    /// Trusts the file at `path` while it has this content, or with `None`, no longer.
    pub fn set_trusted(&self, path: &Path, digest: Option<&Digest>) -> Result<()> {
        let path = path.to_string_lossy();
        self.revise(|db| {
            db.execute("DELETE FROM trusted WHERE path = ?", [&path])?;
            if let Some(digest) = digest {
                db.execute("INSERT INTO trusted VALUES (?, ?)", (&path, digest.to_string()))?;
            }
            Ok(())
        })
    }
}

fn read_pair(row: &Row) -> rusqlite::Result<(String, String)> {
    Ok((row.get(0)?, row.get(1)?))
}
