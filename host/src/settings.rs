//! `tackroom.toml`: the user's own, and a project's once it is trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::connectors::ServerSettings;
use crate::distribution::Publishers;
use crate::error::usage;
use crate::gates::Gates;
use crate::model::ModelChoice;
use crate::sandbox::Limits;
use crate::skills::{Grant, Surroundings, check_name};
use crate::store::{Digest, Store};
use crate::text::read_document;

pub const FILE_NAME: &str = "tackroom.toml";

/// All settings, merged. docs/settings.md describes each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `PROVIDER/NAME`, for agents that name no model of their own.
    pub model: Option<String>,
    /// Where that provider's API is.
    pub base_url: Option<String>,
    /// Changes to a workflow's agents, by name.
    pub agents: BTreeMap<String, AgentSettings>,
    /// What a guest may use.
    pub limits: Limits,
    /// Grants, by skill.
    pub skills: BTreeMap<String, Grant>,
    /// Verdicts, by tool.
    pub tools: Gates,
    /// MCP servers, whose tools get their name as a prefix.
    pub mcp: BTreeMap<String, ServerSettings>,
    /// The keys that skills from certain sources must be signed with.
    pub publishers: Publishers,
    /// Addresses for host names, used for skills in place of DNS.
    pub resolve: BTreeMap<String, IpAddr>,
}

/// An agent as a workflow defines it, or as settings change it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// The skill that it runs as.
    pub phase: Option<String>,
    /// `PROVIDER/NAME`.
    pub model: Option<String>,
    /// Where that provider's API is.
    pub base_url: Option<String>,
    /// Added to the phase's prompt.
    pub instructions: Option<String>,
    /// Names or patterns with `*`. One that starts with `!` takes tools away.
    pub tools: Option<Vec<String>>,
    /// Replies by the model in one context.
    pub max_turns: Option<u32>,
    /// Invalid artifacts that are put back to the model.
    pub max_repairs: Option<u32>,
}

impl AgentSettings {
    pub(crate) fn choice(&self) -> ModelChoice {
        ModelChoice { model: self.model.clone(), base_url: self.base_url.clone() }
    }
}

/// Where settings come from, beside the user's own file.
pub struct Sources<'a> {
    pub workspace: &'a Path,
    /// Named by the user, and so trusted. It takes the place of the project's file.
    pub config: Option<&'a Path>,
}

impl Settings {
    pub(crate) fn load(store: &Store, sources: &Sources, warn: impl FnOnce(&str)) -> Result<Self> {
        let (own, project) = (store.home().join(FILE_NAME), sources.workspace.join(FILE_NAME));
        let mut files = Vec::new();
        if own.exists() {
            files.push((read_document(&own)?, own.as_path()));
        }
        if let Some(named) = sources.config {
            files.push((read_document(named)?, named));
        } else if project != own && project.exists() {
            // An untrusted file must not even be able to stop a command by being unreadable.
            match read_document(&project) {
                Ok(text) if store.is_trusted(&project, &Digest::of(text.as_bytes()))? => {
                    files.push((text, &project))
                }
                _ => warn(&format!(
                    "{} is ignored, as it is new or has changed. Read it, then run `tackroom trust` there",
                    project.display()
                )),
            }
        }

        let mut merged = Table::new();
        for (text, path) in files {
            let mut table = parse(&text, path)?;
            anchor_folders(&mut table, path);
            merge(&mut merged, table);
        }
        let settings: Self = merged.try_into()?;
        for (name, server) in &settings.mcp {
            check_name(name)
                .and(server.check().map_err(String::from))
                .map_err(|why| usage!("[mcp.{name}]: {why}"))?;
        }
        Ok(settings)
    }

    /// Trusts the workspace's file as it is now, and returns its path and text.
    pub(crate) fn trust(store: &Store, workspace: &Path) -> Result<(PathBuf, String)> {
        let path = workspace.join(FILE_NAME);
        let text = read_document(&path)?;
        parse(&text, &path)?;
        store.set_trusted(&path, Some(&Digest::of(text.as_bytes())))?;
        Ok((path, text))
    }

    pub(crate) fn choice(&self) -> ModelChoice {
        ModelChoice { model: self.model.clone(), base_url: self.base_url.clone() }
    }

    /// Lays a model from flags over the one from files.
    pub fn choose(&mut self, choice: &ModelChoice) {
        ModelChoice { model: self.model, base_url: self.base_url } = choice.or(&self.choice());
    }

    pub(crate) fn surroundings(&self, workspace: &Path) -> Surroundings {
        Surroundings {
            workspace: workspace.into(),
            declared: self.skills.clone(),
            resolve: self.resolve.clone(),
            limits: self.limits.clone(),
            canned: None,
        }
    }

    /// The agents that are changed here and are not among `known`.
    pub(crate) fn unknown_agents<'a>(
        &'a self,
        known: &'a BTreeSet<&str>,
    ) -> impl Iterator<Item = &'a String> {
        self.agents.keys().filter(|name| !known.contains(name.as_str()))
    }
}

/// Checked on its own first, so that a mistake is reported with its file and line.
fn parse(text: &str, path: &Path) -> Result<Table> {
    let checked = toml::from_str::<Settings>(text).and_then(|_| text.parse());
    checked.map_err(|error| usage!("{}: {error}", path.display()))
}

/// Makes granted folders absolute and free of links, from the folder of the file that names them.
fn anchor_folders(settings: &mut Table, file: &Path) {
    let grants = settings.get_mut("skills").and_then(|it| it.as_table_mut()).into_iter().flatten();
    let entries = grants.filter_map(|(_, grant)| grant.as_table_mut()).flatten();
    let lists = entries
        .filter(|(key, _)| key.ends_with("_folders"))
        .filter_map(|(_, it)| it.as_array_mut());
    for folder in lists.flatten() {
        let given = folder.as_str().unwrap_or_default();
        let path = match (given.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => file.with_file_name("").join(given),
        };
        let path = path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path);
        *folder = path.to_string_lossy().into_owned().into();
    }
}

fn merge(base: &mut Table, over: Table) {
    // As in `ModelChoice::or`, an address does not pass from one provider to another.
    let provider =
        |table: &Table| Some(table.get("model")?.as_str()?.split('/').next()?.to_owned());
    if provider(base).zip(provider(&over)).is_some_and(|(old, new)| old != new) {
        base.remove("base_url");
    }
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(over)) => merge(base, over),
            (_, value) => _ = base.insert(key, value),
        }
    }
}
