//! Every tool that a run or a session has, whatever stands behind it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Commands, Guides, Notice, Observer, Toolbox, commands, component, guide_tools, remote,
};
use crate::connectors::ServerSettings;
use crate::error::usage;
use crate::skills::{Pin, Registry, Surroundings};
use crate::store::Digest;

/// The exact versions of everything that supplies tools.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    pub skills: BTreeMap<String, Pin>,
    /// For each MCP server, a blob that holds its tools.
    pub servers: BTreeMap<String, Digest>,
}

pub type Servers = BTreeMap<String, ServerSettings>;

impl Pins {
    /// Only what `tool` can need.
    pub fn for_tool(mut self, tool: &str) -> Self {
        self.skills
            .retain(|name, _| [name, "skill", "command"].iter().any(|it| belongs_to(tool, it)));
        self.servers.retain(|name, _| belongs_to(tool, name));
        self
    }

    /// As things are now. A server that has never answered is left out, with a warning.
    pub async fn current(
        registry: &Registry,
        servers: &Servers,
        around: &Surroundings,
        observer: &Observer,
    ) -> Result<Self> {
        let mut pins = Self { skills: registry.pins()?, ..Self::default() };
        if let Some(name) = servers.keys().find(|name| pins.skills.contains_key(*name)) {
            return Err(usage!("[mcp.{name}] has the name of a skill. Rename it"));
        }
        let pin = async |(name, settings)| {
            (name, remote::pinned_tools(&registry.store, name, settings, around).await)
        };
        for (name, pinned) in
            futures::future::join_all(servers.iter().map(|(name, it)| pin((name.as_str(), it))))
                .await
        {
            match pinned {
                Ok(tools) => _ = pins.servers.insert(name.into(), tools),
                Err(error) => observer(Notice::Warning(&format!("{error:#}"))),
            }
        }
        Ok(pins)
    }
}

pub fn belongs_to(tool: &str, owner: &str) -> bool {
    tool.strip_prefix(owner).is_some_and(|rest| rest.starts_with('_'))
}

pub struct Catalog {
    pub pins: Pins,
    pub guides: Arc<Guides>,
    pub tools: Toolbox,
}

impl Catalog {
    /// Starts nothing, and compiles nothing.
    pub fn new(
        pins: Pins,
        registry: &Arc<Registry>,
        (servers, declared): (&Servers, &Commands),
        around: &Arc<Surroundings>,
    ) -> Result<Self> {
        let load = |(name, pin): (&String, &Pin)| Ok((name.clone(), registry.pinned(name, *pin)?));
        let guides = Arc::new(Guides {
            registry: registry.clone(),
            skills: pins.skills.iter().map(load).collect::<Result<_>>()?,
        });
        let mut tools = Toolbox::new();
        for (name, pinned) in &pins.servers {
            tools.extend(remote::toolbox(&registry.store, name, &servers[name], pinned, around)?);
        }
        // Later, so that a server cannot take the place of a sandboxed tool.
        tools.extend(component::toolbox(registry, guides.skills.values(), around));
        tools.extend(guide_tools::toolbox(&guides, around));
        tools.extend(commands::toolbox(declared, &guides, around));
        Ok(Self { pins, guides, tools })
    }
}
