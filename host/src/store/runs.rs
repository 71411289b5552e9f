//! Runs, and the leases that let one process at a time advance each.

use std::fs::{File, TryLockError};
use std::time::Duration;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use rusqlite::{Row, Transaction, params};

use super::{Durability, Store, lock_file};
use crate::error::usage;

pub struct RunRow {
    pub id: String,
    pub created: Timestamp,
    pub status: String,
    pub goal: String,
    pub workspace: String,
    pub principal: String,
    pub workflow: String,
    pub cost: (i64, f64),
    pub undone: bool,
    pub cancelled: bool,
}

/// Which runs to list. A field that is `None` leaves none out.
#[derive(Default)]
pub struct RunFilter {
    /// `running`, `waiting`, `done` or `failed`.
    pub status: Option<String>,
    /// Empty for the person at this machine.
    pub principal: Option<String>,
    /// Real paths. If there are any, only runs in those.
    pub workspaces: Vec<std::path::PathBuf>,
    /// Text that the goal holds, in any letter case.
    pub search: Option<String>,
    /// Only those older than the run of this id.
    pub before: Option<String>,
    /// The dearest first, in place of the newest.
    pub dearest: bool,
    /// The most to list.
    pub limit: u32,
}

const SELECT: &str = "SELECT id, created, status, goal, workspace, principal, workflow, tokens, usd, undone, cancelled FROM runs";
const INSERT: &str =
    "INSERT INTO runs (id, created, status, goal, lease, workspace, principal, workflow)
     VALUES (?, ?, 'running', ?, 1, ?, ?, ?)";

/// The right to write to one run. The system frees its lock when the holder dies.
pub struct Lease {
    pub run: String,
    pub number: i64,
    _lock: File,
}

impl Lease {
    pub(super) fn check(&self, db: &Transaction) -> Result<()> {
        let mut query = db.prepare_cached("SELECT lease FROM runs WHERE id = ?")?;
        let current: i64 = query.query_row([&self.run], |row| row.get(0))?;
        ensure!(current == self.number, "another process has taken over run {}", self.run);
        Ok(())
    }
}

impl Store {
    /// `about` is its goal, workspace, principal and workflow.
    pub fn create_run(&self, id: Option<String>, about: [&str; 4], spec: &str) -> Result<Lease> {
        let run = id.unwrap_or_else(|| format!("{:012x}", fastrand::u64(..1 << 48)));
        let (lock, [goal, workspace, principal, workflow]) = (self.lock_run(&run)?, about);
        self.write(Durability::Buffered, |db| {
            let now = Timestamp::now().as_millisecond();
            db.prepare_cached(INSERT)?
                .execute(params![run, now, goal, workspace, principal, workflow])?;
            Ok(db.prepare_cached("INSERT INTO specs VALUES (?, ?)")?.execute([&run, spec])?)
        })?;
        Ok(Lease { run, number: 1, _lock: lock })
    }

    pub fn lease(&self, run: &str) -> Result<Lease> {
        let lock = self.lock_run(run)?;
        let number = self.write(Durability::Buffered, |db| {
            let take = "UPDATE runs SET lease = lease + 1 WHERE id = ? RETURNING lease";
            Ok(db.query_row(take, [run], |row| row.get(0))?)
        })?;
        Ok(Lease { run: run.into(), number, _lock: lock })
    }

    /// Whether a live process holds the run's lease.
    pub fn is_leased(&self, run: &str) -> Result<bool> {
        Ok(self.run_lock_file(run)?.try_lock_shared().is_err())
    }

    /// Asks whoever holds the run to stop, for as long as the result is kept. It is a lock, so that
    /// a request cannot outlive its process. `None` while someone else is asking.
    pub fn request_stop(&self, run: &str) -> Result<Option<File>> {
        let file = self.run_lock_file(&format!("{run}.stop"))?;
        Ok(file.try_lock().ok().map(|()| file))
    }

    pub fn is_asked_to_stop(&self, run: &str) -> bool {
        File::open(self.home.join("leases").join(format!("{run}.stop")))
            .is_ok_and(|it| it.try_lock_shared().is_err())
    }

    fn lock_run(&self, run: &str) -> Result<File> {
        let file = self.run_lock_file(run)?;
        // `is_leased` holds the lock for an instant, which must not look like a holder.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        bail!("another process is working on run {run}. Wait for it to stop")
    }

    fn run_lock_file(&self, run: &str) -> Result<File> {
        Ok(lock_file(&self.home.join("leases").join(run))?)
    }

