//! `tackroom memory`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;
use tackroom::{EVERYONE, Kind, Memory, Query, Recall, Scope, Viewer, real_folder};

use super::terminal::{json_line, line, quoted, table};
use super::{App, Exit, usage};

#[derive(Args)]
pub struct MemoryArguments {
    #[command(subcommand)]
    command: MemoryCommand,
    #[command(flatten)]
    whose: Whose,
}

#[derive(Args)]
pub struct Whose {
    /// The project's folder
    #[arg(
        long,
        global = true,
        env = "TACKROOM_WORKSPACE",
        value_name = "DIR",
        default_value = "."
    )]
    workspace: PathBuf,
    /// Add for this principal alone, or look as they would
    #[arg(long, global = true, env = "TACKROOM_PRINCIPAL", value_name = "NAME")]
    principal: Option<String>,
    /// Add for this agent alone, or look as it would
    #[arg(long, global = true, value_name = "NAME")]
    agent: Option<String>,
    /// Add for every project, or look in every scope
    #[arg(long, global = true)]
    all: bool,
}

#[derive(Subcommand)]
enum MemoryCommand {
    /// Remember files and folders. Given again, it reads what has changed
    Add {
        #[arg(required_unless_present = "fact")]
        paths: Vec<PathBuf>,
        /// Remember this statement
        #[arg(long, value_name = "TEXT")]
        fact: Option<String>,
    },
    /// Find facts and passages
    Search {
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Only this kind
        #[arg(long)]
        kind: Vec<Kind>,
        /// Only from sources whose name holds this
        #[arg(long, value_name = "TEXT")]
        source: Option<String>,
        /// Nothing older
        #[arg(long, value_name = "N")]
        days: Option<u32>,
        /// The most to show
        #[arg(long, default_value_t = 5)]
        limit: usize,
    },
    /// List what is remembered, newest first
    List {
        /// Only what waits for your review
        #[arg(long)]
        held: bool,
        /// Only this kind
        #[arg(long)]
        kind: Vec<Kind>,
        /// The most to list
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Let runs see what was held for review
    Accept {
        #[arg(required = true)]
        ids: Vec<i64>,
    },
    /// Delete memories, by id or by the file or folder that they came from
    Forget {
        #[arg(required = true, value_name = "ID|PATH")]
        which: Vec<String>,
    },
    /// Print everything as JSON Lines
    Export,
}

impl App {
    pub fn recall(&self, whose: &Whose) -> Result<(Recall, Viewer)> {
        let (workspace, settings) =
            (real_folder(&whose.workspace)?, self.host.settings(&whose.workspace)?);
        let viewer = Viewer::of(
            &workspace,
            whose.principal.as_deref().or(settings.principal.as_deref()),
            "",
        );
        let viewer = if whose.all {
            Viewer::default()
        } else {
            Viewer { agent: whose.agent.clone(), ..viewer }
        };
        Ok((self.host.runs().recall(&settings)?, viewer))
    }

