//! The tools that the host itself provides.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::tool::{Invocation, Performed};
use super::{Answer, Outcome, Question, Tool};
use crate::gates::ToolKind;
use crate::validation::Schema;

pub const SUBMIT: &str = "submit";
pub const ASK_USER: &str = "ask_user";

type Check = Box<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// The field that every artifact may have, for the exit that every agent has.
const NEED_INFO: &str = "need_info";

/// Checks a candidate for a step's artifact.
pub struct Submit {
    schema: Schema,
    offered: Schema,
    /// For what a schema cannot say.
    further: Option<Check>,
}

impl Submit {
    pub fn new(schema: Value, further: Option<Check>) -> Self {
        let mut offered = schema.clone();
        let statuses = schema["properties"]["status"]["enum"].as_array();
        if !statuses.is_some_and(|it| it.contains(&"need-info".into())) {
            offered["properties"][NEED_INFO] = json!({
                "type": ["string", "null"],
                "description": "Leave out, unless you cannot go on without an answer. Then this is the question, and the rest is ignored.",
            });
        }
        Self { schema: Schema::new(schema), offered: Schema::new(offered), further }
    }

    /// `artifact` as a finished result, or what is wrong with it.
    pub fn accept(&self, mut artifact: Value) -> Result<Value, String> {
        artifact.as_object_mut().map(|fields| fields.shift_remove(NEED_INFO));
        self.schema.check(&artifact)?;
        self.further.as_ref().map_or(Ok(()), |check| check(&artifact)).map(|()| artifact)
    }
}

/// What an agent asks in place of finishing.
pub fn question_in(artifact: &Value) -> Option<&str> {
    let keys = [NEED_INFO, "question", "summary"];
    let keys = if artifact["status"] == "need-info" { &keys[..] } else { &keys[..1] };
    keys.iter().filter_map(|key| artifact[key].as_str()).find(|it| !it.trim().is_empty())
}

#[async_trait]
impl Tool for Submit {
    fn kind(&self) -> ToolKind {
        ToolKind::Submit
    }

    fn description(&self) -> &str {
        "Hands in your result, and ends your work. Call it once, when you have finished."
    }

    fn parameters(&self) -> &Schema {
        &self.offered
    }

    fn check(&self, artifact: &Value) -> Result<(), String> {
        question_in(artifact).map_or_else(|| self.accept(artifact.clone()).map(drop), |_| Ok(()))
    }

    async fn perform(&self, _: &Invocation<'_>) -> Result<Performed> {
        Ok(Outcome::success("Accepted.").into())
    }
}

pub struct AskUser(Schema);

impl Default for AskUser {
    fn default() -> Self {
        let question = json!({
            "type": "string",
            "minLength": 1,
            "description": "One specific question, with the context and the options that it takes to answer it.",
        });
        Self(parameters(json!({ "question": question })))
    }
}

#[async_trait]
impl Tool for AskUser {
    fn kind(&self) -> ToolKind {
        ToolKind::Question
    }

    fn description(&self) -> &str {
        "Asks the user a question, and waits for the answer. For what only the user can decide or know."
    }

    fn parameters(&self) -> &Schema {
        &self.0
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        Ok(match call.answers.last() {
            Some((_, Answer::Text(answer))) => Outcome::success(answer.as_str()).into(),
            _ => {
                let question = call.arguments["question"].as_str().unwrap_or_default().into();
                Performed::Needs(Question::Question { question })
            }
        })
    }
}

/// The schema of an object with just these properties. One that may be null may be left out.
pub fn parameters(properties: Value) -> Schema {
    let fields = properties.as_object().into_iter().flatten();
    let required: Vec<_> =
        fields.filter(|(_, it)| !it["type"].is_array()).map(|(name, _)| name).collect();
    Schema::new(
        json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }),
    )
}

/// A tool that is a function of the host. The inner error is for the model.
pub struct HostTool<F> {
    kind: ToolKind,
    description: String,
    schema: Schema,
    act: F,
}

impl<F> HostTool<F>
where
    F: Fn(&Invocation) -> Result<Result<Value, String>> + Send + Sync + 'static,
{
    #[expect(clippy::new_ret_no_self, reason = "a toolbox is its only use")]
    pub fn new(kind: ToolKind, description: &str, schema: Schema, act: F) -> Arc<dyn Tool> {
        Arc::new(Self { kind, description: description.into(), schema, act })
    }
}

#[async_trait]
impl<F: Fn(&Invocation) -> Result<Result<Value, String>> + Send + Sync> Tool for HostTool<F> {
    fn kind(&self) -> ToolKind {
        self.kind
    }

    fn description(&self) -> &str {
        &self.description
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    async fn perform(&self, call: &Invocation<'_>) -> Result<Performed> {
        Ok((self.act)(call)?.map_or_else(Outcome::failure, Outcome::success).into())
    }
}
