//! The four tools through which a model uses `SKILL.md` skills.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::component::ComponentTool;
use super::guides::{Guides, describe};
use super::tool::{Invocation, Performed};
use super::{Outcome, Tool, Toolbox};
use crate::gates::{Tier, ToolKind};
use crate::skills::{Surroundings, interpreter, is_plain};
use crate::text::shell_word;
use crate::validation::Schema;

pub const ACTIVATE: &str = "skill_activate";
const SEARCH: &str = "skill_search";
const READ: &str = "skill_read";
const RUN: &str = "skill_run";
pub const NAMES: [&str; 4] = [SEARCH, ACTIVATE, READ, RUN];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Search,
    Activate,
    Read,
    Run,
}

struct GuideTool {
    kind: Kind,
    description: &'static str,
    schema: Schema,
    guides: Arc<Guides>,
    around: Arc<Surroundings>,
}

/// None at all if no skill has a guide.
pub fn toolbox(guides: &Arc<Guides>, around: &Arc<Surroundings>) -> Toolbox {
    let text = |about: &str| json!({ "type": "string", "description": about });
    let name = || ("name", text("The skill."));
    let offset = (
        "offset",
        json!({ "type": ["integer", "null"], "minimum": 0, "description": "Where to read on from." }),
    );
    let args = (
        "args",
        json!({ "type": ["array", "null"], "items": { "type": "string" }, "description": "Its command-line arguments." }),
    );
    let tools = [
        (
            SEARCH,
            Kind::Search,
            "Finds skills, which hold know-how for kinds of work.",
            vec![("query", text("A few words about the work."))],
        ),
        (
            ACTIVATE,
            Kind::Activate,
            "Returns a skill's instructions, and lists its files.",
            vec![name()],
        ),
        (
            READ,
            Kind::Read,
            "Reads one of a skill's own files, such as a reference.",
            vec![name(), ("path", text("The file, within the skill.")), offset],
        ),
        (
            RUN,
            Kind::Run,
            "Runs one of a skill's Python or bash scripts in /workspace, with only what that skill has been granted. \
             Use it wherever a skill says to run a script. The skill's files are at /skills/NAME.",
            vec![name(), ("script", text("The script, within the skill.")), args],
        ),
    ];
    let entry = |(name, kind, description, parameters): (&str, _, _, Vec<(&str, Value)>)| {
        let schema = super::parameters(parameters.into_iter().collect());
        (
            name.into(),
            Arc::new(GuideTool {
                kind,
                description,
                schema,
                guides: guides.clone(),
                around: around.clone(),
            }) as Arc<dyn Tool>,
        )
    };
    tools.into_iter().filter(|_| !guides.is_empty()).map(entry).collect()
}

impl GuideTool {
    /// The interpreter, acting under the skill's grants, and the arguments to call it with.
    fn script(&self, arguments: &Value) -> Result<(ComponentTool, Value), String> {
        let skill = self.guides.get(arguments["name"].as_str().unwrap_or_default())?;
        let folder = format!("/skills/{}/", skill.name);
        let script = arguments["script"]
            .as_str()
            .unwrap_or_default()
            .trim_start_matches(&folder)
            .trim_start_matches("./");
        let language = interpreter(script)
            .filter(|_| is_plain(script))
            .ok_or("Only a skill's own .py and .sh files can run.")?;
        let runner = self.guides.skills.get(language).and_then(|it| {
            Some((it, it.description.functions.iter().position(|it| it.name == "run")?))
        });
        let (runner, function) = runner.ok_or_else(|| {
            format!("That needs a skill which the user can install: tackroom skill add {language}")
        })?;

        let (path, args) =
            (folder + script, arguments["args"].as_array().cloned().unwrap_or_default());
        let words = args.iter().filter_map(Value::as_str);
        let arguments = match language {
            "shell" => {
                let words: Vec<_> =
                    ["bash", &path].into_iter().chain(words).map(shell_word).collect();
                json!({ "command": words.join(" ") })
            }
            _ => json!({ "script": path, "args": args }),
        };
        Ok((
            ComponentTool::new(&self.guides.registry, runner, function, &self.around)
                .acting_for(skill, RUN),
            arguments,
        ))
    }
}

#[async_trait]
impl Tool for GuideTool {
    fn kind(&self) -> ToolKind {
        ToolKind::Guide
    }

    fn description(&self) -> &str {
        self.description
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    fn tier(&self) -> Tier {
        if self.kind == Kind::Run { Tier::Write } else { Tier::Read }
    }

    fn only_reads(&self) -> bool {
        self.kind != Kind::Run
    }

    fn may_send(&self, call: &Invocation) -> Result<bool> {
        self.script(call.arguments).map_or(Ok(false), |(runner, _)| runner.may_send(call))
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        let text = |name| call.text(name);
        let result = match self.kind {
            Kind::Search => Some(describe(self.guides.search(text("query")).into_iter()))
                .filter(|it| !it.is_empty())
                .map_or(Ok("No skill matches.".into()), Ok),
            Kind::Activate => self.guides.activate(text("name"), false)?,
            Kind::Read => self.guides.read(
                text("name"),
                text("path"),
                call.arguments["offset"].as_u64().unwrap_or(0) as usize,
            )?,
            Kind::Run => match self.script(call.arguments) {
                Ok((runner, arguments)) => return runner.run(&arguments, call).await,
                Err(why) => Err(why),
            },
        };
        Ok(result.map_or_else(Outcome::failure, Outcome::success).into())
    }
}
