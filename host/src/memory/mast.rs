//! The MAST taxonomy of failures (Cemri et al., 2025), and the layer that each mode calls on to change.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A way in which a run goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum Mode {
    TaskSpecificationIgnored,
    RoleIgnored,
    StepsRepeated,
    HistoryLost,
    CompletionNotRecognised,
    ConversationReset,
    NoClarificationSought,
    GoalDrift,
    InformationWithheld,
    InputIgnored,
    ActionAtOddsWithReasoning,
    StoppedEarly,
    VerificationMissing,
    VerificationWrong,
}

/// What to change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FaultLayer {
    /// Instructions, skills and memory.
    Knowledge,
    /// The workflow, and its limits.
    Orchestration,
    /// Tools, roles and rules.
    Gates,
    /// Checks and assertions.
    Verification,
}

impl Mode {
    /// The layer at fault.
    pub fn layer(self) -> FaultLayer {
        use Mode::*;
        match self {
            TaskSpecificationIgnored | HistoryLost | NoClarificationSought => FaultLayer::Knowledge,
            StepsRepeated
            | CompletionNotRecognised
            | ConversationReset
            | GoalDrift
            | InformationWithheld
            | InputIgnored => FaultLayer::Orchestration,
            RoleIgnored | ActionAtOddsWithReasoning => FaultLayer::Gates,
            StoppedEarly | VerificationMissing | VerificationWrong => FaultLayer::Verification,
        }
    }
}
