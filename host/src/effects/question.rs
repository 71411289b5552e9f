//! What a run can wait for.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Shortfall;
use crate::sandbox::HostRule;

/// Something that only a person can settle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Question {
    /// Whether a step's artifact is acceptable. `problem` says why an edit of it was not, and
    /// `concern` why it needs a person in any case.
    Approval {
        step: String,
        artifact: Value,
        problem: Option<String>,
        concern: Option<String>,
        outlook: Option<Outlook>,
    },
    /// A question that is answered in words.
    Question { question: String },
    /// Whether this one call may be made. `permit` is network access that it would have,
    /// which `widens` its grant if that does not cover it.
    Call { tool: String, arguments: Value, reason: String, permit: Option<HostRule>, widens: bool },
    /// Whether to repeat a call that was cut off, and may or may not have taken effect.
    Unknown { tool: String, arguments: Value, tries: usize },
    /// Whether these files may be changed, each with the reason for asking. `diff` is given
    /// where the changes could weaken the check.
    Apply {
        files: Vec<(PathBuf, String)>,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        diff: String,
    },
    /// The user has changed these files since the run did. Approving looks again.
    Conflict { files: Vec<PathBuf> },
    /// Whether the run may spend more.
    Budget(Shortfall),
}

/// What carrying out a plan would involve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outlook {
    /// What its tasks may call.
    pub tools: Vec<String>,
    /// Those of them that can do what cannot be undone, in words.
    pub high_risk: Vec<String>,
    /// If each context to come spends as those so far have.
    pub likely_tokens: u64,
    /// Likewise, if the price is known.
    pub likely_usd: Option<f64>,
}

/// What a person said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Yes.
    Approve,
    /// Yes, with the artifact changed to this.
    Edit(Value),
    /// No, for this reason.
    Reject(String),
    /// The answer to a question.
    Text(String),
}

impl Question {
    /// What is needed, as a clause.
    pub fn topic(&self) -> String {
        match self {
            Self::Approval { step, .. } => format!("the {step} needs approval"),
            Self::Question { question } => format!("there is a question: {question}"),
            Self::Call { tool, reason, .. } => format!("a call to {tool} needs approval: {reason}"),
            Self::Unknown { tool, .. } => format!("a call to {tool} may or may not have happened"),
            Self::Apply { .. } => "some changes need approval".into(),
            Self::Conflict { .. } => "files have been edited since the run changed them".into(),
            Self::Budget(Shortfall { scope, measure, cap, .. }) => {
                format!("the next call could pass the budget ({scope}: {measure} = {cap})")
            }
        }
    }

    /// Whether `answer` is the kind that this question takes. Anything can be rejected.
    pub fn takes(&self, answer: &Answer) -> bool {
        match answer {
            Answer::Reject(_) => true,
            Answer::Approve => !matches!(self, Self::Question { .. }),
            Answer::Edit(_) => matches!(self, Self::Approval { .. }),
            Answer::Text(_) => matches!(self, Self::Question { .. }),
        }
    }
}

/// A question, and the effect that its answer is bound to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pending {
    /// What to answer it by. No other question in the run ever has this number.
    pub item: usize,
    /// The context that waits.
    pub stream: String,
    /// Its effect that waits.
    pub effect: u32,
    /// What it wants to know.
    #[serde(flatten)]
    pub question: Question,
}

impl Pending {
    /// It gets its number when the run stops.
    pub(crate) fn new(stream: &str, effect: u32, question: Question) -> Self {
        Self { item: 0, stream: stream.into(), effect, question }
    }
}

impl PartialEq for Pending {
    fn eq(&self, other: &Self) -> bool {
        (&self.stream, self.effect, &self.question)
            == (&other.stream, other.effect, &other.question)
    }
}
