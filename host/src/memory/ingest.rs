//! Reads files and folders into memory, and on later calls only what has changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::passages::passages;
use super::{Kind, Memories, Memory, Scope};
use crate::error::usage;
use crate::store::Digest;
use crate::text::{as_read, read_document};
use crate::workspace::{PrivateAliases, is_private, is_private_key};

/// Files in one transaction, so that other processes get a turn.
const FILES_AT_ONCE: usize = 100;

/// What adding a path did.
#[derive(Default, Serialize)]
pub struct Ingested {
    /// Files that were new or had changed.
    pub files: usize,
    /// The passages that those gave.
    pub passages: usize,
    /// Files that were as before.
    pub unchanged: usize,
    /// Files that are no longer there, or are now left out.
    pub removed: usize,
    /// Why some files were left out.
    pub skipped: Vec<String>,
}

impl Memories {
    /// In a folder, hidden files and those that `.gitignore` names are left out.
    pub fn ingest(&self, path: &Path, scope: &Scope) -> Result<Ingested> {
        let root = path
            .canonicalize()
            .map_err(|error| usage!("cannot read {}: {error}", path.display()))?;
        let (shelf, mut done) = (scope.clone().shelf(Kind::Document), Ingested::default());
        let mut known: HashMap<_, _> = self.0.sources(&shelf)?.into_iter().collect();
        let files = files_in(&root, self.0.home(), &mut done.skipped);
        // The link that makes a file private may be anywhere in its project.
        let project = Some(Path::new(&scope.project)).filter(|it| root.starts_with(it));
        let aliases = PrivateAliases::find([project.unwrap_or(&root)], Some(self.0.home()));
        for files in files.chunks(FILES_AT_ONCE) {
            let mut changed = Vec::new();
            for file in files {
                let source = file.to_string_lossy().into_owned();
                match read(file, &aliases) {
                    Err(error) if *file == root => return Err(error),
                    Err(error) => done.skipped.push(error.to_string()),
                    Ok((text, at)) => {
                        match (Digest::of(text.as_bytes()).hex(), known.remove(&source)) {
                            (version, Some(old)) if version == old => done.unchanged += 1,
                            (version, _) => changed.push((source, version, at, passages(&text))),
                        }
                    }
                }
            }
            self.0.remember(|change| {
                for (source, version, at, passages) in changed {
                    change.replace_source(&shelf, &source, Some(&version))?;
                    (done.files, done.passages) = (done.files + 1, done.passages + passages.len());
                    for (line, text) in passages {
                        let memory =
                            Memory::new(Kind::Document, scope.clone(), source.clone(), text);
                        Memory { line: Some(line), at, ..memory }.store(change)?;
                    }
                }
                Ok(())
            })?;
        }
        known.retain(|source, _| Path::new(source).starts_with(&root));
        done.removed = known.len();
        self.0.remember(|change| {
            known.keys().try_for_each(|gone| change.replace_source(&shelf, gone, None))?;
            change.purge().map(|()| done)
        })
    }
}

fn files_in(root: &Path, home: &Path, skipped: &mut Vec<String>) -> Vec<PathBuf> {
    let (mut walk, home) = (ignore::WalkBuilder::new(root), home.to_owned());
    walk.require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| entry.path() != home);
    let entries = walk
        .build()
        .filter_map(|entry| entry.map_err(|error| skipped.push(error.to_string())).ok());
    entries
        .filter(|it| it.file_type().is_some_and(|it| it.is_file()))
        .map(|it| it.into_path())
        .collect()
}

fn read(file: &Path, aliases: &PrivateAliases) -> Result<(String, Timestamp)> {
    let text = read_document(file)?;
    let name = Path::new(file.file_name().unwrap_or_default());
    let is_alias = aliases.names_on_disk(file).next().is_some();
    if is_private(name, false) || is_alias || is_private_key(text.as_bytes()) {
        return Err(usage!("{} may hold a credential, so agents may not read it", file.display()));
    } else if text.contains('\0') {
        return Err(usage!("{} is not text", file.display()));
    }
    Ok((as_read(&text), file.metadata()?.modified()?.try_into()?))
}
