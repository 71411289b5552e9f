//! A suite's file. docs/evaluation.md describes each key.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::observe::VARIABLES;
use crate::document::Document;
use crate::effects::Recording;
use crate::error::{suggest, usage};
use crate::expression::Expression;
use crate::model::ModelChoice;

/// A suite for `tackroom eval`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    /// The model that reads results against rubrics.
    pub judge: Option<ModelChoice>,
    /// What every case has, unless it says otherwise. Lists add up.
    #[serde(default)]
    pub defaults: TestCase,
    pub case: Vec<TestCase>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestCase {
    pub name: String,
    pub goal: Option<String>,
    pub input: Option<Value>,
    /// In place of that: the input as JSON text, since TOML has no null.
    pub input_json: Option<String>,
    /// It is read, and never changed.
    pub workspace: Option<PathBuf>,
    /// A built-in workflow, or a file.
    pub workflow: Option<String>,
    /// A settings file. It must be trusted, or be the one that --config names.
    pub config: Option<PathBuf>,
    pub principal: Option<String>,
    /// For the run's questions, in order.
    pub answers: Vec<String>,
    /// Whether the person who is asked says yes to calls. Default: true.
    pub approve: Option<bool>,
    /// The first that fits a call answers it.
    pub tool: Vec<Recording>,
    /// Anything that assertions need, as `data`.
    pub data: Value,
    pub assert: Vec<Expression>,
    /// What the judge is to look for.
    pub rubric: Option<String>,
}

impl Suite {
    /// With the defaults laid under each case, and its paths made whole.
    pub fn read(file: &Path) -> Result<Self> {
        let document = Document::read(file)?;
        let mut suite: Self = document.parse()?;
        let (folder, mut names) = (file.canonicalize()?.with_file_name(""), HashSet::new());
        for (index, case) in suite.case.iter_mut().enumerate() {
            let wrong = |why: String| {
                usage!("{}", document.locate(&["case".into(), index.to_string()], &why))
            };
            case.complete(suite.defaults.clone(), &folder).map_err(wrong)?;
            if !names.insert(case.name.clone()) {
                return Err(wrong(format!("two cases are called `{}`", case.name)));
            }
        }
        if suite.case.is_empty() {
            Err(usage!("{}: it has no cases", document.name))
        } else {
            Ok(suite)
        }
    }
}

impl TestCase {
    fn complete(&mut self, usual: Self, folder: &Path) -> Result<(), String> {
        let parsed =
            self.input_json.as_ref().or(usual.input_json.as_ref()).map(|it| it.parse::<Value>());
        self.input = self
            .input
            .take()
            .or(parsed.transpose().map_err(|why| format!("`input_json`: {why}"))?)
            .or(usual.input);
        self.goal = self.goal.take().or(usual.goal);
        self.workspace =
            Some(folder.join(self.workspace.take().or(usual.workspace).unwrap_or_default()));
        self.config = self.config.take().or(usual.config).map(|it| folder.join(it));
        let is_file = |name: &String| name.contains(['.', '/']);
        self.workflow = self
            .workflow
            .take()
            .or(usual.workflow)
            .map(|it| if is_file(&it) { folder.join(it).display().to_string() } else { it });
        self.principal = self.principal.take().or(usual.principal);
        self.approve = self.approve.or(usual.approve);
        self.rubric = self.rubric.take().or(usual.rubric);
        if self.data.is_null() {
            self.data = usual.data;
        }
        self.answers.extend(usual.answers);
        self.tool.extend(usual.tool);
        self.assert.extend(usual.assert);

        self.tool
            .iter()
            .try_for_each(|it| it.outcome().map(drop))
            .map_err(|why| format!("`output_json`: {why}"))?;
        if let Some(name) =
            self.assert.iter().flat_map(Expression::variables).find(|it| !VARIABLES.contains(it))
        {
            return Err(format!("there is no variable `{name}`.{}", suggest(name, VARIABLES)));
        }
        let is_whole = !self.name.is_empty() && self.goal.is_some() && !self.assert.is_empty();
        is_whole.ok_or("a case needs a `name`, a `goal` and something to `assert`".into())
    }
}
