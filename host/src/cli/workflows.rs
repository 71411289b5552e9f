//! `tackroom workflow` and `tackroom schema`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use tackroom::{built_in_workflows, workflow_graph};

use super::flags::Place;
use super::terminal::{safe, table};
use super::{App, Exit, usage};

#[derive(Subcommand)]
pub enum WorkflowCommand {
    /// List the built-in workflows
    List,
    /// Print a built-in workflow's file, to start your own from
    Show { name: String },
    /// Find mistakes, without running anything
    Check {
        #[arg(value_name = "NAME|FILE")]
        workflow: String,
        #[command(flatten)]
        place: Place,
    },
    /// Print a Mermaid flowchart
    Graph {
        #[arg(value_name = "NAME|FILE")]
        workflow: String,
    },
}

impl App {
    pub async fn workflow(&self, command: WorkflowCommand) -> Result<Exit> {
        match command {
            WorkflowCommand::List => {
                let all = built_in_workflows()?;
                self.terminal.result(&all, || {
                    table(all.iter().map(|it| vec![it.name.clone(), it.description.clone()]))
                })
            }
            WorkflowCommand::Show { name } => {
                let found = built_in_workflows()?.into_iter().find(|it| it.name == name);
                let missing = || {
                    usage(format!(
                        "`{name}` is not built in. `tackroom workflow list` shows those that are"
                    ))
                };
                let text = found.ok_or_else(missing)?.text;
                self.terminal.result(&json!({ "toml": text }), || text.into())
            }
            WorkflowCommand::Check { workflow, place } => {
                self.host.runs().check_workflow(&workflow, &place.workspace).await?;
                self.terminal.result(&json!({ "ok": true }), || {
                    format!("{}: no mistakes found.", safe(&workflow))
                })
            }
            WorkflowCommand::Graph { workflow } => {
                let chart = workflow_graph(&workflow)?;
                self.terminal.result(&json!({ "mermaid": chart }), || safe(&chart))
            }
        }
    }
}