    pub async fn memory(
        &self,
        MemoryArguments { command, whose }: MemoryArguments,
    ) -> Result<Exit> {
        let (recall, viewer) = self.recall(&whose)?;
        let memories = &recall.memories;
        match command {
            MemoryCommand::Add { paths, fact } => {
                let [project, principal, agent] =
                    [viewer.project.clone(), whose.principal, whose.agent]
                        .map(|it| it.unwrap_or(EVERYONE.into()));
                self.add_memories(&recall, &paths, fact, Scope { project, principal, agent }).await
            }
            MemoryCommand::Search { text, kind, source, days, limit } => {
                let vector = recall.vector(&text).await.unwrap_or_else(|error| {
                    self.terminal.say(&format!(
                        "warning: searching by keywords alone, as {}",
                        line(&format!("{error:#}"), 500)
                    ));
                    None
                });
                let query = Query {
                    text,
                    vector,
                    kinds: kind,
                    source: source.unwrap_or_default(),
                    days,
                    limit,
                    snapshot: None,
                };
                let agent = viewer.agent.clone().or((!whose.all).then(String::new));
                let hits = memories.search(&Viewer { agent, ..viewer }, &query)?;
                self.terminal.result(&hits, || {
                    or_nothing(hits.iter().map(|it| in_full(&it.memory)).collect())
                })
            }
            MemoryCommand::List { held, kind, limit } => {
                let all = memories.list(&viewer, &kind, held, None, limit)?;
                let row = |it: &Memory| {
                    let kind = format!("{}{}", it.kind, if it.held { ", held" } else { "" });
                    vec![
                        it.id.to_string(),
                        kind,
                        it.at.strftime("%F").to_string(),
                        place(it),
                        line(&it.text, 60),
                    ]
                };
                // What a person accepts, they must have seen whole.
                self.terminal.result(&all, || {
                    or_nothing(if held {
                        all.iter().map(in_full).collect()
                    } else {
                        table(all.iter().map(row))
                    })
                })
            }
            MemoryCommand::Accept { ids } => {
                let ids = futures::future::try_join_all(
                    ids.iter().map(async |id| recall.accept(&viewer, *id).await.map(|it| it.id)),
                )
                .await?;
                self.terminal.result(&json!({ "ids": ids }), || {
                    format!("Later runs can recall {} more.", ids.len())
                })
            }
            MemoryCommand::Forget { which } => {
                let mut ids = Vec::new();
                for name in which {
                    ids.extend(
                        name.parse().map_or_else(
                            |_| from_path(&recall, &viewer, &name),
                            |id| Ok(vec![id]),
                        )?,
                    );
                }
                memories.forget(&viewer, &ids)?;
                self.terminal
                    .result(&json!({ "forgotten": ids.len() }), || format!("Forgot {}.", ids.len()))
            }
            MemoryCommand::Export => {
                let all = memories.list(&viewer, &[], false, None, u32::MAX)?;
                let mut out = std::io::BufWriter::new(std::io::stdout());
                for memory in all.iter().rev().filter(|_| !self.terminal.json) {
                    writeln!(out, "{}", json_line(memory)?)?;
                }
                out.flush()?;
                self.terminal.result(&all, String::new)
            }
        }
    }

    async fn add_memories(
        &self,
        recall: &Recall,
        paths: &[PathBuf],
        fact: Option<String>,
        scope: Scope,
    ) -> Result<Exit> {
        let (mut done, mut text) = (Vec::new(), String::new());
        if let Some(fact) = fact {
            if fact.trim().is_empty() {
                return Err(usage("the fact is empty"));
            }
            recall.memories.add(Memory::new(Kind::Fact, scope.clone(), "user".into(), fact))?;
            text += "Remembered the fact.\n";
        }
        for path in paths {
            let it = recall.memories.ingest(path, &scope)?;
            it.skipped
                .iter()
                .for_each(|why| self.terminal.say(&format!("skipped: {}", line(why, 500))));
            let name = line(&path.to_string_lossy(), 500);
            text += &format!(
                "{name}: {} passages from {} files; {} unchanged, {} removed.\n",
                it.passages, it.files, it.unchanged, it.removed
            );
            done.push(it);
        }
        let viewer = Viewer { project: Some(scope.project), ..Viewer::default() };
        let advice = "Keywords will find what was added. Give this command again to embed the rest";
        let embedded =
            recall.embed_backlog(&viewer).await.map_err(|error| error.context(advice))?;
        text.extend((embedded > 0).then(|| format!("Embedded {embedded}.")));
        self.terminal.result(&json!({ "paths": done, "embedded": embedded }), || text)
    }
}

fn from_path(recall: &Recall, viewer: &Viewer, name: &str) -> Result<Vec<i64>> {
    let path = std::fs::canonicalize(name).or_else(|_| std::path::absolute(name))?;
    let all = recall.memories.list(viewer, &[Kind::Document], false, None, u32::MAX)?.into_iter();
    let ids: Vec<_> = all
        .filter(|it| std::path::Path::new(&it.source).starts_with(&path))
        .map(|it| it.id)
        .collect();
    if ids.is_empty() {
        Err(usage(format!("nothing is remembered from {}", path.display())))
    } else {
        Ok(ids)
    }
}

fn place(memory: &Memory) -> String {
    format!("{}{}", memory.source, memory.line.map_or_default(|line| format!(":{line}")))
}

fn in_full(memory: &Memory) -> String {
    let details = match &memory.details {
        serde_json::Value::Null => String::new(),
        details => super::render::outline(details),
    };
    format!(
        "{}  {}\n{}\n",
        memory.id,
        line(&place(memory), 500),
        quoted(&format!("{}\n{details}", memory.text))
    )
}

pub fn or_nothing(text: String) -> String {
    if text.is_empty() { "Nothing was found.".into() } else { text }
}