    /// Finds a run by its id, or the start of its id.
    pub fn find_run(&self, name: &str) -> Result<RunRow> {
        let sql = format!("{SELECT} WHERE ?1 != '' AND id >= ?1 AND id < ?1 || '~' LIMIT 2");
        let mut found = self.all(&sql, [name], read_run)?;
        match (found.pop(), found.is_empty()) {
            (Some(run), true) => Ok(run),
            (Some(_), false) => {
                Err(usage!("several runs start with `{name}`. Give more of the id"))
            }
            (None, _) => Err(usage!("there is no run `{name}`. `tackroom runs --all` lists them")),
        }
    }

    /// The newest in `workspace` that is not one of the host's own errands.
    pub fn last_run(&self, workspace: &str) -> Result<Option<RunRow>> {
        let sql = format!(
            "{SELECT} WHERE workspace = ? AND workflow NOT IN ('distil', 'doctor', 'judge') ORDER BY rowid DESC LIMIT 1"
        );
        Ok(self.all(&sql, [workspace], read_run)?.pop())
    }

    /// The runs that have begun an apply or an undo and not ended it, with their workspaces.
    pub fn applying_runs(&self) -> Result<Vec<(String, String)>> {
        self.all("SELECT id, workspace FROM runs WHERE applying = 1", [], |row| row.try_into())
    }

    /// The other runs that have applied or undone a change to `path`, in the workspace of `run`.
    /// With `since_it_began`, only those that have done so since then.
    pub fn others_applying(
        &self,
        run: &str,
        path: &Path,
        since_it_began: bool,
    ) -> Result<Vec<String>> {
        let scope = match since_it_began {
            true => "seq > (SELECT min(seq) FROM events WHERE run = ?1)",
            false => {
                "run IN (SELECT id FROM runs WHERE workspace = (SELECT workspace FROM runs WHERE id = ?1))"
            }
        };
        let sql = format!(
            "SELECT run FROM events WHERE {scope} AND stream = 'apply' AND run != ?1 AND instr(body, ?2)"
        );
        self.all(&sql, [run, &serde_json::to_string(path)?], |row| row.get(0))
    }

    /// The newest runs, newest first.
    pub fn runs(&self, filter: &RunFilter) -> Result<Vec<RunRow>> {
        // For one workspace, its index gives the order too. For several it would need a sort.
        let (workspace, workspaces) = match &filter.workspaces[..] {
            [] => (None, None),
            [only] if filter.status.is_none() && !filter.dearest => {
                (Some(only.to_string_lossy().into_owned()), None)
            }
            several => (None, Some(serde_json::to_string(several)?)),
        };
        let conditions = [
            ("status = ?", &filter.status),
            ("principal = ?", &filter.principal),
            ("workspace = ?", &workspace),
            ("+workspace IN (SELECT value FROM json_each(?))", &workspaces),
            ("instr(lower(goal), lower(?))", &filter.search),
            ("rowid < (SELECT rowid FROM runs WHERE id = ?)", &filter.before),
        ];
        let (conditions, values) = super::conditions(conditions);
        let order = if filter.dearest { "usd DESC, tokens DESC" } else { "rowid DESC" };
        let sql = format!("{SELECT} WHERE {conditions} ORDER BY {order} LIMIT {}", filter.limit);
        self.all(&sql, rusqlite::params_from_iter(values), read_run)
    }

    pub fn set_run_spec(&self, lease: &Lease, spec: &str) -> Result<()> {
        self.write(Durability::Buffered, |db| {
            lease.check(db)?;
            Ok(db
                .execute("UPDATE specs SET body = ? WHERE run = ?", [spec, &lease.run])
                .map(drop)?)
        })
    }

    pub fn run_spec(&self, run: &str) -> Result<String> {
        let spec = self.one("SELECT body FROM specs WHERE run = ?", [run])?;
        spec.ok_or_else(|| usage!("`tackroom gc` has reduced run {run} to its summary and costs"))
    }
}

fn read_run(row: &Row) -> rusqlite::Result<RunRow> {
    let created = Timestamp::from_millisecond(row.get(1)?).unwrap_or_default();
    Ok(RunRow {
        id: row.get(0)?,
        created,
        status: row.get(2)?,
        goal: row.get(3)?,
        workspace: row.get(4)?,
        principal: row.get(5)?,
        workflow: row.get(6)?,
        cost: (row.get(7)?, row.get(8)?),
        undone: row.get(9)?,
        cancelled: row.get(10)?,
    })
}
