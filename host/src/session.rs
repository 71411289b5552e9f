//! Tool calls from outside any run.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::effects::{Called, Door, Event, Outcome, Stop, Stream, Toolbox, toolbox};
use crate::error::{suggest, usage};
use crate::gates::Verdict;
use crate::settings::Settings;
use crate::skills::{Skill, Surroundings};
use crate::store::CallRecord;
use crate::text::json_size;
use crate::workflow::{Report, Runs};
use crate::workspace::Stage;

/// Calls tools on one workspace. It sees skills come and go, from this process or any other.
pub struct Session {
    runs: Runs,
    settings: Settings,
    around: Arc<Surroundings>,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    revision: u64,
    skills: HashMap<String, Arc<(Arc<Skill>, Toolbox)>>,
}

/// What came of [`Session::call`].
pub struct CallReport {
    called: Option<Arc<Called>>,
    /// A call that changes files or waits for a person becomes a run, for `diff`, `undo` and
    /// `approve`. Its changes are in the real folder only if that run is done.
    pub run: Option<Report>,
}

impl CallReport {
    /// `None` while the call waits for approval.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.called.as_ref().map(|called| &called.outcome)
    }
}

impl Session {
    pub(crate) fn new(runs: Runs, workspace: PathBuf, settings: Settings) -> Self {
        Self {
            around: settings.surroundings(&workspace).into(),
            runs,
            settings,
            loaded: Mutex::default(),
        }
    }

    /// Calls `tool` in a fresh instance, and applies its changes if it succeeds.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<CallReport> {
        let found = self.find(tool)?;
        let (skill, tools) = &*found;
        // The door takes the arguments, and a call that must wait needs them again.
        let kept =
            (self.settings.tools.judge(tool).verdict == Verdict::Ask).then(|| arguments.clone());
        let door = Door { tools, gates: &self.settings.tools, stream: &Stream::outside_run() };
        let (arguments, called) =
            match door.call(0, tool.into(), arguments, &Stage::default()).await {
                Ok(called) if called.changes.is_empty() => {
                    self.runs.store.record_call(called.clone())?;
                    return Ok(CallReport { called: Some(called), run: None });
                }
                Ok(called) => (Some(called.arguments.clone()), Some(called)),
                Err(Stop::Waiting(_)) => (kept, None),
                Err(Stop::Diverged) => {
                    return Err(anyhow!("a call with no journal cannot stray from it"));
                }
                Err(Stop::Fatal(error)) => return Err(error),
            };
        let (place, call) = (
            (&*self.around.workspace, &self.settings),
            json!({ "tool": tool, "arguments": arguments }),
        );
        let run = Box::pin(self.runs.adopt(place, skill, call, called.clone())).await?;
        Ok(CallReport { called, run: Some(run) })
    }

    /// Brings the report of a call that waited up to date with `run`.
    pub fn settled(&self, run: Report) -> Result<CallReport> {
        let called = |event| if let Event::Called(called) = event { Some(called) } else { None };
        let called =
            self.runs.events(&run.run.id)?.into_iter().find_map(|record| called(record.event));
        Ok(CallReport { called, run: Some(run) })
    }

    fn find(&self, tool: &str) -> Result<Arc<(Arc<Skill>, Toolbox)>> {
        let (registry, revision) = (&self.runs.registry, self.runs.store.revision()?);
        let mut loaded = self.loaded.lock();
        if std::mem::replace(&mut loaded.revision, revision) != revision {
            let pins = registry.pins()?;
            loaded.skills.retain(|name, kept| pins.get(name) == Some(&kept.0.pin()));
        }
        // Function names hold no underscore.
        let name = tool.rsplit_once('_').map_or(tool, |(skill, _)| skill);
        if !loaded.skills.contains_key(name)
            && let Some(skill) = registry.find(name)?
        {
            let tools = toolbox(registry, [&skill], &self.around);
            loaded.skills.insert(name.into(), Arc::new((skill, tools)));
        }
        if let Some(found) = loaded.skills.get(name).filter(|found| found.1.contains_key(tool)) {
            return Ok(found.clone());
        }
        let all = toolbox(registry, &registry.list()?, &self.around);
        Err(usage!(
            "there is no tool `{tool}`.{} `tackroom skill list` shows them all",
            suggest(tool, all.keys().map(String::as_str))
        ))
    }
}

impl CallRecord for Called {
    fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }

    fn size(&self) -> usize {
        1024 + json_size(&self.arguments) + json_size(&self.outcome.value)
    }
}
