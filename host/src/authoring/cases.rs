//! `tests.toml`: calls to a skill's tools, each on a fresh folder and with a canned network.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::document::Document;
use crate::effects::{Door, EarlierResults, Stop, Stream, toolbox};
use crate::error::usage;
use crate::expression::Expression;
use crate::gates::{Gates, ToolTable};
use crate::sandbox::{Canned, CannedResponse};
use crate::settings::Settings;
use crate::skills::{Grant, Registry, Secret, SecretSource, Skill};
use crate::workspace::{Stage, real_folder};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// The function, without the skill's name.
    tool: String,
    #[serde(default)]
    arguments: serde_json::Map<String, Value>,
    /// The workspace. It is only read, as changes stay in their layer.
    fixture: Option<PathBuf>,
    #[serde(default)]
    secrets: BTreeMap<String, String>,
    #[serde(default)]
    config: BTreeMap<String, String>,
    #[serde(default)]
    http: Vec<CannedResponse>,
    assert: Vec<Expression>,
}

/// How one case went.
#[derive(Serialize)]
pub struct CaseResult {
    /// As the file names it.
    pub name: String,
    /// The assertions that did not hold. With none, it passed.
    pub failures: Vec<String>,
    /// The variables that they saw.
    pub observed: Value,
}

/// Runs the cases in `file` against `skill`, which is installed in a registry made for the purpose.
pub async fn run_cases(
    file: &Path,
    registry: &Arc<Registry>,
    skill: &Arc<Skill>,
) -> Result<Vec<CaseResult>> {
    let suite: Cases = Document::read(file)?.parse()?;
    let empty = tempfile::tempdir()?;
    let mut results = Vec::new();
    for case in suite.case {
        if case.assert.is_empty() {
            return Err(usage!("{}: the case `{}` asserts nothing", file.display(), case.name));
        }
        let workspace = case
            .fixture
            .as_ref()
            .map_or(empty.path().into(), |it| file.with_file_name("").join(it));
        let observed = observe(&case, &real_folder(&workspace)?, registry, skill).await?;
        let failure = |assertion: &Expression| match assertion
            .holds(|name| Ok(observed.get(name).cloned()))
        {
            Ok(true) => None,
            Ok(false) => Some(assertion.clone().into()),
            Err(error) => Some(error.to_string()),
        };
        results.push(CaseResult {
            failures: case.assert.iter().filter_map(failure).collect(),
            name: case.name,
            observed,
        });
    }
    Ok(results)
}

async fn observe(
    case: &Case,
    workspace: &Path,
    registry: &Arc<Registry>,
    skill: &Arc<Skill>,
) -> Result<Value> {
    let requested = skill.requests().map_or_default(|it| it.hosts.clone());
    let urls = case.http.iter().filter_map(|it| it.url.origin().ascii_serialization().parse().ok());
    let hosts: Vec<_> =
        requested.iter().filter(|it| !it.is_anywhere()).cloned().chain(urls).collect();
    for name in registry.secrets().all()?.keys() {
        registry.secrets().remove(name)?;
    }
    for (name, value) in &case.secrets {
        registry.secrets().set(
            name,
            Secret {
                source: SecretSource::Value(value.clone()),
                hosts: hosts.clone(),
                in_query: true,
            },
        )?;
    }
    _ = std::fs::remove_dir_all(registry.store.home().join("state"));

    let mut settings = Settings::default();
    settings.skills.insert(
        skill.name.clone(),
        Grant { hosts: requested, config: case.config.clone(), ..Grant::default() },
    );
    let (mut around, network) =
        (settings.surroundings(workspace), Arc::new(Canned::new(case.http.clone())));
    around.canned = Some(network.clone());
    let tools = toolbox(registry, [skill], &around.into());
    // Its requests are canned, so there is nothing to ask about.
    let gates = Gates { tools: ToolTable::allowing_all(), ..Settings::default().gates(workspace)? };
    let door = Door {
        tools: &tools,
        gates: &gates,
        stream: &Stream::outside_run(),
        agent: "",
        books: None,
        results: &EarlierResults::new(false, None),
    };
    let done = match door
        .call(
            0,
            format!("{}_{}", skill.name, case.tool),
            case.arguments.clone().into(),
            &Stage::default(),
        )
        .await
    {
        Ok(called) => called.done.clone(),
        Err(Stop::Fatal(error)) => return Err(error),
        Err(_) => unreachable!("every call is allowed, and none has a past"),
    };

    let (output, error) = if done.outcome.ok {
        (done.outcome.value, Value::Null)
    } else {
        (Value::Null, done.outcome.value)
    };
    let text = |path: &Path| {
        done.changes
            .content(&workspace.join(path), &registry.store.blobs)
            .map(String::from_utf8_lossy_owned)
    };
    let files: Value = done
        .changes
        .relative_to(workspace)
        .map(|(path, _)| (path.to_string_lossy(), text(path)))
        .collect();
    Ok(
        json!({ "ok": done.outcome.ok, "output": output, "error": error, "notes": done.outcome.notes, "files": files, "requests": network.requests() }),
    )
}
