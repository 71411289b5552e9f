//! An MCP server's tools, behind the door.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::tool::{Invocation, Performed};
use super::{Done, Outcome, Tool, Toolbox};
use crate::connectors::{McpServer, RemoteTool, ServerSettings};
use crate::gates::{Tier, ToolKind};
use crate::sandbox::Limits;
use crate::skills::Surroundings;
use crate::store::{Digest, Store};
use crate::text::{json_size, without_invisible};
use crate::validation::Schema;

/// The tools that the server was first seen with, as a blob. It is started only if it is new.
pub async fn pinned_tools(
    store: &Store,
    name: &str,
    settings: &ServerSettings,
    around: &Surroundings,
) -> Result<Digest> {
    match store.pinned_tools(&settings.digest())? {
        Some(pinned) => Ok(pinned),
        None => pin_tools(store, settings, &server(name, settings, around).tools().await?),
    }
}

pub fn pin_tools(store: &Store, settings: &ServerSettings, tools: &[RemoteTool]) -> Result<Digest> {
    let pinned = store.blobs.put(&serde_json::to_vec(tools)?)?;
    store.pin_tools(&settings.digest(), &pinned).map(|()| pinned)
}

pub fn server(name: &str, settings: &ServerSettings, around: &Surroundings) -> McpServer {
    McpServer::new(name, settings, around.workspace.clone(), around.limits.call_seconds)
}

pub fn toolbox(
    store: &Store,
    name: &str,
    settings: &ServerSettings,
    pinned: &Digest,
    around: &Surroundings,
) -> Result<Toolbox> {
    let server = Arc::new(server(name, settings, around));
    let tools: Vec<RemoteTool> = serde_json::from_slice(&store.blobs.read(pinned)?)?;
    let entry = |tool: RemoteTool| {
        let shown = serde_json::from_str(&without_invisible(&tool.parameters.to_string()))?;
        let (key, limits) = (tool_name(name, &tool.name), around.limits.clone());
        Ok((
            key,
            Arc::new(Remote { server: server.clone(), schema: Schema::new(shown), tool, limits })
                as Arc<dyn Tool>,
        ))
    };
    tools.into_iter().map(entry).collect()
}

/// MCP allows names that providers do not. One that must change gets a hash, so that none collide.
fn tool_name(server: &str, tool: &str) -> String {
    let full = format!("{server}_{tool}");
    let plain = full.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    match plain == full && full.len() <= 64 {
        true => full,
        false => {
            format!("{}-{}", &plain[..plain.len().min(57)], &Digest::of(full.as_bytes()).hex()[..6])
        }
    }
}

struct Remote {
    server: Arc<McpServer>,
    tool: RemoteTool,
    schema: Schema,
    limits: Limits,
}

#[async_trait]
impl Tool for Remote {
    fn kind(&self) -> ToolKind {
        ToolKind::Mcp
    }

    fn description(&self) -> &str {
        &self.tool.description
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    // Whatever it claims, nothing holds it to that.
    fn tier(&self) -> Tier {
        Tier::High
    }

    fn may_send(&self, _: &Invocation) -> Result<bool> {
        Ok(true)
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        let outcome = match self.server.call(&self.tool, call.arguments).await {
            Ok((_, value)) if json_size(&value) > self.limits.result_bytes() => {
                Outcome::failure(format!(
                    "It returned more than {} MiB (limits.result_mib).",
                    self.limits.result_mib
                ))
            }
            Ok((ok, value)) => Outcome { ok, value, notes: Vec::new() },
            Err(error) => Outcome::failure(format!("{error:#}")),
        };
        Ok(Performed::Done(Done { sent: true, took_in: true, ..outcome.into() }))
    }
}
