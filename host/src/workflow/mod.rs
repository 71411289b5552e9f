//! The state machine that runs every workflow. It names no phase.
//!
//! Resuming is running again: each step first looks in the journal, and one that finished gives
//! its recorded outcome, file changes and transition.

mod action;
mod advance;
mod agent_step;
mod applying;
mod approval;
mod blackboard;
mod check;
mod checks;
mod conclude;
mod continuing;
mod contract;
mod definition;
mod delegation;
mod deliver;
mod delivered;
mod engine;
mod equipment;
mod errands;
mod fork;
mod graph;
mod identity;
mod inside;
mod library;
mod load;
mod mermaid;
mod messages;
mod parallel;
mod planning;
mod progress;
mod replay;
mod report;
mod run;
mod runs;
mod scope;
mod start;
mod steps;
mod tries;
mod unattended;
mod underway;

pub use definition::Workflow;
pub use errands::SingleCall;
pub use fork::step_of;
pub use inside::{Inside, StepInfo};
pub use library::{WorkflowInfo, built_in_workflows, workflow_graph};
pub use replay::{Intercepted, Replay};
pub use report::{FactChange, FileChange, RUN_STREAM, Report, RunSummary, last_stop};
pub use run::Spec;
pub use runs::Runs;
pub use start::RunRequest;
pub use unattended::{EXPIRED, NOBODY};
pub use underway::Underway;
