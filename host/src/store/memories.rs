//! Long-term memory's rows. Searching them is in `recall`.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Durability, Store};

/// Indexes file a memory under its shelf and its id, so that each shelf is one range of keys.
pub(super) const ID_BITS: u32 = 40;
pub(super) const SELECT: &str =
    "SELECT m.id, project, principal, agent, kind, source, line, at, text, details, held, run
    FROM memories m JOIN shelves s ON s.id = m.shelf";

/// Whose memories these are, and of which kind.
#[derive(Clone, PartialEq)]
pub struct Shelf {
    pub project: String,
    pub principal: String,
    pub agent: String,
    pub kind: String,
}

pub struct MemoryRow {
    pub id: i64,
    pub shelf: Shelf,
    pub source: String,
    pub line: Option<u32>,
    pub at: Timestamp,
    pub text: String,
    pub details: Option<String>,
    pub held: bool,
    pub run: Option<String>,
}

/// Changes to memory that go in together.
pub struct Remembering<'a>(&'a Connection);

impl Remembering<'_> {
    /// `words` is what keywords find it by. One that is held is in no index.
    pub fn add(&self, row: &MemoryRow, words: &str) -> Result<i64> {
        let shelf = self.shelf(&row.shelf)?;
        let MemoryRow { source, line, at, text, details, held, run, .. } = row;
        let id = self
            .0
            .prepare_cached("INSERT INTO memories VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)")?
            .insert(params![shelf, source, line, at.as_millisecond(), text, details, held, run])?;
        if !held {
            self.0
                .prepare_cached("INSERT INTO memory_words (rowid, words) VALUES (?, ?)")?
                .execute(params![shelf << ID_BITS | id, words])?;
        }
        Ok(id)
    }

    pub fn has(&self, row: &MemoryRow) -> Result<bool> {
        let sql = "SELECT 1 FROM memories WHERE shelf = ? AND source = ? AND text = ? AND retired IS NULL AND held <= ?";
        Ok(self.0.prepare_cached(sql)?.exists(params![
            self.shelf(&row.shelf)?,
            row.source,
            row.text,
            row.held
        ])?)
    }

    /// Runs that are under way go on seeing what came from `source`. It is now at `version`, or gone.
    pub fn replace_source(&self, shelf: &Shelf, source: &str, version: Option<&str>) -> Result<()> {
        let (shelf, now) = (self.shelf(shelf)?, Timestamp::now().as_millisecond());
        self.0.prepare_cached("UPDATE memories SET retired = ? WHERE shelf = ? AND source = ? AND retired IS NULL")?
            .execute(params![now, shelf, source])?;
        self.0
            .prepare_cached("DELETE FROM sources WHERE shelf = ? AND path = ?")?
            .execute(params![shelf, source])?;
        if let Some(version) = version {
            self.0
                .prepare_cached("INSERT INTO sources VALUES (?, ?, ?)")?
                .execute(params![shelf, source, version])?;
        }
        Ok(())
    }

    /// Changes the details of what came from `source`, if anything did.
    pub fn amend(
        &self,
        shelf: &Shelf,
        source: &str,
        change: impl FnOnce(&str) -> Result<String>,
    ) -> Result<()> {
        let sql =
            "SELECT id, details FROM memories WHERE shelf = ? AND source = ? AND retired IS NULL";
        let found = self.0.query_row(sql, params![self.shelf(shelf)?, source], |row| {
            <(i64, String)>::try_from(row)
        });
        let Some((id, details)) = found.optional()? else { return Ok(()) };
        Ok(self
            .0
            .execute("UPDATE memories SET details = ? WHERE id = ?", params![change(&details)?, id])
            .map(drop)?)
    }

    /// With the earlier versions of its file.
    pub fn delete(&self, id: i64) -> Result<()> {
        let earlier = "DELETE FROM memories WHERE retired IS NOT NULL AND (shelf, source) IN (SELECT shelf, source FROM memories WHERE id = ?)";
        self.0.prepare_cached(earlier)?.execute([id])?;
        // Its file is no longer whole here, so adding that again must read it again.
        self.0.prepare_cached("DELETE FROM sources WHERE (shelf, path) IN (SELECT shelf, source FROM memories WHERE id = ?)")?.execute([id])?;
        Ok(self.0.prepare_cached("DELETE FROM memories WHERE id = ?")?.execute([id]).map(drop)?)
    }

    /// Deletes the facts that came from `run`.
    pub fn delete_facts_of(&self, run: &str) -> Result<()> {
        let sql = "DELETE FROM memories WHERE run = ? AND (SELECT kind FROM shelves WHERE id = shelf) = 'fact'";
        Ok(self.0.prepare_cached(sql)?.execute([run]).map(drop)?)
    }

    /// Deletes what was replaced before any unfinished run began.
    pub fn purge(&self) -> Result<()> {
        let sql = "DELETE FROM memories WHERE retired IS NOT NULL AND retired <= coalesce(
            (SELECT min(created) - 60000 FROM runs WHERE status IN ('running', 'waiting')), retired)";
        Ok(self.0.prepare_cached(sql)?.execute([]).map(drop)?)
    }

    pub fn set_vector(&self, id: i64, model: &str, vector: &[u8], sketch: &[u8]) -> Result<()> {
        let key = format!("SELECT shelf << {ID_BITS} | id, ?2, ?3 FROM memories WHERE id = ?1");
        for (table, value) in [("vectors", vector), ("sketches", sketch)] {
            self.0
                .prepare_cached(&format!("REPLACE INTO {table} {key}"))?
                .execute(params![id, model, value])?;
        }
        Ok(())
    }

    fn shelf(&self, Shelf { project, principal, agent, kind }: &Shelf) -> Result<i64> {
        let with = [project, principal, agent, kind];
        self.0
            .prepare_cached("INSERT OR IGNORE INTO shelves VALUES (NULL, ?, ?, ?, ?)")?
            .execute(with)?;
        let find = "SELECT id FROM shelves WHERE (project, principal, agent, kind) = (?, ?, ?, ?)";
        Ok(self.0.prepare_cached(find)?.query_row(with, |row| row.get(0))?)
    }
}

