//! `tackroom.toml`: the user's own, and a project's once it is trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Table;

use crate::access::ServeSettings;
use crate::amounts::{Amount, Amounts};
use crate::connectors::ServerSettings;
use crate::distribution::Publishers;
use crate::document::Document;
use crate::effects::{Caps, Commands, MemorySettings};
use crate::error::usage;
use crate::gates::{Gates, Principal, Principals, Roles, Rules, ToolTable};
use crate::model::{ModelChoice, Prices, UpstreamSettings};
use crate::overrides::Validator;
use crate::sandbox::{Limits, Seconds};
use crate::skills::{Grant, Surroundings, check_name};
use crate::store::{Digest, Store};
use crate::text::read_document;
use crate::workflow::OnAsk;
use crate::workspace::Globs;

pub const FILE_NAME: &str = "tackroom.toml";

/// All settings, merged. docs/settings.md describes each.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// `PROVIDER/NAME`, for agents that name no model of their own.
    pub model: Option<String>,
    /// Where that provider's API is.
    pub base_url: Option<String>,
    /// Changes to a workflow's agents, by name.
    pub agents: BTreeMap<String, AgentSettings>,
    /// The size that conversations are kept within, for agents that name none. Default: 120,000.
    pub context_tokens: Option<NonZeroU64>,
    /// Embeddings and experience.
    pub memory: MemorySettings,
    /// A request that has been made before gets the same reply, for nothing.
    pub cache: bool,
    /// What a guest may use.
    pub limits: Limits,
    /// Grants, by skill.
    pub skills: BTreeMap<String, Grant>,
    /// Verdicts, tiers and prices, by tool.
    pub tools: ToolTable,
    /// Rules in CEL, by name.
    pub rules: Rules,
    /// What each role may use.
    pub roles: Roles,
    /// Who has which role.
    pub principals: Principals,
    /// Who runs and calls act for.
    pub principal: Option<String>,
    /// Files that no call may change.
    pub protect: Globs,
    /// What a run does when it needs a person.
    pub on_ask: OnAsk,
    /// How long a request for approval stands.
    pub approval_seconds: Option<Seconds>,
    /// Whether an agent judges plans.
    pub validator: Validator,
    /// What may be spent.
    pub budget: Caps,
    /// In place of the built-in prices.
    pub prices: Prices,
    /// How hard a model server may be pressed.
    pub upstream: UpstreamSettings,
    /// Native commands, whose tools get the prefix `command`.
    pub commands: Commands,
    /// MCP servers, whose tools get their name as a prefix.
    pub mcp: BTreeMap<String, ServerSettings>,
    /// The keys that skills from certain sources must be signed with.
    pub publishers: Publishers,
    /// For `tackroom serve`.
    pub serve: ServeSettings,
    /// Addresses for host names, used for skills in place of DNS.
    pub resolve: BTreeMap<String, IpAddr>,
}

/// An agent as a workflow defines it, or as settings change it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// The skill that it runs as.
    pub phase: Option<String>,
    /// `PROVIDER/NAME`.
    pub model: Option<String>,
    /// Where that provider's API is.
    pub base_url: Option<String>,
    /// The variable that holds its key for that provider.
    pub key_env: Option<String>,
    /// For each secret that a skill names, the stored one to use in this agent's calls.
    pub secrets: BTreeMap<String, String>,
    /// What it may spend in a run.
    pub budget: Amounts,
    /// Added to the phase's prompt.
    pub instructions: Option<String>,
    /// Names or patterns with `*`. One that starts with `!` takes tools away.
    pub tools: Option<Vec<String>>,
    /// How freely its model samples. Default: the provider's.
    pub temperature: Option<Amount>,
    /// The size that its conversation is kept within.
    pub context_tokens: Option<NonZeroU64>,
    /// Replies by the model in one context.
    pub max_turns: Option<u32>,
    /// Invalid artifacts that are put back to the model.
    pub max_repairs: Option<u32>,
}

