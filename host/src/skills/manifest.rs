//! What a skill says about itself. None of it is trusted: it can only narrow what the skill gets.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::grant::check_variable;
use crate::document::Document;
use crate::sandbox::HostRule;
use crate::text::visible;
use crate::workspace::Globs;

/// A skill's `skill.toml`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The first part of its tools' names.
    pub name: String,
    /// The author's label for this release.
    pub version: Option<String>,
    /// What it is for.
    #[serde(default)]
    pub description: String,
    /// The most that it can be granted.
    #[serde(default)]
    pub requests: Requests,
    /// Notes on its tools, by function name.
    #[serde(default)]
    pub tools: BTreeMap<String, ToolNotes>,
}

/// The capabilities that a skill asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requests {
    /// Workspace files to read.
    pub read: Globs,
    /// Workspace files to read and change.
    pub write: Globs,
    /// It can use other folders, which only the user can name.
    pub folders: bool,
    /// Where it sends requests.
    pub hosts: Vec<HostRule>,
    /// Secrets, by name.
    pub secrets: BTreeSet<String>,
    /// Config values, by name.
    pub config: BTreeSet<String>,
    /// A private folder that lasts between calls.
    pub state: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolNotes {
    /// It changes no file and sends nothing. The host holds it to that.
    pub read_only: bool,
    /// A JSON Schema that arguments must fit as well as the one from WIT.
    pub schema: Option<Value>,
}

impl Requests {
    /// Whether these ask for nothing that `other` does not.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        let within = |ours: &Globs, theirs: Globs| ours.without(&theirs).is_empty();
        within(&self.read, other.read.with(&other.write))
            && within(&self.write, other.write.clone())
            && self.hosts.iter().all(|rule| other.hosts.contains(rule))
            && self.secrets.is_subset(&other.secrets)
            && self.config.is_subset(&other.config)
            && (other.folders || !self.folders)
            && (other.state || !self.state)
    }
}

impl Manifest {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let document = Document { name: "the manifest".into(), text: text.into() };
        let mut manifest: Self = document.parse().map_err(|error| error.to_string())?;
        check_name(&manifest.name)?;
        let Requests { secrets, config, .. } = &manifest.requests;
        secrets.iter().chain(config).try_for_each(|name| check_variable(name))?;
        manifest.description = visible(&manifest.description);
        Ok(manifest)
    }
}

/// Names end up in tool names, commands and the path of the state folder.
pub fn check_name(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(allowed)
        && name.len() <= 64;
    is_valid.ok_or_else(|| format!(
            "`{name}` cannot name a skill: use up to 64 letters, digits, `-` and `_`, starting with a letter or digit"
        ))
}
