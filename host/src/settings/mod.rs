//! `tackroom.toml`: the user's own, and a project's once it is trusted.

mod choices;
mod files;
mod overrides;
mod serve;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::amounts::{Amount, Amounts};
use crate::connectors::ServerSettings;
use crate::distribution::Publishers;
use crate::effects::{Caps, Commands, MemorySettings};
use crate::error::usage;
use crate::gates::{Gates, Principal, Principals, Roles, Rules, ToolTable};
use crate::model::{ModelChoice, Prices, UpstreamSettings};

use crate::sandbox::{Limits, Seconds};
use crate::skills::{Grant, Surroundings};

use crate::workspace::Globs;

pub use choices::{OnAsk, Validator};
use files::FromFiles;
pub use files::{Sources, Untrusted};
pub use overrides::Overrides;
pub use serve::ServeSettings;

pub const FILE_NAME: &str = "tackroom.toml";

/// All settings, merged. docs/settings.md describes each.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The workspace's settings file, if it is not trusted. Then no run or session can start.
    #[serde(skip)]
    pub untrusted_file: Option<PathBuf>,
    /// Which of these a run takes from the files again when it carries on.
    #[serde(skip_serializing_if = "FromFiles::is_none")]
    #[schemars(skip)]
    #[doc(hidden)]
    pub from_files: FromFiles,
    /// `PROVIDER/NAME`, for agents that name no model of their own.
    pub model: Option<String>,
    /// Where that provider's API is.
    pub base_url: Option<String>,
    /// Changes to a workflow's agents, by name.
    pub agents: BTreeMap<String, AgentSettings>,
    /// The size that conversations are kept within, for agents that name none. Default: 120,000,
    /// or the model's own size if that is less.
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

impl Settings {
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
            stages_state: false,
            own_secrets: BTreeMap::new(),
        }
    }

    /// Going on without the project's file would turn its gates off.
    pub(crate) fn require_trust(&self) -> Result<()> {
        self.untrusted_file.as_ref().map_or(Ok(()), |file| Err(files::untrusted(file, files::NEW)))
    }

    pub(crate) fn gates(&self, workspace: &Path) -> Result<Gates> {
        self.require_trust()?;
        let principal = Principal::find(self.principal.as_deref(), &self.principals, &self.roles);
        Ok(Gates {
            tools: self.tools.clone(),
            rules: self.rules.clone(),
            principal: principal.map_err(|why| usage!("{why}"))?,
            protected: self.protect.at_any_depth(),
            workspace: workspace.into(),
        })
    }

    /// Takes the grants and gates of `current`, for a run that began under these settings. What
    /// stopped a call then still does, unless `current` replaces that very entry.
    pub(crate) fn update_gates(&mut self, mut current: Self) {
        (self.skills, self.untrusted_file) = (current.skills, current.untrusted_file);
        self.tools.update(current.tools);
        self.rules.update(current.rules);
        self.roles.extend(current.roles);
        self.protect = self.protect.with(&current.protect);
        current
            .principals
            .retain(|name, _| self.from_files.role || !self.principals.contains_key(name));
        self.principals.extend(current.principals);
        let is_replaceable = self.from_files.check || !self.commands.contains_key("check");
        self.commands.extend(current.commands.remove_entry("check").filter(|_| is_replaceable));
    }

    /// The agents that are changed here and are not among `known`.
    pub(crate) fn unknown_agents<'a>(
        &'a self,
        known: &'a BTreeSet<&str>,
    ) -> impl Iterator<Item = &'a String> {
        self.agents.keys().filter(|name| !known.contains(name.as_str()))
    }
}