impl Store {
    pub fn remember<T>(&self, change: impl FnOnce(&Remembering) -> Result<T>) -> Result<T> {
        self.write(Durability::Buffered, |db| change(&Remembering(db)))
    }

    /// Those of one project and those of all, or with `None` every one.
    pub fn shelves(&self, project: Option<&str>) -> Result<Vec<(i64, Shelf)>> {
        let sql = "SELECT id, project, principal, agent, kind FROM shelves WHERE ?1 IS NULL OR project IN (?1, '*')";
        self.all(sql, [project], |row| Ok((row.get(0)?, read_shelf(row)?)))
    }

    pub fn last_memory(&self) -> Result<i64> {
        Ok(self.one("SELECT seq FROM sqlite_sequence WHERE name = 'memories'", [])?.unwrap_or(0))
    }

    /// Unless it had been replaced by the time `at`.
    pub fn memory(&self, id: i64, at: Timestamp) -> Result<Option<MemoryRow>> {
        let sql = format!("{SELECT} WHERE m.id = ? AND (retired IS NULL OR retired > ?)");
        Ok(self.all(&sql, [id, at.as_millisecond()], read_memory)?.pop())
    }

    /// A shelf's newest, below the id `before`.
    pub fn memories(
        &self,
        shelf: i64,
        only_held: bool,
        before: i64,
        limit: u32,
    ) -> Result<Vec<MemoryRow>> {
        let index = if only_held { "held = 1" } else { "true" };
        let sql = format!(
            "{SELECT} WHERE shelf = ? AND {index} AND m.id < ? AND retired IS NULL ORDER BY m.id DESC LIMIT ?"
        );
        self.all(&sql, params![shelf, before, limit], read_memory)
    }

    /// The facts from `run` that are not held, with their ids.
    pub fn facts_of(&self, run: &str) -> Result<Vec<(i64, String)>> {
        let sql = "SELECT m.id, text FROM memories m JOIN shelves s ON s.id = m.shelf
            WHERE run = ? AND kind = 'fact' AND NOT held";
        self.all(sql, [run], |row| row.try_into())
    }

    /// The files that a shelf holds, with their versions.
    pub fn sources(
        &self,
        Shelf { project, principal, agent, kind }: &Shelf,
    ) -> Result<Vec<(String, String)>> {
        let sql = "SELECT path, version FROM sources JOIN shelves ON id = shelf WHERE (project, principal, agent, kind) = (?, ?, ?, ?)";
        self.all(sql, [project, principal, agent, kind], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// A shelf's memories past the id `after` that have no vector from `model`.
    pub fn unembedded(
        &self,
        shelf: i64,
        model: &str,
        after: i64,
        limit: u32,
    ) -> Result<Vec<(i64, String)>> {
        let sql = format!(
            "SELECT id, text FROM memories WHERE shelf = ?1 AND id > ?3 AND NOT EXISTS
             (SELECT 1 FROM sketches WHERE key = ?1 << {ID_BITS} | id AND model = ?2) AND retired IS NULL AND NOT held ORDER BY id LIMIT ?4"
        );
        self.all(&sql, params![shelf, model, after, limit], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}

fn read_shelf(row: &Row) -> rusqlite::Result<Shelf> {
    Ok(Shelf {
        project: row.get(1)?,
        principal: row.get(2)?,
        agent: row.get(3)?,
        kind: row.get(4)?,
    })
}

fn read_memory(row: &Row) -> rusqlite::Result<MemoryRow> {
    Ok(MemoryRow {
        id: row.get(0)?,
        shelf: read_shelf(row)?,
        source: row.get(5)?,
        line: row.get(6)?,
        at: Timestamp::from_millisecond(row.get(7)?).unwrap_or_default(),
        text: row.get(8)?,
        details: row.get(9)?,
        held: row.get(10)?,
        run: row.get(11)?,
    })
}