impl AgentSettings {
    pub(crate) fn choice(&self) -> ModelChoice {
        ModelChoice {
            model: self.model.clone(),
            base_url: self.base_url.clone(),
            key_env: self.key_env.clone(),
        }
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
            anchor_paths(&mut table, path);
            merge(&mut merged, table);
        }
        let settings: Self = merged.try_into()?;
        for (name, server) in &settings.mcp {
            check_name(name)
                .and(server.check().map_err(String::from))
                .map_err(|why| usage!("[mcp.{name}]: {why}"))?;
        }
        for (name, command) in &settings.commands {
            check_name(name)
                .and(command.check().map_err(String::from))
                .map_err(|why| usage!("[commands.{name}]: {why}"))?;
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
        ModelChoice { model: self.model.clone(), base_url: self.base_url.clone(), key_env: None }
    }

    /// Lays a model from flags over the one from files.
    pub fn choose(&mut self, choice: &ModelChoice) {
        ModelChoice { model: self.model, base_url: self.base_url, .. } = choice.or(&self.choice());
    }

    pub(crate) fn surroundings(&self, workspace: &Path) -> Surroundings {
        Surroundings {
            workspace: workspace.into(),
            declared: self.skills.clone(),
            resolve: self.resolve.clone(),
            limits: self.limits.clone(),
            canned: None,
            own_secrets: BTreeMap::new(),
        }
    }

    pub(crate) fn gates(&self, workspace: &Path) -> Result<Gates> {
        let principal = Principal::find(self.principal.as_deref(), &self.principals, &self.roles);
        Ok(Gates {
            tools: self.tools.clone(),
            rules: self.rules.clone(),
            principal: principal.map_err(|why| usage!("{why}"))?,
            protected: self.protect.at_any_depth(),
            workspace: workspace.into(),
        })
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
    let document = Document { name: path.display().to_string(), text: text.into() };
    document.parse::<Settings>()?;
    Ok(text.parse()?)
}

/// Makes the paths in `settings` absolute and free of links, from the folder of their file.
fn anchor_paths(settings: &mut Table, file: &Path) {
    let mut paths = Vec::new();
    for (key, table) in
        settings.iter_mut().filter_map(|(key, it)| Some((key.as_str(), it.as_table_mut()?)))
    {
        let inner =
            table.iter_mut().filter_map(|(name, it)| Some((name.as_str(), it.as_table_mut()?)));
        for (name, (field, value)) in
            inner.flat_map(|(name, it)| it.iter_mut().map(move |entry| (name, entry)))
        {
            let is_file = value.as_str().is_some_and(|it| it.contains(['.', '/']));
            match (key, name) {
                ("skills" | "commands", _) if field.ends_with("_folders") => {
                    paths.extend(value.as_array_mut().into_iter().flatten())
                }
                ("serve", _) if name == "workspaces" || is_file => paths.push(value),
                _ => {}
            }
        }
    }
    for value in paths {
        let given = value.as_str().unwrap_or_default();
        let path = match (given.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => file.with_file_name("").join(given),
        };
        let path = path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path);
        *value = path.to_string_lossy().into_owned().into();
    }
}

fn merge(base: &mut Table, over: Table) {
    // As in `ModelChoice::or`, an address does not pass from one provider to another.
    let provider =
        |table: &Table| Some(table.get("model")?.as_str()?.split('/').next()?.to_owned());
    if provider(base).zip(provider(&over)).is_some_and(|(old, new)| old != new) {
        base.remove("base_url");
        base.remove("key_env");
    }
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(over)) => merge(base, over),
            // A project can add to what the user protects, and cannot take from it.
            (Some(toml::Value::Array(base)), toml::Value::Array(over)) if key == "protect" => {
                base.extend(over)
            }
            (_, value) => _ = base.insert(key, value),
        }
    }
}
