//! Rules that Tackroom has proposed.

use anyhow::Result;
use rusqlite::params;

use super::{Durability, Store};

pub struct RuleRow {
    pub name: String,
    pub project: String,
    pub body: String,
    /// The runs that gave cause for it.
    pub runs: u32,
    pub enforced: bool,
}

impl Store {
    /// Counts one more run's cause for a rule, which is proposed once there are `needed`.
    pub fn support_rule(&self, name: &str, project: &str, body: &str, needed: u32) -> Result<()> {
        let sql = "INSERT INTO learned_rules VALUES (?, ?, ?, 1, ?, 0) ON CONFLICT DO UPDATE SET runs = runs + 1";
        self.write(Durability::Buffered, |db| {
            Ok(db.prepare_cached(sql)?.execute(params![name, project, body, needed]).map(drop)?)
        })
    }

    pub fn learned_rules(&self, project: Option<&str>) -> Result<Vec<RuleRow>> {
        let sql = "SELECT name, project, body, runs, enforced FROM learned_rules WHERE runs >= needed AND (?1 IS NULL OR project = ?1) ORDER BY runs DESC, name";
        self.all(sql, [project], |row| {
            Ok(RuleRow {
                name: row.get(0)?,
                project: row.get(1)?,
                body: row.get(2)?,
                runs: row.get(3)?,
                enforced: row.get(4)?,
            })
        })
    }

    /// Whether there is such a rule.
    pub fn enforce_rule(&self, name: &str, enforced: bool) -> Result<bool> {
        let sql = "UPDATE learned_rules SET enforced = ? WHERE name = ? AND runs >= needed";
        self.write(Durability::Synced, |db| Ok(db.execute(sql, params![enforced, name])? > 0))
    }
}
