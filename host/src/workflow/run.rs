//! A run: what it starts from, and what all of its steps share.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::equipment::Equipment;
use crate::effects::{Answer, Event, Journal, Pins, Question, Record, Stream};
use crate::settings::Settings;
use crate::store::{Digest, Store, private_folder};
use crate::workspace::Layer;

/// All that a run starts from. It is stored, so later changes to files and skills cannot reach it.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub goal: String,
    pub input: Value,
    pub workspace: PathBuf,
    /// A blob that holds the workflow as JSON.
    pub workflow: Digest,
    pub pins: Pins,
    /// The text of AGENTS.md or its like.
    pub identity: String,
    pub settings: Settings,
    /// The file named with `--config`. Its grants are read again on resuming.
    pub config: Option<PathBuf>,
    /// The files that the workflow came from.
    pub sources: Vec<PathBuf>,
    pub approve_plan: bool,
    pub apply: bool,
    /// What the run that this one continues found, or null.
    pub previous: Value,
    /// That run's changes that were never applied.
    pub inherited: Layer,
}

impl Spec {
    pub fn read(store: &Store, run: &str) -> Result<Self> {
        Ok(serde_json::from_str(&store.run_spec(run)?)?)
    }
}

pub struct Run {
    pub equipment: Equipment,
    pub journal: Arc<Journal>,
    /// Files kept with the run, by name.
    pub notes: Mutex<BTreeMap<String, String>>,
    /// Every question that the user has answered in words.
    pub answers: Vec<Value>,
}

impl std::ops::Deref for Run {
    type Target = Equipment;

    fn deref(&self) -> &Equipment {
        &self.equipment
    }
}

impl Run {
    pub fn new(equipment: Equipment, journal: Arc<Journal>) -> Result<Self> {
        let (store, id) = (&journal.store, &journal.lease.run);
        let answer = |record: Record| match record.event {
            Event::Answered {
                question: Question::Question { question },
                answer: Answer::Text(answer),
                ..
            } => Some(json!({ "question": question, "answer": answer })),
            _ => None,
        };
        let answers = Record::read_all(store.events(id, Some("answered"))?)?
            .into_iter()
            .filter_map(answer)
            .collect();
        Ok(Self { notes: notes(store, id)?.into(), answers, equipment, journal })
    }

    /// Adds to a note, once for each step however often that is resumed.
    pub fn note(&self, stream: &Stream, file: String, text: &str) -> Result<()> {
        let plain = !file.is_empty()
            && Path::new(&file).components().all(|it| matches!(it, Component::Normal(_)));
        ensure!(plain, "the note `{file}` must be a relative path without `..`");
        let mut notes = self.notes.lock();
        if !stream.past.iter().any(|event| matches!(event, Event::Noted { .. })) {
            let text = format!("## {}\n\n{}\n\n", stream.name, text.trim());
            stream.append(&Event::Noted { file: file.clone(), text: text.clone() })?;
            *notes.entry(file.clone()).or_default() += &text;
        }
        // A copy for people to read. The journal is the record.
        let path = notes_folder(&self.journal.store, &self.journal.lease.run).join(&file);
        private_folder(path.parent().expect("it is in a folder"))?;
        Ok(std::fs::write(path, notes.get(&file).map_or("", String::as_str))?)
    }
}

pub fn notes_folder(store: &Store, run: &str) -> PathBuf {
    store.home().join("runs").join(run)
}

pub fn notes(store: &Store, run: &str) -> Result<BTreeMap<String, String>> {
    let mut notes = BTreeMap::<String, String>::new();
    for record in Record::read_all(store.events(run, Some("noted"))?)? {
        if let Event::Noted { file, text } = record.event {
            *notes.entry(file).or_default() += &text;
        }
    }
    Ok(notes)
}
