//! Tool calls from outside any run.

mod calling;
mod record;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;

use crate::effects::{
    Answer, Called, Catalog, EarlierResults, Event, Outcome, Pins, Status, belongs_to,
};
use crate::error::{suggest, usage};
use crate::gates::{Gates, Tier, ToolKind, Verdict};
use crate::sandbox::HostRule;
use crate::settings::Settings;
use crate::skills::Surroundings;
use crate::workflow::{Report, Runs};
use calling::Made;

/// A session can last for ever, so there is a bound on the results that it keeps for rules.
const MAX_RESULT_BYTES: usize = 64 << 20;

/// Calls tools on one workspace. It sees skills come and go, from this process or any other.
pub struct Session {
    runs: Runs,
    settings: Settings,
    around: Arc<Surroundings>,
    offer: Offer,
    gates: Gates,
    results: EarlierResults,
    /// The calls that wait for a person, as their runs and tools. Their results are yet to come.
    waiting: Mutex<Vec<(String, String)>>,
    /// Calls that are judged by earlier results take turns, so that each sees the one before it.
    turn: tokio::sync::Mutex<()>,
    last_recovery: Mutex<Option<Instant>>,
    /// With the store's revision when it was last found to be current.
    catalog: Mutex<Option<(u64, Arc<Catalog>)>>,
}

/// Which tools a session has.
#[derive(Clone, PartialEq)]
pub enum Offer {
    /// Those of all skills and MCP servers.
    Everything,
    /// Those of all skills.
    Sandboxed,
    /// Those of the skills that the user has installed.
    Installed,
    /// Only this one. Nothing else is loaded.
    One(String),
}

/// A tool, as a client is told of it.
pub struct ToolInfo {
    /// What to call it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// The JSON Schema of its results, unless they are plain text.
    pub results: Option<Value>,
    /// What its grants let it do to files.
    pub tier: Tier,
    /// The hosts that its grants let it reach.
    pub hosts: Vec<HostRule>,
}

/// What came of [`Session::call`].
pub struct CallReport {
    called: Option<Arc<Called>>,
    /// The tool has a schema for its results, so they are not plain text.
    pub is_structured: bool,
    /// A call that changes files or waits for a person becomes a run, for `diff`, `undo` and
    /// `approve`. Its changes are in the real folder only if that run is done.
    pub run: Option<Report>,
}

impl CallReport {
    /// What the gates have to say to the user, and not to a model.
    pub fn warnings(&self) -> &[String] {
        self.called.as_ref().and_then(|it| it.decision.as_ref()).map_or(&[], |it| &it.warnings)
    }

    /// `None` while the call waits for approval.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.called.as_ref().map(|called| &called.done.outcome)
    }
}

impl Session {
    pub(crate) fn new(
        runs: Runs,
        workspace: PathBuf,
        mut settings: Settings,
        offer: Offer,
    ) -> Result<Self> {
        settings.mcp.retain(|name, _| match &offer {
            Offer::Everything => true,
            Offer::One(tool) => belongs_to(tool, name),
            Offer::Sandboxed | Offer::Installed => false,
        });
        if matches!(offer, Offer::Sandboxed | Offer::Installed) {
            settings.commands.clear();
        }
        // A session for one tool is a single call, whose caller's earlier ones cannot be known.
        let start = (!matches!(offer, Offer::One(_))).then(Vec::new);
        Ok(Self {
            results: EarlierResults::new(settings.rules.read_results(), start)
                .limited_to(MAX_RESULT_BYTES),
            waiting: Mutex::default(),
            turn: Default::default(),
            last_recovery: Mutex::default(),
            gates: settings.gates(&workspace)?,
            around: settings.surroundings(&workspace).into(),
            runs,
            settings,
            offer,
            catalog: Mutex::default(),
        })
    }

    /// Differs whenever [`Self::tools`] may.
    pub fn revision(&self) -> Result<u64> {
        self.runs.store.revision()
    }

    /// The tools that can be called now. Nothing is compiled to list them.
    pub async fn tools(&self) -> Result<Vec<ToolInfo>> {
        let catalog = self.catalog().await?;
        let offered = catalog.tools.iter().filter(|(name, _)| self.offers(&catalog, name));
        let allowed = offered.filter(|(name, tool)| {
            self.gates.presume(name, tool.kind(), tool.tier()).verdict != Verdict::Deny
        });
        let info = allowed.map(|(name, tool)| ToolInfo {
            name: name.clone(),
            description: tool.description().into(),
            parameters: tool.parameters().json.clone(),
            results: tool.result_schema(),
            tier: self.gates.tools.terms(name).highest_tier(tool.tier()),
            hosts: tool.hosts(),
        });
        Ok(info.collect())
    }

    /// What a model should know of the `SKILL.md` skills, if there are any.
    pub async fn briefing(&self) -> Result<Option<String>> {
        let guides = &self.catalog().await?.guides;
        (!guides.is_empty()).then(|| guides.briefing("", "")).transpose()
    }

