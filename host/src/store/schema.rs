//! The tables, and the migrations that lead to them.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::Connection;

use super::{lock_file, transact};

/// Entry N takes a database from version N to N + 1. A released entry never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001-initial.sql"),
    include_str!("migrations/002-applies-state-batches.sql"),
];

/// How long to wait for another process's write.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn connect(path: &Path) -> Result<Connection> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(PATIENCE)?;
    db.set_prepared_statement_cache_capacity(64);
    // A checkpoint at exit would cost every short command two syncs.
    db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    if version(&db)? != MIGRATIONS.len() {
        // Changing the journal mode does not wait for other processes, so they take turns here.
        let turn = lock_file(&path.with_extension("lock"))?;
        turn.lock()?;
        db.pragma_update(None, "journal_mode", "WAL")?;
        migrate(&mut db, MIGRATIONS)?;
    }
    db.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;
         PRAGMA wal_autocheckpoint = 200; PRAGMA journal_size_limit = 1048576",
    )?;
    Ok(db)
}

impl super::Store {
    /// What SQLite finds wrong, if anything.
    pub fn damage(&self) -> Result<Option<String>> {
        Ok(self.one::<String>("PRAGMA quick_check(1)", [])?.filter(|it| it != "ok"))
    }
}

fn version(db: &Connection) -> Result<usize> {
    Ok(db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

fn migrate(db: &mut Connection, migrations: &[&str]) -> Result<()> {
    transact(db, |db| {
        let found = version(db)?;
        ensure!(found <= migrations.len(), "a newer Tackroom wrote it. Upgrade to open it");
        migrations[found..].iter().try_for_each(|migration| db.execute_batch(migration))?;
        Ok(db.pragma_update(None, "user_version", migrations.len() as u32)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "CREATE TABLE t (a); INSERT INTO t VALUES (1)";

    #[test]
    fn only_new_migrations_run_and_data_is_kept() {
        let mut db = Connection::open_in_memory().unwrap();
        migrate(&mut db, &[FIRST]).unwrap();
        migrate(&mut db, &[FIRST, "ALTER TABLE t ADD b DEFAULT 2"]).unwrap();
        assert_eq!(db.query_row("SELECT sum(a + b) FROM t", [], |row| row.get(0)), Ok(3));
    }

    #[test]
    fn a_failed_migration_changes_nothing() {
        let mut db = Connection::open_in_memory().unwrap();
        migrate(&mut db, &[FIRST]).unwrap();
        assert!(migrate(&mut db, &[FIRST, "DELETE FROM t", "nonsense"]).is_err());
        assert_eq!(version(&db).unwrap(), 1);
        assert_eq!(db.query_row("SELECT count(*) FROM t", [], |row| row.get(0)), Ok(1));
    }

    #[test]
    fn a_newer_database_is_refused() {
        let mut db = Connection::open_in_memory().unwrap();
        migrate(&mut db, &[FIRST]).unwrap();
        assert!(migrate(&mut db, &[]).unwrap_err().to_string().contains("newer"));
    }
}
