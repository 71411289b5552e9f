//! What a run pinned, resolved into tools, phases and models.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::action::{Action, ToolStep};
use super::definition::Workflow;
use super::run::Spec;
use super::{Runs, blackboard};
use crate::amounts::{Amounts, Measure};
use crate::effects::{
    ASK_USER, AskUser, Catalog, Guides, Notice, Pins, Tool, Toolbox, memory_tools, rehearse,
};
use crate::error::{suggest, usage};
use crate::gates::{Gates, selects};
use crate::model::{Endpoint, Model, ModelChoice, Upstream};
use crate::settings::{AgentSettings, Settings};
use crate::skills::{Registry, Surroundings};
use crate::workspace::FolderLock;

const DEFAULT_CONTEXT_TOKENS: u64 = 120_000;

type Secrets = BTreeMap<String, String>;

/// An agent's definition, with the user's settings and the defaults laid over it.
pub struct AgentConfig {
    pub phase: String,
    pub model: ModelChoice,
    pub instructions: String,
    pub tools: Vec<String>,
    pub secrets: Secrets,
    pub budget: Amounts,
    pub max_turns: u32,
    pub max_repairs: u32,
    pub context_tokens: u64,
    pub temperature: Option<f64>,
}

/// What a run needs in order to work. Building it finds every mistake that needs no model.
pub struct Equipment {
    pub spec: Spec,
    pub workflow: Arc<Workflow>,
    pub registry: Arc<Registry>,
    pub guides: Arc<Guides>,
    pub tools: Toolbox,
    pub models: HashMap<ModelChoice, Model>,
    pub gates: Gates,
    pub agent_caps: BTreeMap<String, Amounts>,
    /// For a single call: the lock that it is made under, and that its apply takes over.
    pub folder_lock: Mutex<Option<FolderLock>>,
    /// The same tools again, for agents that have secrets of their own.
    tools_with: HashMap<Secrets, Toolbox>,
    upstreams: HashMap<String, Arc<Upstream>>,
}

impl Equipment {
    pub fn new(spec: Spec, workflow: Workflow, runs: &Runs) -> Result<Self> {
        let registry = &runs.registry;
        let around = spec.surroundings();
        let Catalog { guides, mut tools, .. } =
            catalog(&spec.pins, &spec.settings, around, registry)?;
        tools.extend(Toolbox::clone(&runs.native));
        tools.extend(memory_tools(
            &runs.recall(&spec.settings)?.into(),
            &spec.viewer(),
            spec.memory,
        ));
        if let Some(recordings) = &spec.recordings {
            tools = rehearse(tools, recordings);
        }
        for skill in
            guides.skills.values().filter(|skill| spec.settings.skills.contains_key(&skill.name))
        {
            registry.grant_in(skill, &spec.settings.skills)?;
        }

        let workflow = Arc::new(workflow);
        let mut equipment = Self {
            gates: spec.settings.gates(&spec.workspace)?,
            agent_caps: BTreeMap::new(),
            folder_lock: Mutex::default(),
            tools_with: HashMap::new(),
            upstreams: HashMap::new(),
            spec,
            workflow: workflow.clone(),
            registry: registry.clone(),
            guides,
            tools,
            models: HashMap::new(),
        };
        for file in workflow.files() {
            for name in file.agents.keys() {
                equipment.equip(file, name, runs)?;
            }
            for work in file.works() {
                if let Action::Tool(ToolStep { tool: Some(tool), .. }) = &work.action {
                    equipment.require_tool(file, tool)?;
                }
            }
        }
        Ok(equipment)
    }

