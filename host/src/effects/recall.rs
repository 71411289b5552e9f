//! Long-term memory as one run sees it, and its two tools.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Done, Invocation, Outcome, Performed, Tool, Toolbox, parameters};
use crate::gates::{Tier, ToolKind};
use crate::memory::{EVERYONE, Kind, Memories, Memory, Query, Scope, Snapshot, Vector, Viewer};
use crate::model::{Clients, Embedder, ModelChoice};
use crate::text::without_invisible;
use crate::validation::Schema;

pub const RECALL: &str = "memory_recall";
pub const REMEMBER: &str = "memory_remember";

/// The `[memory]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemorySettings {
    /// The model that lets searches go by meaning as well as by words.
    pub embeddings: Option<ModelChoice>,
    /// Runs are kept as cases, give cause for rules, and are told of earlier cases.
    pub experience: bool,
    /// The most that a model may spend on drawing lessons from a run that had setbacks.
    pub distil_tokens: u64,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self { embeddings: None, experience: true, distil_tokens: 0 }
    }
}

/// Something that an agent wants later runs to know.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Fact {
    /// The statement.
    pub text: String,
    /// Where its author says that it comes from.
    pub source: String,
    /// The agents that it is for. `*` is all.
    pub agent: String,
    /// The run had read outside content, so no run sees this until a person accepts it.
    pub held: bool,
}

impl Fact {
    /// As `run` keeps it.
    pub(crate) fn memory(&self, run: &str, Viewer { project, principal, .. }: Viewer) -> Memory {
        let Self { text, source, agent, held } = self.clone();
        let scope = Scope {
            project: project.unwrap_or_default(),
            principal: principal.unwrap_or_default(),
            agent,
        };
        Memory { held, run: Some(run.into()), ..Memory::new(Kind::Fact, scope, source, text) }
    }
}

/// Memory, with the model that embeds for it if there is one.
pub struct Recall {
    /// What is remembered.
    pub memories: Memories,
    embedder: Option<Embedder>,
}

impl Recall {
    pub(crate) fn new(
        memories: Memories,
        settings: &MemorySettings,
        clients: &Clients,
    ) -> Result<Self> {
        let embedder =
            settings.embeddings.as_ref().map(|it| Embedder::connect(it, clients)).transpose()?;
        Ok(Self { memories, embedder })
    }

    async fn vectors(&self, texts: Vec<String>) -> Result<Vec<Vector>> {
        let Some(embedder) = &self.embedder else { return Ok(Vec::new()) };
        let (model, values) = (embedder.name(), embedder.embed(&texts).await?);
        Ok(values.into_iter().map(|it| Vector::new(&model, it)).collect())
    }

    /// `None` if no model is configured.
    pub async fn vector(&self, text: &str) -> Result<Option<Vector>> {
        Ok(self.vectors(vec![text[..text.floor_char_boundary(2000)].into()]).await?.pop())
    }

    /// Gives vectors to all that `viewer` sees and that lacks one. Returns how many did.
    pub async fn embed_backlog(&self, viewer: &Viewer) -> Result<usize> {
        match self.embedder {
            Some(_) => {
                self.memories.embed_backlog(viewer, async |texts| self.vectors(texts).await).await
            }
            None => Ok(0),
        }
    }

    /// Lets later runs see one that was held, under a new id.
    pub async fn accept(&self, viewer: &Viewer, id: i64) -> Result<Memory> {
        let memory = self.memories.get(viewer, self.memories.accept(viewer, id)?)?;
        self.embed(memory.id, &memory.text).await.map(|()| memory)
    }

    /// Gives a new memory its vector. If that fails, words still find it until the backlog is done.
    pub async fn embed(&self, id: i64, text: &str) -> Result<()> {
        match self.vector(text).await {
            Ok(Some(vector)) => self.memories.set_vectors([(id, vector)]),
            _ => Ok(()),
        }
    }
}

struct MemoryTool {
    writes: bool,
    schema: Schema,
    recall: Arc<Recall>,
    viewer: Viewer,
    snapshot: Snapshot,
}

pub fn toolbox(recall: &Arc<Recall>, viewer: &Viewer, snapshot: Snapshot) -> Toolbox {
    let recalling = json!({
        "query": { "type": "string", "minLength": 1, "maxLength": 2000 },
        "source": { "type": ["string", "null"], "description": "Only from files or sources whose name holds this." },
        "days": { "type": ["integer", "null"], "minimum": 1, "maximum": 36_500, "description": "Nothing older." },
    });
    let remembering = json!({
        "fact": { "type": "string", "minLength": 1, "maxLength": 2000, "description": "One statement, complete in itself." },
        "source": { "type": "string", "maxLength": 500, "description": "A path, a URL, a command, or \"user\"." },
        "private": { "type": ["boolean", "null"], "description": "Only for agents of your own name." },
    });
    let entry = |(name, writes, schema): (&str, _, _)| {
        let tool = MemoryTool {
            writes,
            schema: parameters(schema),
            recall: recall.clone(),
            viewer: viewer.clone(),
            snapshot,
        };
        (name.into(), Arc::new(tool) as Arc<dyn Tool>)
    };
    [(RECALL, false, recalling), (REMEMBER, true, remembering)].map(entry).into()
}

#[async_trait]
impl Tool for MemoryTool {
    fn kind(&self) -> ToolKind {
        ToolKind::Memory
    }

    fn description(&self) -> &str {
        match self.writes {
            true => {
                "Keeps a lasting fact about this project for later runs. Not for progress notes, guesses or secrets."
            }
            false => {
                "Searches the user's documents and the facts that earlier runs kept. They may be out of date."
            }
        }
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    fn tier(&self) -> Tier {
        if self.writes { Tier::Write } else { Tier::Read }
    }

    fn only_reads(&self) -> bool {
        !self.writes
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        Ok(if self.writes { remember(call) } else { self.search(call).await?.into() })
    }
}

impl MemoryTool {
    async fn search(&self, call: &Invocation<'_>) -> Result<Outcome> {
        let (vector, notes) = match self.recall.vector(call.text("query")).await {
            Ok(vector) => (vector, Vec::new()),
            Err(error) => {
                (None, vec![format!("This search went by keywords alone, as {error:#}.")])
            }
        };
        let query = Query {
            text: call.text("query").into(),
            source: call.text("source").into(),
            days: call.arguments["days"].as_u64().map(|it| it as u32),
            snapshot: Some(self.snapshot),
            kinds: Vec::new(),
            limit: 5,
            vector,
        };
        let hits = self
            .recall
            .memories
            .search(&Viewer { agent: Some(call.agent.into()), ..self.viewer.clone() }, &query)?;
        let brief = |Memory { source, line, at, text, .. }| json!({ "source": source, "line": line, "at": at, "text": text });
        Ok(Outcome {
            notes,
            ..Outcome::success(hits.into_iter().map(|it| brief(it.memory)).collect::<Value>())
        })
    }
}

fn remember(call: &Invocation) -> Performed {
    let agent = if call.arguments["private"] == true { call.agent } else { EVERYONE }.into();
    let [source, text] = ["source", "fact"].map(|name| without_invisible(call.text(name)));
    // Not `call.marked`, which a setting for this tool could lift.
    let held = call.books.is_some_and(|books| books.history.is_marked());
    let outcome = Outcome::success(match held {
        true => "Held for the user's review, as this run has read outside content.",
        false => "Kept for later runs, once this one is applied.",
    });
    Performed::Done(Done { fact: Some(Fact { text, source, agent, held }), ..outcome.into() })
}