    /// Calls `tool` in a fresh instance, and applies its changes if it succeeds.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<CallReport> {
        let catalog = self.catalog().await?;
        let Some(found) = catalog.tools.get(tool).filter(|_| self.offers(&catalog, tool)) else {
            return Err(Box::pin(self.unknown(tool)).await?);
        };
        let is_structured = found.result_schema().is_some();
        let is_judged_by_results = self.gates.reads_results_for(tool);
        let _turn = if is_judged_by_results { Some(self.turn.lock().await) } else { None };
        if is_judged_by_results && let Some(run) = self.collect_results()? {
            return Err(usage!(
                "a rule judges this call by the results before it, and one of those is still to come. First approve or reject {run}"
            ));
        }
        let call = match self.make(&catalog, tool, arguments).await? {
            Made::Settled(called) => {
                self.results.note(&called);
                self.runs.store.record_call(called.clone())?;
                return Ok(CallReport { called: Some(called), is_structured, run: None });
            }
            Made::NeedsRun(call) => call,
        };
        let (place, made) = ((&*self.around.workspace, &self.settings), call.made.clone());
        let run =
            Box::pin(self.runs.adopt(place, catalog.pins.clone().for_tool(tool), call)).await?;
        let called = if made.is_some() { made } else { self.called_in(&run.run.id)? };
        match &called {
            Some(called) => self.results.note(called),
            None if self.settings.rules.read_results() => {
                self.waiting.lock().push((run.run.id.clone(), tool.into()))
            }
            None => {}
        }
        Ok(CallReport { called, is_structured, run: Some(run) })
    }

    /// Answers what a call waits for, and carries it on.
    pub async fn answer(&self, report: CallReport, answer: Answer) -> Result<CallReport> {
        let waiting = report.run.as_ref().and_then(|it| Some((&it.run.id, it.waiting.first()?)));
        let (id, pending) = waiting.ok_or_else(|| usage!("that call waits for nothing"))?;
        let run = Box::pin(self.runs.answer(id, pending, answer)).await?;
        self.settled(report, run)
    }

    /// Brings the report of a call that waited up to date with `run`.
    pub fn settled(&self, report: CallReport, run: Report) -> Result<CallReport> {
        self.collect_results()?;
        Ok(CallReport { called: self.called_in(&run.run.id)?, run: Some(run), ..report })
    }

    /// Notes the calls that have been approved since, wherever that was. Returns the run of one that
    /// still waits, and that was itself judged by results.
    fn collect_results(&self) -> Result<Option<String>> {
        let (mut waiting, mut left) = (self.waiting.lock(), Vec::new());
        for (run, tool) in waiting.iter() {
            let is_open =
                matches!(self.runs.summary(run)?.status, Status::Waiting | Status::Running);
            match self.called_in(run)? {
                Some(called) => self.results.note(&called),
                None if is_open => left.push((run.clone(), tool.clone())),
                None => {}
            }
        }
        *waiting = left;
        Ok(waiting.iter().find(|it| self.gates.reads_results_for(&it.1)).map(|it| it.0.clone()))
    }

    fn called_in(&self, run: &str) -> Result<Option<Arc<Called>>> {
        let called = |event| if let Event::Called(called) = event { Some(called) } else { None };
        Ok(self.runs.events(run)?.into_iter().find_map(|record| called(record.event)))
    }

    /// A call holds the catalog that it began with, so it finishes on its version of a skill.
    async fn catalog(&self) -> Result<Arc<Catalog>> {
        let revision = self.revision()?;
        match self.catalog.lock().clone() {
            Some((known, catalog)) if known == revision => return Ok(catalog),
            _ => {}
        }
        let Runs { registry, observer, .. } = &self.runs;
        let mut pins =
            Box::pin(Pins::current(registry, &self.settings.mcp, &self.around, observer)).await?;
        if let Offer::One(tool) = &self.offer {
            pins = pins.for_tool(tool);
        }
        // The old one is kept until the new one is made, so unchanged skills stay loaded.
        let mut current = self.catalog.lock();
        let catalog = match current.as_ref().filter(|(_, old)| old.pins == pins) {
            Some((_, old)) => old.clone(),
            None => {
                let mut catalog = Catalog::new(
                    pins,
                    registry,
                    (&self.settings.mcp, &self.settings.commands),
                    &self.around,
                )?;
                catalog.tools.extend(crate::effects::Toolbox::clone(&self.runs.native));
                catalog.into()
            }
        };
        Ok(current.insert((revision, catalog)).1.clone())
    }

    /// Built-in skills are loaded even when they are not offered, since scripts need the shell.
    fn offers(&self, catalog: &Catalog, tool: &str) -> bool {
        let owner = tool.rsplit_once('_').and_then(|(skill, _)| catalog.guides.skills.get(skill));
        self.offer != Offer::Installed
            || owner.is_none_or(|skill| !skill.built_in)
            || catalog.tools[tool].kind() != ToolKind::Skill
    }

    async fn unknown(&self, tool: &str) -> Result<anyhow::Error> {
        let offer = if matches!(self.offer, Offer::One(_)) {
            Offer::Everything
        } else {
            self.offer.clone()
        };
        let all = Self::new(
            self.runs.clone(),
            self.around.workspace.clone(),
            self.settings.clone(),
            offer,
        )?
        .tools()
        .await?;
        let nearest = suggest(tool, all.iter().map(|it| it.name.as_str()));
        Ok(usage!("there is no tool `{tool}`.{nearest} `tackroom skill list` shows them all"))
    }
}