    fn equip(&mut self, file: &Workflow, name: &str, runs: &Runs) -> Result<()> {
        let (agent, phases) = (self.agent(file, name), self.guides.phases());
        if !phases.clone().any(|phase| phase == agent.phase) {
            return Err(usage!(
                "the agent `{name}` needs the phase `{}`, which is not installed.{}",
                agent.phase,
                suggest(&agent.phase, phases)
            ));
        }
        let mut exact =
            agent.tools.iter().map(|it| it.trim_start_matches('!')).filter(|it| !it.contains('*'));
        exact.try_for_each(|tool| self.require_tool(file, tool))?;
        if !agent.secrets.is_empty() && !self.spec.offline {
            let stored = self.registry.secrets().all()?;
            if let Some(missing) = agent.secrets.values().find(|it| !stored.contains_key(*it)) {
                return Err(usage!(
                    "the agent `{name}` needs the secret {missing}, which is not set"
                ));
            }
            let Spec { pins, settings, .. } = &self.spec;
            let around =
                Surroundings { own_secrets: agent.secrets.clone(), ..self.spec.surroundings() };
            let mut own = catalog(pins, settings, around, &self.registry)?.tools;
            // Where a server's tool has the name of one of the host's, the host's stays.
            own.retain(|name, tool| self.tools[name].kind() == tool.kind());
            let mut tools = self.tools.clone();
            tools.extend(own);
            if let Some(recordings) = &self.spec.recordings {
                tools = rehearse(tools, recordings);
            }
            self.tools_with.insert(agent.secrets, tools);
        }
        let settings = &self.spec.settings;
        if !self.models.contains_key(&agent.model) {
            let endpoint = Endpoint::new(&agent.model)?;
            let upstream = self
                .upstreams
                .entry(endpoint.server())
                .or_insert_with(|| Upstream::new(settings.upstream).into());
            self.models.insert(
                agent.model.clone(),
                Model::connect(endpoint, &runs.clients, upstream.clone(), &settings.prices)?,
            );
        }
        let (model, budget) = (&self.models[&agent.model], &settings.budget);
        let caps = [&budget.call, &budget.agent, &budget.run, &budget.day, &agent.budget];
        if model.info.price.is_none()
            && !self.spec.offline
            && caps.iter().any(|caps| caps.get(Measure::Usd).is_some())
        {
            (runs.observer)(Notice::Warning(&format!(
                "money is capped, and `{0}` counts as free, since its server is local. If it is not free, give `input` and `output` under [prices.\"{0}\"]",
                model.name()
            )));
        }
        if let Some(size) = model.info.context_tokens.filter(|size| *size < DEFAULT_CONTEXT_TOKENS)
        {
            self.spec.small_contexts.entry(name.into()).or_insert(size);
        }
        self.agent_caps.insert(name.into(), agent.budget);
        Ok(())
    }

    fn require_tool(&self, file: &Workflow, name: &str) -> Result<()> {
        let exists = self.tools.contains_key(name) || blackboard::toolbox(file).contains_key(name);
        exists.ok_or_else(|| {
            usage!(
                "there is no tool `{name}`.{}",
                suggest(name, self.tools.keys().map(String::as_str))
            )
        })
    }

    pub fn agent(&self, file: &Workflow, name: &str) -> AgentConfig {
        let unchanged = AgentSettings::default();
        let (own, user) = (
            &file.agents[name].settings,
            self.spec.settings.agents.get(name).unwrap_or(&unchanged),
        );
        let instructions: Vec<_> =
            [own, user].iter().filter_map(|it| it.instructions.as_deref()).collect();
        let model = match self.spec.offline {
            true => ModelChoice::nowhere(),
            false => user.choice().or(&own.choice().or(&self.spec.settings.choice())),
        };
        let usual_context =
            self.spec.small_contexts.get(name).map_or(DEFAULT_CONTEXT_TOKENS, |it| *it);
        AgentConfig {
            phase: user.phase.clone().or(own.phase.clone()).unwrap_or("agent".into()),
            model,
            instructions: instructions.join("\n\n"),
            tools: user.tools.clone().or(own.tools.clone()).unwrap_or_default(),
            secrets: own.secrets.clone().into_iter().chain(user.secrets.clone()).collect(),
            budget: own.budget.with(&user.budget),
            max_turns: user.max_turns.or(own.max_turns).unwrap_or(40),
            max_repairs: user.max_repairs.or(own.max_repairs).unwrap_or(3),
            context_tokens: user
                .context_tokens
                .or(own.context_tokens)
                .or(self.spec.settings.context_tokens)
                .map_or(usual_context, |it| it.get()),
            temperature: user.temperature.or(own.temperature).map(f64::from),
        }
    }

    pub fn tools_of(&self, file: &Workflow, agent: &AgentConfig) -> Toolbox {
        let allowed = |name: &str, tool: &dyn Tool| {
            selects(&agent.tools, name) && self.gates.principal.may_use(name, tool.kind())
        };
        let shared = blackboard::toolbox(file);
        let tools =
            self.tools_with.get(&agent.secrets).unwrap_or(&self.tools).iter().chain(&shared);
        tools
            .filter(|(name, tool)| allowed(name, tool.as_ref()))
            .map(|(name, tool)| (name.clone(), tool.clone()))
            .collect()
    }
}

pub fn catalog(
    pins: &Pins,
    settings: &Settings,
    around: Surroundings,
    registry: &Arc<Registry>,
) -> Result<Catalog> {
    let mut catalog =
        Catalog::new(pins.clone(), registry, (&settings.mcp, &settings.commands), &around.into())?;
    catalog.tools.insert(ASK_USER.into(), Arc::new(AskUser::default()));
    Ok(catalog)
}
