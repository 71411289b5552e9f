//! What a run pinned, resolved into tools, phases and models.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use wildmatch::WildMatch;

use super::definition::{Action, ToolStep, Workflow};
use super::run::Spec;
use crate::effects::{ASK_USER, AskUser, Catalog, Guides, Toolbox};
use crate::error::{suggest, usage};
use crate::model::{Endpoint, Model, ModelChoice};
use crate::settings::AgentSettings;
use crate::skills::Registry;

/// An agent's definition, with the user's settings and the defaults laid over it.
pub struct AgentConfig {
    pub phase: String,
    pub model: ModelChoice,
    pub instructions: String,
    pub tools: Vec<String>,
    pub max_turns: u32,
    pub max_repairs: u32,
}

/// What a run needs in order to work. Building it finds every mistake that needs no model.
pub struct Equipment {
    pub spec: Spec,
    pub workflow: Arc<Workflow>,
    pub registry: Arc<Registry>,
    pub guides: Arc<Guides>,
    pub tools: Toolbox,
    pub models: HashMap<ModelChoice, Model>,
}

impl Equipment {
    pub fn new(spec: Spec, workflow: Workflow, registry: &Arc<Registry>) -> Result<Self> {
        let around = spec.settings.surroundings(&spec.workspace).into();
        let Catalog { guides, mut tools, .. } =
            Catalog::new(spec.pins.clone(), registry, &spec.settings.mcp, &around)?;
        for skill in
            guides.skills.values().filter(|skill| spec.settings.skills.contains_key(&skill.name))
        {
            registry.grant_in(skill, &spec.settings.skills)?;
        }
        tools.insert(ASK_USER.into(), Arc::new(AskUser::default()));

        let workflow = Arc::new(workflow);
        let mut equipment = Self {
            spec,
            workflow: workflow.clone(),
            registry: registry.clone(),
            guides,
            tools,
            models: HashMap::new(),
        };
        for file in workflow.files() {
            for name in file.agents.keys() {
                equipment.equip(name, equipment.agent(file, name))?;
            }
            for action in file.actions() {
                if let Action::Tool(ToolStep { tool: Some(tool), .. }) = action {
                    equipment.require_tool(tool)?;
                }
            }
        }
        Ok(equipment)
    }

    fn equip(&mut self, name: &str, agent: AgentConfig) -> Result<()> {
        let phases = self
            .guides
            .skills
            .values()
            .filter(|it| it.description.is_phase)
            .map(|it| it.name.as_str());
        if !phases.clone().any(|phase| phase == agent.phase) {
            return Err(usage!(
                "the agent `{name}` needs the phase `{}`, which is not installed.{}",
                agent.phase,
                suggest(&agent.phase, phases)
            ));
        }
        let mut exact =
            agent.tools.iter().map(|it| it.trim_start_matches('!')).filter(|it| !it.contains('*'));
        exact.try_for_each(|tool| self.require_tool(tool))?;
        if !self.models.contains_key(&agent.model) {
            self.models.insert(agent.model.clone(), Model::connect(Endpoint::new(&agent.model)?)?);
        }
        Ok(())
    }

    fn require_tool(&self, name: &str) -> Result<()> {
        match self.tools.contains_key(name) {
            true => Ok(()),
            false => Err(usage!(
                "there is no tool `{name}`.{}",
                suggest(name, self.tools.keys().map(String::as_str))
            )),
        }
    }

    pub fn agent(&self, file: &Workflow, name: &str) -> AgentConfig {
        let unchanged = AgentSettings::default();
        let (own, user) =
            (&file.agents[name], self.spec.settings.agents.get(name).unwrap_or(&unchanged));
        let instructions: Vec<_> =
            [own, user].iter().filter_map(|it| it.instructions.as_deref()).collect();
        AgentConfig {
            phase: user.phase.clone().or(own.phase.clone()).unwrap_or("agent".into()),
            model: user.choice().or(&own.choice().or(&self.spec.settings.choice())),
            instructions: instructions.join("\n\n"),
            tools: user.tools.clone().or(own.tools.clone()).unwrap_or_default(),
            max_turns: user.max_turns.or(own.max_turns).unwrap_or(40),
            max_repairs: user.max_repairs.or(own.max_repairs).unwrap_or(3),
        }
    }

    pub fn tools_of(&self, agent: &AgentConfig) -> Toolbox {
        let patterns: Vec<_> = agent
            .tools
            .iter()
            .map(|it| (!it.starts_with('!'), WildMatch::new(it.trim_start_matches('!'))))
            .collect();
        let allowed = |name: &str| {
            patterns.iter().rfind(|(_, it)| it.matches(name)).is_some_and(|(gives, _)| *gives)
        };
        self.tools
            .iter()
            .filter(|(name, _)| allowed(name))
            .map(|(name, tool)| (name.clone(), tool.clone()))
            .collect()
    }
}
