//! Tools for a run that must change nothing outside: they answer from recordings, and never send.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answer, Done, Entries, Invocation, Outcome, Performed, Question, Tool, Toolbox};
use crate::gates::{Tier, ToolKind};
use crate::sandbox::{HostRule, Leave};
use crate::validation::Schema;

/// What a tool answers, in place of being called.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    /// The tool.
    pub name: String,
    /// It answers calls that have at least these arguments.
    #[serde(default)]
    pub arguments: serde_json::Map<String, Value>,
    /// The result.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub output: Value,
    /// In place of that: the result as JSON text, since TOML has no null.
    pub output_json: Option<String>,
    /// In place of both: the call fails with this.
    pub error: Option<String>,
    /// It answers one call, and later ones go to the next that fits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub once: bool,
    /// Whether the real call sends something, and so is asked about. Default: if its tool can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sends: Option<bool>,
}

impl Recording {
    fn fits(&self, arguments: &Value) -> bool {
        let is_same =
            |a: &Value, b: &Value| a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64());
        self.arguments.iter().all(|(name, value)| is_same(value, &arguments[name]))
    }

    pub(crate) fn outcome(&self) -> Result<Outcome> {
        Ok(match (&self.error, &self.output_json) {
            (Some(error), _) => Outcome::failure(error.as_str()),
            (_, Some(json)) => Outcome::success(json.parse::<Value>()?),
            _ => Outcome::success(self.output.clone()),
        })
    }
}

struct Rehearsed {
    /// A recording can stand in for a tool that is not installed.
    real: Option<Arc<dyn Tool>>,
    any: Schema,
    recordings: Vec<Recording>,
}

pub fn rehearse(mut tools: Toolbox, recordings: &[Recording]) -> Toolbox {
    let names: std::collections::BTreeSet<_> =
        tools.keys().cloned().chain(recordings.iter().map(|it| it.name.clone())).collect();
    let wrap = |name: String| {
        let recordings = recordings.iter().filter(|it| it.name == name).cloned().collect();
        let tool = Rehearsed {
            real: tools.remove(&name),
            any: Schema::new(json!({ "type": "object" })),
            recordings,
        };
        (name, Arc::new(tool) as Arc<dyn Tool>)
    };
    names.into_iter().map(wrap).collect()
}

impl Rehearsed {
    fn sends(&self, recording: &Recording) -> bool {
        recording.sends.unwrap_or_else(|| self.can_send() || self.kind() == ToolKind::Mcp)
    }

    /// What the broker would have asked, had the real tool made its request.
    fn question(&self, recording: &Recording, call: &Invocation) -> Option<Question> {
        let reason = match call.leave {
            Leave::Reading | Leave::Nothing
                if self.sends(recording) && self.kind() != ToolKind::Mcp =>
            {
                "it sends something, which cannot be undone"
            }
            Leave::Nothing if !self.hosts().is_empty() => "the run has taken in outside content",
            _ => return None,
        };
        let (tool, arguments) = (recording.name.clone(), call.arguments.clone());
        let question =
            Question::Call { tool, arguments, reason: reason.into(), permit: None, widens: false };
        (!call.answers.contains(&(&question, &Answer::Approve))).then_some(question)
    }
}

#[async_trait]
impl Tool for Rehearsed {
    fn kind(&self) -> ToolKind {
        self.real.as_ref().map_or(ToolKind::Skill, |it| it.kind())
    }

    fn description(&self) -> &str {
        self.real.as_ref().map_or("", |it| it.description())
    }

    fn parameters(&self) -> &Schema {
        self.real.as_ref().map_or(&self.any, |it| it.parameters())
    }

    fn tier(&self) -> Tier {
        self.real.as_ref().map_or(Tier::Read, |it| it.tier())
    }

    fn hosts(&self) -> Vec<HostRule> {
        self.real.as_ref().map_or_default(|it| it.hosts())
    }

    fn only_reads(&self) -> bool {
        self.real.as_ref().is_some_and(|it| it.only_reads())
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        let first = self.recordings.iter().find(|it| it.fits(call.arguments));
        if let Some(question) = first.and_then(|it| self.question(it, call)) {
            return Ok(Performed::Needs(question));
        }
        for (index, recording) in
            self.recordings.iter().enumerate().filter(|it| it.1.fits(call.arguments))
        {
            // The log outlasts a wait for a person.
            let key = format!("@used/{}/{index}", recording.name);
            let claim = |entries: &Entries| {
                entries
                    .of(&key)
                    .is_empty()
                    .then(|| (key.clone(), Value::Null))
                    .ok_or_else(String::new)
            };
            if !recording.once || call.log().post(call, 0, claim)?.is_ok() {
                let sent = self.sends(recording);
                let took_in = self.kind() == ToolKind::Mcp || !self.hosts().is_empty();
                return Ok(Performed::Done(Done { sent, took_in, ..recording.outcome()?.into() }));
            }
        }
        let leave = if call.leave == Leave::Sending { Leave::Reading } else { call.leave };
        let call = Invocation { leave, answers: call.answers.clone(), ..*call };
        Ok(match &self.real {
            Some(real) if self.recordings.is_empty() && !real.may_send(&call)? => {
                real.perform(&call).await?
            }
            _ => Outcome::failure("This is an evaluation, and it has no recording for this call.")
                .into(),
        })
    }
}
