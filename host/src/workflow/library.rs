//! Looking at workflows without running them.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Runs;
use super::check::Installed;
use super::equipment::catalog;
use super::load::{LIBRARY, Loader};
use crate::effects::{CHECK, Catalog, Pins, RECALL, REMEMBER, RESULT_READ};
use crate::settings::Settings;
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
            tools: self.tool_names(&catalog).into_iter().collect(),
        };
        Loader::checking(&installed).load(name).map(drop)
    }

    /// A warning for each tool that the gates in `settings` name, and that is not installed. No MCP
    /// server is started for this.
    pub fn misspelt_gates(&self, workspace: &Path, settings: &Settings) -> Result<Vec<String>> {
        if settings.rules.is_empty() && settings.tools.is_empty() {
            return Ok(Vec::new());
        }
        let pins = Pins { skills: self.registry.pins()?, ..Pins::default() };
        let catalog = catalog(&pins, settings, settings.surroundings(workspace), &self.registry)?;
        let tools = self.tool_names(&catalog);
        let servers = settings.mcp.keys().map(|name| format!("{name}_"));
        let unlisted: Vec<_> = servers.chain(team_prefixes()).collect();
        Ok(settings
            .gates(workspace)?
            .misspellings(&Vec::from_iter(tools.iter().map(String::as_str)), &unlisted))
    }

    /// With those that come only with a run.
    fn tool_names(&self, catalog: &Catalog) -> Vec<String> {
        let installed = catalog.tools.keys().chain(self.native.keys()).cloned();
        installed.chain([CHECK, RECALL, REMEMBER].map(String::from)).collect()
    }
}

/// How the tools start that only some workflows and agents have.
pub fn team_prefixes() -> [String; 4] {
    ["agent_", "board_", "message_", RESULT_READ].map(String::from)
}
