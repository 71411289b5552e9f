//! Finds a workflow by name or path, with all that it imports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::check::{Installed, problems};
use super::definition::Workflow;
use crate::document::Document;
use crate::error::{suggest, usage};

macro_rules! library {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("library/", $name, ".toml")))),*] };
}

/// The workflows that users run by name.
pub const LIBRARY: [(&str, &str); 14] = library![
    "default",
    "quick",
    "rewoo",
    "ralph",
    "pipeline",
    "router",
    "handoffs",
    "supervisor",
    "hierarchy",
    "debate",
    "review",
    "board",
    "arbiter",
    "auto"
];
/// Those that the host runs for its own purposes.
pub const INTERNAL: [(&str, &str); 4] = library!["call", "distil", "doctor", "judge"];

#[derive(Default)]
pub struct Loader<'a> {
    /// With this, the names of tools and phases are checked too.
    pub installed: Option<&'a Installed>,
    /// The files that have been read.
    pub files: Vec<PathBuf>,
    open: Vec<String>,
}

impl<'a> Loader<'a> {
    pub fn checking(installed: &'a Installed) -> Self {
        Self { installed: Some(installed), ..Self::default() }
    }

    pub fn load(&mut self, name: &str) -> Result<Workflow> {
        let found = self.find(name, Path::new(""))?.map_err(|why| usage!("{why}"))?;
        self.parse(&found)
    }

    fn find(&mut self, name: &str, folder: &Path) -> Result<Result<Document, String>> {
        if let Some((_, text)) = LIBRARY.iter().chain(&INTERNAL).find(|(known, _)| *known == name) {
            return Ok(Ok(Document { name: name.into(), text: text.to_string() }));
        }
        let Ok(path) = folder.join(name).canonicalize() else {
            let nearest = suggest(name, LIBRARY.map(|(name, _)| name));
            return Ok(Err(format!(
                "`{name}` is neither a built-in workflow nor a file.{nearest}"
            )));
        };
        self.files.push(path.clone());
        Document::read(&path).map(Ok)
    }

    fn parse(&mut self, document: &Document) -> Result<Workflow> {
        if self.open.contains(&document.name) {
            return Err(usage!(
                "{}: it runs itself, by way of the workflows that it runs",
                document.name
            ));
        }
        let mut workflow: Workflow = document.parse()?;
        workflow.imported.clear();
        let named = workflow.works().flat_map(|work| work.workflows());
        let others: BTreeSet<_> =
            named.filter(|it| !workflow.workflows.contains_key(*it)).cloned().collect();
        self.open.push(document.name.clone());
        for other in others {
            // One that is missing is reported below, with its line.
            if let Ok(found) = self.find(&other, &Path::new(&document.name).with_file_name(""))? {
                workflow.imported.insert(other, self.parse(&found)?.into());
            }
        }
        self.open.pop();
        let located = |(keys, why): (Vec<_>, String)| document.locate(&keys, &why);
        let problems: Vec<_> =
            problems(&workflow, self.installed).into_iter().map(located).collect();
        if problems.is_empty() { Ok(workflow) } else { Err(usage!("{}", problems.join("\n"))) }
    }
}
