//! What the journal holds. This is a stored format: see docs/architecture.md before changing it.

#![expect(missing_docs, reason = "each event says what its fields are")]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Answer, Done, Entry, Fact, Makeup, Question};
use super::{Move, StepOutcome, Stopped};
use crate::amounts::{Amount, Amounts, Measure};
use crate::gates::{Decision, ToolKind};
use crate::model::{Said, Turn, Usage};
use crate::store::Digest;
use crate::workspace::Layer;

/// One fact about a run. `effect` numbers a context's requests in the order that it made them.
#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    /// A step began, with its expressions evaluated once and for all.
    Started {
        kind: String,
        began: Timestamp,
        input: Map<String, Value>,
        controls: Map<String, Value>,
    },
    /// The phase strayed from its journal, so the effects before this no longer count.
    Restarted,
    Replied(Replied),
    /// The conversation started anew from its opening and this, for a context of `tokens`.
    Compacted {
        effect: u32,
        summary: String,
        tokens: u64,
        overflowed: bool,
    },
    Retried {
        reason: String,
        wait_ms: u64,
    },
    /// A call that may change something outside is about to be made.
    Sending {
        effect: u32,
        tool: String,
        arguments: Value,
    },
    /// A call added to the run's log of messages and blackboard values.
    Posted {
        effect: u32,
        entry: Entry,
    },
    /// A try ended so, and another follows.
    Tried(StepOutcome),
    /// A try with a time limit began to wait, having worked this long.
    Paused {
        after_ms: u64,
    },
    /// A person should look at the run's result.
    Flagged {
        reason: String,
    },
    Called(Arc<Called>),
    Asked {
        effect: u32,
        question: Question,
    },
    Answered {
        effect: u32,
        question: Question,
        answer: Answer,
        /// The principal who decided, if that was through the server.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// A branch began, from the files as they were at this point of the stream.
    Forked {
        branch: String,
    },
    /// A branch changed a file that another had changed first, and will run again.
    Collided {
        branch: String,
        path: PathBuf,
    },
    Joined {
        branch: String,
        outcome: StepOutcome,
        changes: Layer,
    },
    /// Text was added to a file that is kept with the run.
    Noted {
        file: String,
        text: String,
    },
    /// A step ended, and is never run again.
    Finished {
        outcome: StepOutcome,
        changes: Layer,
        then: Move,
    },
    Applying(Applying),
    /// That has ended. `skipped` are paths that someone else had changed, which stay as they were.
    Applied {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        skipped: Vec<PathBuf>,
    },
    Resumed,
    /// A reply broke off, after its server had reported using this.
    Aborted {
        usage: Usage,
        #[serde(flatten)]
        charge: Charge,
    },
    /// The events before this are copies of another run's, which paid for them.
    Copied {
        from: String,
    },
    /// A person's word on the result.
    Labelled {
        good: bool,
        note: Option<String>,
    },
    /// The rest of the journal has been removed. This is what it added up to.
    Reduced {
        usage: Usage,
        usd: Option<Amount>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        estimated: bool,
    },
    Stopped(Stopped),
}

/// What is about to go into the real folders, and into memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Applying {
    pub changes: Layer,
    pub undo: bool,
    /// The run's own changes that these stand for, where they differ, as after a merge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged: Option<Layer>,
    /// What the user should know of particular files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<PathBuf, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
}

/// One exchange with a model. It holds only what was new.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replied {
    pub effect: u32,
    pub conversation: usize,
    /// With a conversation's first exchange.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opening: Option<Opening>,
    /// It is the host's own request for a summary, and no part of the conversation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub summarises: bool,
    /// The limit that was put on the reply, in tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_output: Option<u32>,
    /// The request's tokens, by origin.
    pub makeup: Makeup,
    pub sent: Vec<Sent>,
    pub turn: Turn,
    #[serde(flatten)]
    pub charge: Charge,
}

/// Who pays for a request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charge {
    pub agent: String,
    pub phase: String,
    pub model: String,
    /// What the budget was charged, time included. Nothing, if the reply came from Tackroom's cache.
    pub spent: Amounts,
    /// By the provider's cache.
    pub saved_usd: f64,
    /// The model's price is not known, so it was charged at a high rate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub instructions: String,
    /// A blob that lists the tools on offer.
    pub tools: Digest,
    pub temperature: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Sent {
    /// The outcome of an earlier effect, whole or `cut` to so many bytes, as the answer to the call `id`.
    OutcomeOf {
        effect: u32,
        id: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cut: Option<usize>,
    },
    Said(Said),
}

/// One tool call, with the file changes that it made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Called {
    pub effect: u32,
    /// Empty when no agent made it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub agent: String,
    pub tool: String,
    /// `None` if there is no such tool, and in format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<ToolKind>,
    pub arguments: Value,
    /// `None` when the call was invalid, and so never reached the gates.
    pub decision: Option<Decision>,
    #[serde(flatten)]
    pub done: Done,
    /// The result before redaction, if a rule may need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unredacted: Option<Value>,
    pub usd: f64,
    pub micros: u64,
}

impl Called {
    pub(crate) fn tool_kind(&self) -> ToolKind {
        self.kind.unwrap_or_else(|| ToolKind::guessed_from(&self.tool))
    }

    pub(super) fn spent(&self) -> Amounts {
        let time = (Measure::Seconds, self.micros as f64 / 1e6);
        let price = (self.usd > 0.0).then_some((Measure::Usd, self.usd));
        Amounts::of([(Measure::Calls, 1.0), time].into_iter().chain(price))
    }
}

impl Event {
    pub fn called(&self) -> Option<&Called> {
        if let Self::Called(it) = self { Some(it) } else { None }
    }

    pub fn replied(&self) -> Option<&Replied> {
        if let Self::Replied(it) = self { Some(it) } else { None }
    }

    /// For a request to a model, with the usage that its server reported.
    pub fn charge(&self) -> Option<(&Charge, Usage)> {
        match self {
            Self::Replied(it) => Some((&it.charge, it.turn.usage)),
            Self::Aborted { usage, charge } => Some((charge, *usage)),
            _ => None,
        }
    }

    /// By which agent, and how much.
    pub(crate) fn spent(&self) -> Option<(&str, Amounts)> {
        let by_model = self.charge().map(|(it, _)| (&*it.agent, it.spent.clone()));
        by_model.or_else(|| self.called().map(|it| (&*it.agent, it.spent())))
    }

    pub(crate) fn effect(&self) -> Option<u32> {
        match self {
            Self::Replied(Replied { effect, .. })
            | Self::Sending { effect, .. }
            | Self::Posted { effect, .. }
            | Self::Compacted { effect, .. }
            | Self::Asked { effect, .. }
            | Self::Answered { effect, .. } => Some(*effect),
            Self::Called(called) => Some(called.effect),
            _ => None,
        }
    }
}
