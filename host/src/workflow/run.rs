//! A run: what it starts from, and what all of its steps share.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::equipment::Equipment;
use crate::effects::{
    Answer, Books, Budget, CANCELLED, Door, EarlierResults, Event, Fact, History, Journal, Log,
    Pins, Question, Record, Recording, ReplyCache, Stop, Stream,
};
use crate::memory::{Snapshot, Viewer};
use crate::settings::Settings;
use crate::skills::Surroundings;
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
    pub workflow_name: String,
    pub memory: Snapshot,
    /// What runs with like goals had to teach, or null.
    pub experience: Value,
    pub pins: Pins,
    /// The text of AGENTS.md or its like.
    pub identity: String,
    pub settings: Settings,
    /// The agents whose model's context is smaller than the default, with its size. A replay has
    /// no model to ask.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub small_contexts: BTreeMap<String, u64>,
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
    /// What that run inherited in its turn, and so on, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited_earlier: Vec<Layer>,
    /// That run's facts that were never applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited_facts: Vec<Fact>,
    /// For rules: the results that came before, in that run or in a session. `None` if they cannot be known.
    #[serde(default = "no_results")]
    pub results: Option<Vec<Value>>,
    /// That run had taken in outside content.
    pub marked: bool,
    /// For a fork: what the other run had applied, which it must not see.
    pub forked: Option<Layer>,
    /// It is an evaluation, whose tools answer from these and send nothing.
    pub recordings: Option<Vec<Recording>>,
    /// It is being replayed, and needs no model or secret.
    #[serde(skip)]
    pub offline: bool,
}

pub fn no_results() -> Option<Vec<Value>> {
    Some(Vec::new())
}

impl Spec {
    pub fn is_single_call(&self) -> bool {
        self.workflow_name == "call"
    }

    pub fn surroundings(&self) -> Surroundings {
        let stages_state = self.recordings.is_some() || self.forked.is_some();
        Surroundings { stages_state, ..self.settings.surroundings(&self.workspace) }
    }

    /// What lies between the real folder and the run's own work. A fork sees the files as its
    /// original found them.
    pub fn starting_files(&self) -> Layer {
        let mut files = self.forked.as_ref().map_or_default(Layer::reversed);
        files.absorb(&self.inherited);
        files
    }

    /// All of the run's changes, given its `own`. A fork measures them from where its original did.
    pub fn with_inherited(&self, own: &Layer) -> Layer {
        let mut changes = self.forked.clone().unwrap_or_default();
        changes.absorb(&self.starting_files());
        changes.absorb(own);
        changes.net()
    }

    /// All of the run's facts, each once, given its `own`.
    pub fn with_inherited_facts(&self, own: impl IntoIterator<Item = Fact>) -> Vec<Fact> {
        let all = self.inherited_facts.iter().cloned().chain(own);
        all.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// The results that `settings`' rules may read, before any of this run's own.
    pub fn earlier_results(&self, settings: &Settings) -> EarlierResults {
        EarlierResults::new(settings.rules.read_results(), self.results.clone())
    }

    /// Evaluations, forks and the host's own errands neither draw on experience nor add to it.
    pub fn learns(&self) -> bool {
        self.settings.memory.experience
            && self.recordings.is_none()
            && self.forked.is_none()
            && super::load::INTERNAL.iter().all(|(name, _)| *name != self.workflow_name)
    }

    pub fn viewer(&self) -> Viewer {
        Viewer::of(&self.workspace, self.settings.principal.as_deref(), "")
    }

    /// Whether outside content has reached the run whose journal is `past`.
    pub fn has_taken_in(&self, past: &[Record]) -> bool {
        self.marked
            || past.iter().any(|it| matches!(&it.event, Event::Called(it) if it.done.took_in))
    }

    pub fn read(store: &Store, run: &str) -> Result<Self> {
        Ok(serde_json::from_str(&store.run_spec(run)?)?)
    }
}

pub struct Run {
    pub equipment: Arc<Equipment>,
    pub books: Books,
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
    pub fn new(equipment: Arc<Equipment>, journal: Arc<Journal>, past: &[Record]) -> Self {
        let answer = |record: &Record| match &record.event {
            Event::Answered {
                question: Question::Question { question },
                answer: Answer::Text(answer),
                ..
            } => Some(json!({ "question": question, "answer": answer })),
            _ => None,
        };
        let spec = &equipment.spec;
        let public = vec![spec.goal.clone(), spec.input.to_string()];
        let books = Books {
            budget: Budget::new(
                &spec.settings.budget,
                equipment.agent_caps.clone(),
                journal.store.clone(),
                past,
            ),
            history: History::new(public, spec.marked, spec.earlier_results(&spec.settings), past),
            log: Log::new(past),
            cache: spec.settings.cache.then(|| ReplyCache {
                principal: spec.settings.principal.clone(),
                used: Mutex::default(),
            }),
        };
        let answers = past.iter().filter_map(answer).collect();
        Self { notes: notes_in(past).into(), answers, books, equipment, journal }
    }

    /// For calls that no agent makes.
    pub fn door<'a>(&'a self, stream: &'a Stream) -> Door<'a> {
        let (books, results) = (Some(&self.books), &self.books.history.results);
        Door { tools: &self.tools, gates: &self.gates, stream, agent: "", books, results }
    }

    pub fn facts(&self) -> Vec<Fact> {
        self.spec.with_inherited_facts(self.books.history.facts())
    }

    /// Only the leaves of a workflow are cut short, so that what has merged above them is kept.
    pub async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        tokio::select! {
            biased;
            () = self.journal.asked_to_stop() => Err(anyhow!(CANCELLED).into()),
            result = work => result,
        }
    }

    /// Adds to a note, once for each step however often that is resumed.
    pub fn note(&self, stream: &Stream, file: String, text: &str) -> Result<()> {
        let plain = !file.is_empty()
            && Path::new(&file).components().all(|it| matches!(it, Component::Normal(_)));
        ensure!(plain, "the note `{file}` must be a relative path without `..`");
        if self.journal.is_replay() {
            return Ok(());
        }
        let mut notes = self.notes.lock();
        if !stream.past.iter().any(|event| matches!(event, Event::Noted { .. })) {
            let text = format!("## {}\n\n{}\n\n", stream.name, text.trim());
            stream.append(&Event::Noted { file: file.clone(), text: text.clone() })?;
            *notes.entry(file.clone()).or_default() += &text;
        }
        // A copy for people to read. The journal is the record.
        let path = notes_folder(&self.journal.store, &self.journal.run).join(&file);
        private_folder(path.parent().expect("it is in a folder"))?;
        Ok(std::fs::write(path, notes.get(&file).map_or("", String::as_str))?)
    }
}

pub fn notes_folder(store: &Store, run: &str) -> PathBuf {
    store.home().join("runs").join(run)
}

pub fn notes_in(past: &[Record]) -> BTreeMap<String, String> {
    let mut notes = BTreeMap::<String, String>::new();
    for record in past {
        if let Event::Noted { file, text } = &record.event {
            *notes.entry(file.clone()).or_default() += text;
        }
    }
    notes
}
