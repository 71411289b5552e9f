//! Tackroom runs AI-agent work out of WebAssembly components that it does not have to trust.
//!
//! Open a [`Host`]. From there, [`Host::skills`] installs skills and grants them capabilities,
//! [`Host::session`] calls their tools, and [`Host::runs`] runs workflows.
//!
//! This adds a function of its own as a tool, installs a skill, and runs a workflow:
//!
//! ```no_run
#![doc = include_str!("../../examples/embed.rs")]
//! ```
#![warn(missing_docs)]

mod access;
mod amounts;
mod authoring;
mod batch;
mod connectors;
mod distribution;
mod doctor;
mod document;
mod effects;
mod error;
mod expression;
mod formats;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod gates;
mod host;
mod insight;
mod memory;
mod model;
mod sandbox;
mod session;
mod settings;
mod skills;
mod sourcing;
mod store;
mod text;
mod validation;
mod workflow;
mod workspace;

pub use access::Caller;
pub use amounts::{Amount, Amounts, Measure};
pub use authoring::{CaseResult, Language, build, fingerprint, scaffold};
pub use batch::{Batch, RowResult};
pub use connectors::{CommandSettings, RemoteTool, ServerSettings};
pub use distribution::{Found, LOCK_FILE, Lock, Locked, Publishers, publish, sign};
pub use doctor::{Finding, Health};
pub use effects::{
    Answer, Applying, Called, Caps, Cause, Charge, Done, Entry, Event, Fact, Makeup,
    MemorySettings, Move, NativeTool, Next, Notice, Observer, Opening, Outcome, Outlook, Pending,
    Question, Recall, Record, Recording, Replied, Sent, Shortfall, Status, StepOutcome, Stopped,
};
pub use error::UsageError;
pub use formats::Format;
pub use gates::{Ability, Decision, Role, Tier, ToolKind, Verdict};
pub use host::{Host, Options};
pub use insight::{
    CaseReport, CostKey, CostRow, Costs, EvalOptions, Evaluation, Garbage, Judgement, LearnedRule,
    Trial, draft_skill,
};
pub use memory::{
    Case, EVERYONE, Failure, FaultLayer, Hit, Ingested, Kind, Memories, Memory, Mode, Pattern,
    Query, Scope, Snapshot, Vector, Viewer, patterns,
};
pub use model::{ModelChoice, Part, Said, Turn, Usage, check_model};
pub use sandbox::{HostRule, Lifetime, Limits, Seconds, serve_compile_request};
pub use session::{CallReport, Offer, Session, ToolInfo};
pub use settings::{
    AgentSettings, OnAsk, Overrides, ServeSettings, Settings, Untrusted, Validator,
};
pub use skills::{
    Description, Function, Grant, Guide, Manifest, Origin, Package, Proposal, Registry, Requests,
    Secret, SecretSource, Secrets, Skill, SkillInfo,
};
pub use store::{Cost, CostFilter, Digest, RunFilter, Token};
pub use text::{excerpt, is_invisible, plain, read_document, shell_word};
pub use workflow::{
    FactChange, FileChange, Inside, Intercepted, Replay, Report, RunRequest, RunSummary, Runs,
    StepInfo, Underway, WorkflowInfo, built_in_workflows, workflow_graph,
};
pub use workspace::{Globs, Layer, real_folder};

/// A Tokio runtime on which guests that spin cannot starve other work.
pub fn runtime() -> tokio::runtime::Builder {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // A guest yields once a millisecond. By default Tokio would look for I/O only every 61st time.
    builder.enable_all().event_interval(1).global_queue_interval(1);
    builder
}
