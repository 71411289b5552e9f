//! The user's check, beyond the workflow's own use of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::run::{Run, Spec};
use crate::effects::{CHECK, Event, Journal, Question, Record, Stop, Stream};
use crate::gates::CheckChanges;
use crate::store::{Blobs, Digest};
use crate::text::excerpt;
use crate::workspace::{Layer, Stage, patch};

pub const CHECK_FILES_STREAM: &str = "check-files";

const ALTERED: &str = "it is a test or a file of the check, and its lines were changed or removed";
const RELIED_ON: &str = "the check passes only with what was added to this file";
const DIFF_BYTES: usize = 200_000;

pub struct Check<'a> {
    run: &'a Run,
    /// Its streams start with this. In one stream the check runs once, however often it is asked to.
    prefix: String,
}

impl<'a> Check<'a> {
    /// `None` if the run has none.
    pub fn of(run: &'a Run, prefix: String) -> Option<Self> {
        run.spec.check_command().map(|_| Self { run, prefix })
    }

    /// Why the check fails on the real folder with `changes` over it, if it does.
    pub async fn failure_on(&self, changes: &Layer) -> Result<Option<String>, Stop> {
        let mut stage = Stage::default();
        stage.absorb(changes);
        let state = Digest::of(&serde_json::to_vec(changes)?).hex();
        self.failure_in(format!("{}-{}", self.prefix, &state[..8]), &stage).await
    }

    pub async fn failure_in(&self, stream: String, stage: &Stage) -> Result<Option<String>, Stop> {
        let stream = Stream::open(&self.run.journal, stream)?;
        let door = self.run.door(&stream);
        let called =
            self.run.unless_cancelled(door.call(0, CHECK.into(), json!({}), stage)).await?;
        Ok((!called.done.outcome.ok).then(|| called.done.outcome.text()))
    }

    /// What to ask before its passing can count, if `changes` may have weakened it.
    pub async fn doubt(&self, changes: &Layer) -> Result<Option<Question>, Stop> {
        let (spec, blobs) = (&self.run.spec, &self.run.journal.store.blobs);
        let CheckChanges { altered, extended, added } = spec.changes_to_check(changes, blobs)?;
        let mut doubted: Vec<_> = altered.into_iter().map(|path| (path, ALTERED)).collect();
        // New lines can switch old tests off, which only running the old tests shows.
        let is_new = |path: &Path| extended.iter().chain(&added).any(|it| it == path);
        if !extended.is_empty()
            && self.failure_on(&changes.filtered(|it| !is_new(it))).await?.is_some()
        {
            doubted.extend(extended.iter().map(|path| (path.clone(), RELIED_ON)));
        }
        if doubted.is_empty() {
            return Ok(None);
        }
        let shown = changes.filtered(|path| doubted.iter().any(|(it, _)| it == path));
        let diff = String::from_utf8_lossy_owned(patch(&shown, &spec.workspace, blobs)?);
        let files = doubted.iter().map(|(path, why)| spec.reason(path, why)).collect();
        Ok(Some(Question::Apply { files, diff: excerpt(&diff, DIFF_BYTES).into() }))
    }
}

impl Spec {
    /// A single call works towards no goal, so it has none.
    pub(super) fn check_command(&self) -> Option<&str> {
        let check = self.settings.commands.get("check").filter(|_| !self.is_single_call());
        check.map(|it| it.run.as_str())
    }

    /// Those of `changes` that may weaken the check, each with the reason: what alters its lines,
    /// and whatever else the run has asked about.
    pub(super) fn doubted_files(
        &self,
        changes: &Layer,
        journal: &Journal,
    ) -> Result<Vec<(PathBuf, String)>> {
        let altered = self.changes_to_check(changes, &journal.store.blobs)?.altered;
        let mut files: BTreeMap<_, _> = altered.iter().map(|it| self.reason(it, ALTERED)).collect();
        for record in Record::read_all(journal.store.stream(&journal.run, CHECK_FILES_STREAM)?)? {
            if let Event::Asked { question: Question::Apply { files: asked, .. }, .. } =
                record.event
            {
                files.extend(
                    asked.into_iter().filter(|it| changes.contains(&self.workspace.join(&it.0))),
                );
            }
        }
        Ok(files.into_iter().collect())
    }

    fn changes_to_check(&self, changes: &Layer, blobs: &Blobs) -> Result<CheckChanges> {
        let find = |command| CheckChanges::find(command, changes, &self.workspace, blobs);
        Ok(self.check_command().map(find).transpose()?.unwrap_or_default())
    }

    fn reason(&self, path: &Path, why: &str) -> (PathBuf, String) {
        (path.trim_prefix(&self.workspace).into(), why.into())
    }
}
