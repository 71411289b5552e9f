//! Looking at workflows without running them.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Runs;
use super::check::Installed;
use super::equipment::catalog;
use super::load::{LIBRARY, Loader};
use crate::effects::{CHECK, Pins};
use crate::workspace::real_folder;

/// A workflow that runs by name.
#[derive(Clone, Serialize, JsonSchema)]
pub struct WorkflowInfo {
    /// What to pass to `--workflow`.
    pub name: String,
    /// What it suits.
    pub description: String,
    /// The JSON Schema of its input.
    pub accepts: Option<serde_json::Value>,
    /// Its file, if it is built in.
    #[serde(skip)]
    pub text: &'static str,
    /// The files that it is read from, if it is not.
    #[serde(skip)]
    pub files: Vec<std::path::PathBuf>,
}

impl WorkflowInfo {
    /// For a built-in workflow or a file.
    pub fn of(name: &str) -> Result<Self> {
        let mut loader = Loader::default();
        let (workflow, files) = (loader.load(name)?, loader.files);
        let text = LIBRARY.iter().find(|it| it.0 == name).map_or("", |it| it.1);
        let accepts = workflow.accepts.map(|it| workflow.schemas[&it].clone());
        Ok(Self { name: name.into(), description: workflow.description, accepts, text, files })
    }
}

/// The workflows that ship in the binary.
pub fn built_in_workflows() -> Result<Vec<WorkflowInfo>> {
    LIBRARY.into_iter().map(|(name, _)| WorkflowInfo::of(name)).collect()
}

/// A built-in workflow or a file, as a Mermaid flowchart.
pub fn workflow_graph(name: &str) -> Result<String> {
    Ok(super::mermaid::mermaid(&Loader::default().load(name)?))
}

impl Runs {
    /// Fails with all of a workflow's mistakes, given the skills and settings of `workspace`.
    pub async fn check_workflow(&self, name: &str, workspace: &Path) -> Result<()> {
        let workspace = real_folder(workspace)?;
        let settings = self.settings(&workspace, self.config.as_deref())?;
        let around = settings.surroundings(&workspace);
        let pins = Pins::current(&self.registry, &settings.mcp, &around, &self.observer).await?;
        let catalog = catalog(&pins, &settings, around, &self.registry)?;
        let installed = Installed {
            phases: catalog.guides.phases().map(String::from).collect(),
            // Those come only with a run.
            tools: catalog
                .tools
                .into_keys()
                .chain(self.native.keys().cloned())
                .chain([CHECK, "memory_recall", "memory_remember"].map(String::from))
                .collect(),
        };
        Loader::checking(&installed).load(name).map(drop)
    }
}
