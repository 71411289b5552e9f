//! Secrets, in a file of their own that only the user can read, so that the database holds none.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::grant::check_variable;
use crate::error::usage;
use crate::sandbox::{Credential, HostRule};
use crate::store::Store;

/// Anything shorter would be scrubbed out of ordinary text.
const SHORTEST: usize = 6;
const LONGEST: usize = 16 << 10;

/// A value that the host puts into requests for a skill.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    /// Where the value is.
    pub source: SecretSource,
    /// The only places that it is sent to.
    pub hosts: Vec<HostRule>,
    /// It may go in a query string, as well as in a header.
    pub in_query: bool,
}

/// Where a secret's value is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretSource {
    /// In the data folder.
    Value(String),
    /// In this environment variable, read at each start.
    Environment(String),
}

/// The user's secrets.
pub struct Secrets<'a>(pub(crate) &'a Store);

impl Secrets<'_> {
    /// All of them, by name.
    pub fn all(&self) -> Result<BTreeMap<String, Secret>> {
        match fs::read(self.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
            // The parser's message could quote a value.
            text => serde_json::from_slice(&text?)
                .map_err(|_| anyhow!("{} is damaged", self.path().display())),
        }
    }

    /// Adds or replaces one.
    pub fn set(&self, name: &str, secret: Secret) -> Result<()> {
        check_variable(name).map_err(|why| usage!("{why}"))?;
        if secret.hosts.is_empty() || secret.hosts.iter().any(HostRule::is_anywhere) {
            return Err(usage!("name each host that may receive {name}, with --host"));
        }
        if matches!(&secret.source, SecretSource::Value(value) if !is_usable(value)) {
            return Err(usage!("a secret is one line of {SHORTEST} to {LONGEST} characters"));
        }
        self.change(|all| {
            all.insert(name.into(), secret);
            Ok(())
        })
    }

    /// Deletes one.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.change(|all| {
            all.remove(name).map(drop).ok_or_else(|| usage!("there is no secret `{name}`"))
        })
    }

    /// Those of `names` that have a value now.
    pub(crate) fn credentials<'n>(
        &self,
        names: impl Iterator<Item = &'n String>,
        stand_ins: &BTreeMap<String, String>,
    ) -> Result<Vec<Credential>> {
        let mut names = names.peekable();
        let all = if names.peek().is_some() { self.all()? } else { BTreeMap::new() };
        let credential = |name: &String| {
            let Secret { source, hosts, in_query } =
                all.get(stand_ins.get(name).unwrap_or(name))?.clone();
            let value = match source {
                SecretSource::Value(value) => value,
                SecretSource::Environment(variable) => std::env::var(variable).ok()?.trim().into(),
            };
            is_usable(&value).then(|| Credential { name: name.clone(), value, hosts, in_query })
        };
        Ok(names.filter_map(credential).collect())
    }

    fn change(
        &self,
        change: impl FnOnce(&mut BTreeMap<String, Secret>) -> Result<()>,
    ) -> Result<()> {
        self.0.revising(|| {
            let mut all = self.all()?;
            change(&mut all)?;
            let file = self.0.blobs.scratch()?;
            serde_json::to_writer_pretty(&file, &all)?;
            file.as_file().sync_all()?;
            Ok(file.persist(self.path()).map(drop)?)
        })
    }

    fn path(&self) -> PathBuf {
        self.0.home().join("secrets.json")
    }
}

fn is_usable(value: &str) -> bool {
    (SHORTEST..=LONGEST).contains(&value.len()) && !value.contains(char::is_control)
}
