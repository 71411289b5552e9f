//! The tools that the host itself provides.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::tool::{Invocation, Performed};
use super::{Answer, Outcome, Question, Tool};
use crate::validation::Schema;

pub const SUBMIT: &str = "submit";
pub const ASK_USER: &str = "ask_user";

type Check = Box<dyn Fn(&Value) -> Result<(), String> + Send + Sync>;

/// Checks a candidate for a step's artifact.
pub struct Submit {
    pub schema: Schema,
    /// For what a schema cannot say.
    pub further: Option<Check>,
}

#[async_trait]
impl Tool for Submit {
    fn description(&self) -> &str {
        "Hands in your result, and ends your work. Call it once, when you have finished."
    }

    fn parameters(&self) -> &Schema {
        &self.schema
    }

    fn check(&self, artifact: &Value) -> Result<(), String> {
        self.schema.check(artifact)?;
        self.further.as_ref().map_or(Ok(()), |check| check(artifact))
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
        Self(Schema::new(json!({
            "type": "object",
            "properties": { "question": question },
            "required": ["question"],
            "additionalProperties": false,
        })))
    }
}

#[async_trait]
impl Tool for AskUser {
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
