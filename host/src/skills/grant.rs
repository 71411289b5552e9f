//! What the user has allowed a skill.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Requests;
use crate::sandbox::HostRule;
use crate::store::Digest;
use crate::workspace::Globs;

/// Capabilities, as stored by `skill grant` or declared in a `[skills.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    /// In a declared grant: the only version that it holds for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Workspace files to read.
    pub read: Globs,
    /// Workspace files to read and change.
    pub write: Globs,
    /// Private files, such as `.env`, that it may see.
    pub reveal: Globs,
    /// Other folders to read.
    pub read_folders: BTreeSet<PathBuf>,
    /// Other folders to read and change.
    pub write_folders: BTreeSet<PathBuf>,
    /// Where it may send requests.
    pub hosts: Vec<HostRule>,
    /// Secrets that it may use, and never see.
    pub secrets: BTreeSet<String>,
    /// Values for its environment and `wasi:config`.
    pub config: BTreeMap<String, String>,
    /// A private folder at `/state`.
    pub state: bool,
}

impl Grant {
    /// What accepting a skill grants it. Private addresses and the whole internet are left out:
    /// those the user must name.
    pub fn accepting(requests: &Requests) -> Self {
        let plain = |rule: &&HostRule| !rule.is_local() && !rule.is_anywhere();
        Self {
            read: requests.read.clone(),
            write: requests.write.clone(),
            hosts: requests.hosts.iter().filter(plain).cloned().collect(),
            secrets: requests.secrets.clone(),
            state: requests.state,
            ..Self::default()
        }
    }

    /// Whether a declared grant holds for this version of its skill.
    pub fn holds_for(&self, version: Digest) -> bool {
        self.digest.is_none_or(|digest| digest == version)
    }

    /// Without what is no longer requested. Files and hosts are matched with the requests at each call.
    pub(crate) fn limited_to(&self, requests: &Requests) -> Self {
        let mut grant = self.clone();
        grant.secrets.retain(|name| requests.secrets.contains(name));
        grant.config.retain(|name, _| requests.config.contains(name));
        grant.read_folders.retain(|_| requests.folders);
        grant.write_folders.retain(|_| requests.folders);
        grant.state &= requests.state;
        grant
    }

    pub(crate) fn add(&mut self, more: &Self) {
        self.read = self.read.with(&more.read);
        self.write = self.write.with(&more.write);
        self.reveal = self.reveal.with(&more.reveal);
        self.read_folders.extend(more.read_folders.clone());
        self.write_folders.extend(more.write_folders.clone());
        self.hosts.retain(|rule| !more.hosts.contains(rule));
        self.hosts.extend(more.hosts.clone());
        self.secrets.extend(more.secrets.clone());
        self.config.extend(more.config.clone());
        self.state |= more.state;
    }

    /// Writing includes reading, so taking away the second takes away both.
    pub(crate) fn remove(&mut self, these: &Self) {
        self.read = self.read.without(&these.read);
        self.write = self.write.without(&these.write).without(&these.read);
        self.reveal = self.reveal.without(&these.reveal);
        self.read_folders.retain(|folder| !these.read_folders.contains(folder));
        self.write_folders
            .retain(|it| !these.write_folders.contains(it) && !these.read_folders.contains(it));
        self.hosts.retain(|rule| {
            !these.hosts.iter().any(|it| it == rule || *it == rule.for_any_method())
        });
        self.secrets.retain(|name| !these.secrets.contains(name));
        self.config.retain(|name, _| !these.config.contains_key(name));
        self.state &= !these.state;
    }

    /// Refuses what could never take effect, so that no accepted setting is ignored.
    pub(crate) fn check(&self, requests: Option<&Requests>) -> Result<(), String> {
        self.secrets.iter().chain(self.config.keys()).try_for_each(|name| check_variable(name))?;
        if let Some(folder) = self.folders().find(|folder| !folder.is_absolute()) {
            return Err(format!("the folder {} must be given in full", folder.display()));
        }
        let Some(asked) = requests else { return Ok(()) };
        let reads = !asked.read.is_empty() || !asked.write.is_empty();
        let host = self.hosts.iter().find(|rule| {
            // A private address may be granted as what a requested name resolves to.
            !asked.hosts.iter().any(|asked| asked.overlaps(rule) || rule.is_local())
        });
        let excess = [
            (!self.read.is_empty() && !reads).then(|| "reading the workspace".into()),
            (!self.reveal.is_empty() && !reads && !asked.folders).then(|| "reading files".into()),
            (!self.write.is_empty() && asked.write.is_empty())
                .then(|| "changing the workspace".into()),
            (self.folders().next().is_some() && !asked.folders).then(|| "other folders".into()),
            (self.state && !asked.state).then(|| "a state folder".into()),
            host.map(|rule| format!("the host {rule}")),
            self.secrets.difference(&asked.secrets).next().map(|name| format!("the secret {name}")),
            self.config
                .keys()
                .find(|it| !asked.config.contains(*it))
                .map(|it| format!("the value {it}")),
        ];
        match excess.into_iter().flatten().next() {
            Some(what) => Err(format!("its manifest does not request {what}")),
            None => Ok(()),
        }
    }

    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.read_folders.iter().chain(&self.write_folders)
    }

    /// Each capability in plain words, as the end of "It may ...".
    pub fn in_words(&self) -> Vec<String> {
        let files = |verb: &str, globs: &Globs| match globs {
            _ if globs.is_empty() => None,
            _ if globs.is_everything() => {
                Some(format!("{verb} the workspace, except private files"))
            }
            _ => Some(format!("{verb} these in the workspace: {}", globs.patterns().join(", "))),
        };
        let mut words = Vec::new();
        words.extend(files("read", &self.read).filter(|_| self.read != self.write));
        words.extend(files("read and change", &self.write));
        words.extend(
            self.reveal.patterns().iter().map(|glob| format!("see the private files {glob}")),
        );
        words
            .extend(self.read_folders.iter().map(|it| format!("read the folder {}", it.display())));
        words.extend(
            self.write_folders
                .iter()
                .map(|it| format!("read and change the folder {}", it.display())),
        );
        words.extend(self.hosts.iter().map(|rule| format!("send requests to {rule}")));
        words.extend(
            self.secrets.iter().map(|name| format!("use the secret {name}, without seeing it")),
        );
        words.extend(self.config.keys().map(|name| format!("read the config value {name}")));
        words.extend(self.state.then(|| "keep files of its own between calls".into()));
        words
    }
}

/// The names of secrets and config values become environment variables.
pub fn check_variable(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let is_valid = !name.is_empty()
        && !name.starts_with('-')
        && name.len() <= 128
        && name.chars().all(allowed);
    is_valid.ok_or_else(|| {
        format!("`{name}` cannot name a secret or a value: use letters, digits, `_` and `-`")
    })
}
