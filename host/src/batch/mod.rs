//! One workflow over many inputs. Each row is a run of its own, so it fails and resumes alone.

mod rows;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use crate::effects::Status;
use crate::error::usage;
use crate::store::{BatchRow, Digest};
use crate::workflow::{Report, RunRequest, Runs};
use rows::Row;

/// A file's rows, ready to run.
pub struct Batch {
    runs: Runs,
    request: RunRequest,
    /// Each with its idempotency key.
    rows: Vec<(Row, String)>,
    record: BatchRow,
}

/// What came of one row.
#[derive(Serialize)]
pub struct RowResult {
    /// Where it starts in the file.
    pub line: u64,
    /// Its run. A row that cannot be read has none.
    pub id: Option<String>,
    /// Where that stands.
    pub status: Status,
    /// The row.
    pub input: Value,
    /// What the workflow returned.
    pub output: Value,
    /// Why it failed.
    pub error: Option<String>,
    /// Why a person should look at it.
    pub review: Vec<String>,
    /// What it waits for.
    pub waiting: Vec<String>,
    /// This is an earlier batch's result, and the row was not run again.
    pub reused: bool,
    /// Giving the batch again may take it further.
    #[serde(skip)]
    is_unfinished: bool,
}

impl Runs {
    /// Reads a CSV or JSON Lines file. Each row is laid over the input of `request`.
    ///
    /// Rows keep their earlier results if the same batch was left unfinished with the same skills
    /// and commands, if `request` has an idempotency key, or with `reuse`.
    pub async fn batch(&self, request: RunRequest, file: &Path, reuse: bool) -> Result<Batch> {
        if request.continues.is_some() || !(request.input.is_null() || request.input.is_object()) {
            return Err(usage!("a batch continues no run, and its --input must be an object"));
        }
        // What is wrong with all rows is said once, before any starts.
        let [identity, tools, accepts] = self.vet(&request).await?;
        let rows = rows::read(file, &accepts)?;
        let hash = |value: Value| Digest::of(value.to_string().as_bytes()).hex();
        let (key, tools) = (hash(json!([identity, file.canonicalize()?])), hash(tools));
        let round = match self.store.batch(&key)? {
            _ if request.idempotency_key.is_some() => String::new(),
            Some(last) if reuse || (!last.finished && last.tools == tools) => last.round,
            None if reuse => String::new(),
            _ => format!(" {:016x}", fastrand::u64(..)),
        };
        let mut seen = HashMap::new();
        let keyed = |row: Row| {
            // By content, so that mending or adding a row leaves the others' results in place.
            let content = Digest::of(json!([identity, row.input]).to_string().as_bytes());
            let copy = *seen.entry(content).and_modify(|it| *it += 1).or_insert(1);
            (row, format!("{content} {copy}{round}"))
        };
        let rows = rows.into_iter().map(keyed).collect();
        let record = BatchRow { key, round, tools, finished: false };
        Ok(Batch { runs: self.clone(), request, rows, record })
    }
}

impl Batch {
    /// How many rows it has.
    pub fn size(&self) -> usize {
        self.rows.len()
    }

    /// Calls `ended` as each row ends, and `report` with the results in the file's order.
    pub async fn run(
        self,
        at_once: NonZeroUsize,
        ended: impl Fn(&RowResult),
        mut report: impl FnMut(RowResult) -> Result<()>,
    ) -> Result<()> {
        self.runs.store.set_batch(&self.record)?;
        let start = |(index, (row, key))| {
            let (runs, request) = (self.runs.clone(), self.request.clone());
            tokio::spawn(async move { (index, run_row(runs, request, row, key).await) })
        };
        let mut results = stream::iter(self.rows.into_iter().enumerate())
            .map(start)
            .buffer_unordered(at_once.get());
        let (mut early, mut next, mut finished) = (BTreeMap::new(), 0, true);
        while let Some((index, result)) = results.next().await.transpose()? {
            ended(&result);
            finished &= !result.is_unfinished;
            early.insert(index, result);
            while let Some(result) = early.remove(&next) {
                report(result)?;
                next += 1;
            }
        }
        self.runs.store.set_batch(&BatchRow { finished, ..self.record })
    }
}

async fn run_row(
    runs: Runs,
    mut request: RunRequest,
    Row { line, input }: Row,
    key: String,
) -> RowResult {
    let (started, shown) = (jiff::Timestamp::now(), input.clone().unwrap_or_default());
    let running = async {
        match (input.map_err(|why| usage!("{why}"))?, &mut request.input) {
            (Value::Object(fields), Value::Object(common)) => common.extend(fields),
            (input, common) => *common = input,
        }
        request.idempotency_key = Some(key);
        let overrides = request.overrides.clone();
        let report = runs.start(request).await?;
        let is_old = report.run.created.as_millisecond() < started.as_millisecond();
        // A server that was down, or a budget that was spent, may not be so now.
        match is_old && (report.resumable || report.run.status == Status::Waiting) {
            true => anyhow::Ok((runs.resume(&report.run.id, &overrides).await?, false)),
            false => Ok((report, is_old)),
        }
    };
    let failed = |error| RowResult {
        line,
        id: None,
        status: Status::Failed,
        input: shown,
        output: Value::Null,
        error,
        review: Vec::new(),
        waiting: Vec::new(),
        reused: false,
        is_unfinished: false,
    };
    match running.await {
        Ok((Report { run, output, error, review, waiting, resumable, .. }, reused)) => RowResult {
            is_unfinished: resumable || matches!(run.status, Status::Waiting | Status::Running),
            id: Some(run.id),
            status: run.status,
            output,
            review,
            waiting: waiting.iter().map(|it| it.question.topic()).collect(),
            reused,
            ..failed(error)
        },
        Err(error) => failed(Some(format!("{error:#}"))),
    }
}
