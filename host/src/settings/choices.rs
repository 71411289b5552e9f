//! Settings that are one of a few words.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a run does when it needs a person.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum OnAsk {
    /// Stop until someone answers
    #[default]
    Wait,
    /// Decline the call or question, and carry on. Fail where there is no way on
    Deny,
    /// Fail the run
    Fail,
}

/// Whether the agent `validator` judges plans.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Validator {
    /// It does not
    #[default]
    Off,
    /// Ahead of a person
    First,
    /// In place of a person, unless it is unsure
    Instead,
}
