//! Reading, merging and trusting settings files.

use super::{FILE_NAME, Settings};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use toml::Table;

use crate::document::Document;
use crate::error::usage;

use crate::skills::check_name;
use crate::store::{Digest, Store};
use crate::text::read_document;

pub(super) const NEW: &str = "is not trusted";
const CHANGED: &str = "has changed since you trusted it";

/// A project's settings file that the user has yet to read.
pub struct Untrusted {
    /// Where it is.
    pub path: PathBuf,
    /// What it says.
    pub text: String,
    /// What starting a run or a session would fail with.
    pub error: anyhow::Error,
}

/// What a flag or a token could have set, and has not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct FromFiles {
    pub check: bool,
    pub role: bool,
}

impl FromFiles {
    pub fn is_none(&self) -> bool {
        !self.check && !self.role
    }
}

/// Where settings come from, beside the user's own file.
pub struct Sources<'a> {
    pub workspace: &'a Path,
    /// Named by the user, and so trusted. It takes the place of the project's file.
    pub config: Option<&'a Path>,
    /// The user has said to go on without the project's file.
    pub ignores_project: bool,
}

pub(super) fn untrusted(file: &Path, state: &str) -> anyhow::Error {
    usage!(
        "{} {state}. Read it, then run `tackroom trust` there. To go on without it, pass --ignore-project-settings",
        file.display()
    )
}

impl Settings {
    pub(crate) fn load(store: &Store, sources: &Sources, warn: impl FnOnce(&str)) -> Result<Self> {
        let (own, project) = (store.home().join(FILE_NAME), sources.workspace.join(FILE_NAME));
        let (mut files, mut untrusted_file) = (Vec::new(), None);
        if own.exists() {
            files.push((read_document(&own)?, own.as_path()));
        }
        if let Some(named) = sources.config {
            files.push((read_document(named)?, named));
        } else if let Some(text) = project_text(store, sources) {
            match store.is_trusted(&project, &text)? {
                Some(true) => files.push((text, &project)),
                Some(false) => return Err(untrusted(&project, CHANGED)),
                None => {
                    warn(&untrusted(&project, NEW).to_string());
                    untrusted_file = Some(project.clone());
                }
            }
        }

        let mut merged = Table::new();
        for (text, path) in files {
            let mut table = parse(&text, path)?;
            anchor_paths(&mut table, path);
            merge(&mut merged, table);
        }
        let from_files = FromFiles { check: true, role: true };
        let settings = Self { untrusted_file, from_files, ..merged.try_into()? };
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

    /// The project's file, if it would be used and is not trusted as it is now.
    pub(crate) fn awaiting_trust(store: &Store, sources: &Sources) -> Result<Option<Untrusted>> {
        let Some(text) = project_text(store, sources) else { return Ok(None) };
        let path = sources.workspace.join(FILE_NAME);
        let error = match store.is_trusted(&path, &text)? {
            Some(true) => return Ok(None),
            Some(false) => untrusted(&path, CHANGED),
            None => untrusted(&path, NEW),
        };
        Ok(Some(Untrusted { path, text, error }))
    }

    /// Trusts the workspace's file as it is now, and returns its path and text.
    pub(crate) fn trust(store: &Store, workspace: &Path) -> Result<(PathBuf, String)> {
        let path = workspace.join(FILE_NAME);
        let text = read_document(&path)?;
        parse(&text, &path)?;
        store.set_trusted(&path, Some(&Digest::of(text.as_bytes())))?;
        Ok((path, text))
    }
}

fn project_text(
    store: &Store,
    Sources { workspace, config, ignores_project }: &Sources,
) -> Option<String> {
    let file = workspace.join(FILE_NAME);
    let is_used =
        config.is_none() && !ignores_project && *workspace != store.home() && file.exists();
    // A stranger's file must not be able to stop every command by being unreadable.
    is_used.then(|| read_document(&file).unwrap_or_default())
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
