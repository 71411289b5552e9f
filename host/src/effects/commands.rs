//! The user's native commands, behind the door.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Map, json};

use super::tool::{Invocation, Performed};
use super::{Done, Guides, Outcome, Tool, Toolbox};
use crate::connectors::{CommandSettings, Launch, has_sandbox};
use crate::gates::{Tier, ToolKind};
use crate::skills::Surroundings;
use crate::text::plain;
use crate::validation::Schema;
use crate::workspace::{Replica, Sealed};

/// The tool that `--check` declares.
pub const CHECK: &str = "command_check";

pub type Commands = BTreeMap<String, CommandSettings>;

pub fn toolbox(commands: &Commands, guides: &Arc<Guides>, around: &Arc<Surroundings>) -> Toolbox {
    let entry = |(name, settings): (&String, &CommandSettings)| {
        // A leading dash would let a value pose as an option.
        let parameter = |(name, about): (&String, _)| {
            (
                name.clone(),
                json!({ "type": "string", "description": about, "pattern": "^([^-]|$)" }),
            )
        };
        let properties: Map<_, _> = settings.arguments.iter().map(parameter).collect();
        let schema = Schema::new(json!({
            "type": "object",
            "properties": properties,
            "required": settings.arguments.keys().collect::<Vec<_>>(),
            "additionalProperties": false,
        }));
        let (mut settings, is_check) = (settings.clone(), name == "check");
        if is_check {
            settings.writes = false;
            settings.description = "The user's own check, which must pass before the run is done. It sees your changes, and makes none.".into();
        }
        let description =
            format!("{} Runs natively: {}", settings.description, settings.run).trim().into();
        let (guides, around) = (guides.clone(), around.clone());
        let tool: Arc<dyn Tool> =
            Arc::new(Command { is_check, settings, description, schema, guides, around });
        (format!("command_{name}"), tool)
    };
    commands.iter().map(entry).collect()
}

struct Command {
    is_check: bool,
    settings: CommandSettings,
    description: String,
    schema: Schema,
    guides: Arc<Guides>,
    around: Arc<Surroundings>,
}

#[async_trait]
impl Tool for Command {
    fn kind(&self) -> ToolKind {
        if self.is_check { ToolKind::Check } else { ToolKind::Command }
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    fn tier(&self) -> Tier {
        match (has_sandbox(), self.settings.writes) {
            (false, _) => Tier::High,
            (true, true) => Tier::Write,
            (true, false) => Tier::Read,
        }
    }

    fn may_send(&self, _: &Invocation) -> Result<bool> {
        Ok(!has_sandbox())
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        let (registry, limits) = (&self.guides.registry, &self.around.limits);
        let mut skills = Vec::new();
        for name in &self.settings.skills {
            match self.guides.skills.get(name).map(|skill| registry.files_of(skill)).transpose()? {
                Some(Some(folder)) => skills.push((folder, format!("/skills/{name}"))),
                _ => {
                    return Ok(Outcome::failure(format!(
                        "No skill `{name}` with files is installed."
                    ))
                    .into());
                }
            }
        }
        let (workspace, store) = (self.around.workspace.clone(), registry.store.clone());
        let (stage, revealed) = (call.stage.clone(), self.settings.reveal.clone());
        let make = move || Replica::new(workspace, stage, revealed, &store, has_sandbox());
        let replica = tokio::task::spawn_blocking(make).await??;

        let values = self
            .settings
            .arguments
            .keys()
            .map(|name| (name.clone(), plain(&call.arguments[name]).into()));
        let launch = Launch {
            replica: &replica,
            values: values.collect(),
            skills,
            data: registry.store.home(),
            is_check: self.is_check,
        };
        let mut outcome = match self.settings.execute(launch).await? {
            Ok(output) => Outcome::success(output),
            Err(output) => Outcome::failure(output),
        };
        if !outcome.ok && !replica.withheld.is_empty() {
            let names: Vec<_> =
                replica.withheld.iter().take(8).map(|it| it.to_string_lossy()).collect();
            outcome.notes.push(format!("It cannot see private files ({}). If it needs one, the user can list that in the command's `reveal`.", names.join(", ")));
        }
        if !outcome.ok && replica.overlay().is_none() {
            outcome.notes.push("With no sandbox it runs in a copy of the workspace, and cannot read the real folder. What is installed outside and points there needs bubblewrap 0.11.".into());
        }
        let (keeps, since) = (outcome.ok && self.settings.writes, call.stream.began);
        let quota = limits.quota();
        let collect =
            move || if keeps { replica.changes(quota, since) } else { Ok(Default::default()) };
        Ok(match tokio::task::spawn_blocking(collect).await? {
            Ok((Sealed { changes, notes }, reads)) => {
                outcome.notes.extend(notes);
                Performed::Done(Done { changes, reads, ..outcome.into() })
            }
            Err(error) => {
                Outcome::failure(format!("None of its changes were kept: {error}")).into()
            }
        })
    }
}
