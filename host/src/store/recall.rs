//! Memory's two indexes: words, and vectors.

use anyhow::Result;
use rusqlite::params;

use super::Store;
use super::memories::ID_BITS;

const ID_MASK: i64 = (1 << ID_BITS) - 1;

/// The part of one shelf that a search looks at.
pub struct Slice<'a> {
    pub shelf: i64,
    pub last_id: i64,
    /// Text that the source must hold.
    pub source: &'a str,
    pub since_ms: i64,
}

impl Slice<'_> {
    /// The condition on `key`, for the parameters ?2 to ?5.
    fn condition(&self, key: &str) -> String {
        // Looking up each row costs more than the search does, so only a filter pays for it.
        let filter = format!(
            "EXISTS (SELECT 1 FROM memories WHERE id = {key} & {ID_MASK} AND instr(source, ?4) AND at >= ?5)"
        );
        let is_filtered = !self.source.is_empty() || self.since_ms > 0;
        format!(
            "{key} BETWEEN ?2 AND ?3 AND {}",
            if is_filtered { &filter } else { "(?4, ?5) = ('', 0)" }
        )
    }

    fn with<'s>(&'s self, first: &'s str) -> impl rusqlite::Params + 's {
        let start = self.shelf << ID_BITS;
        (first, start, start | self.last_id, self.source, self.since_ms)
    }
}

impl Store {
    /// How many memories have `word`, counting no further than `most`.
    pub fn count_word(&self, slice: &Slice, word: &str, most: usize) -> Result<usize> {
        let within = slice.condition("w.rowid");
        let sql = format!(
            "SELECT count(*) FROM (SELECT 1 FROM memory_words(?1) w WHERE {within} LIMIT {most})"
        );
        Ok(self.one::<u32>(&sql, slice.with(&phrase(word)))?.unwrap_or(0) as usize)
    }

    /// The newest `most` memories that have any of `words`, each with its BM25 score.
    pub fn match_words(
        &self,
        slice: &Slice,
        words: &[&str],
        most: usize,
    ) -> Result<Vec<(i64, f64)>> {
        let query = words.iter().map(|word| phrase(word)).collect::<Vec<_>>().join(" OR ");
        let within = slice.condition("w.rowid");
        let sql = format!(
            "SELECT w.rowid & {ID_MASK}, -rank FROM memory_words(?1) w WHERE {within} ORDER BY w.rowid DESC LIMIT {most}"
        );
        self.all(&sql, slice.with(&query), |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Each memory that has a vector from `model`, with the `distance` of its sketch.
    pub fn scan_sketches(
        &self,
        slice: &Slice,
        model: &str,
        distance: impl Fn(&[u8]) -> u32,
    ) -> Result<Vec<(u32, i64)>> {
        let sql = format!(
            "SELECT key, bits FROM sketches WHERE model = ?1 AND {}",
            slice.condition("key")
        );
        self.all(&sql, slice.with(model), |row| {
            Ok((distance(row.get_ref(1)?.as_blob()?), row.get(0)?))
        })
    }

    /// The id and the vector of a key from [`Self::scan_sketches`].
    pub fn vector(&self, key: i64, model: &str) -> Result<(i64, Vec<u8>)> {
        let vector = self
            .one("SELECT vector FROM vectors WHERE key = ? AND model = ?", params![key, model])?;
        Ok((key & ID_MASK, vector.unwrap_or_default()))
    }
}

/// Quoted, so that no word is read as an operator.
fn phrase(word: &str) -> String {
    format!("\"{}\"", word.replace('"', "\"\""))
}
