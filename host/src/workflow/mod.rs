//! The state machine that runs every workflow. It names no phase.
//!
//! Resuming is running again: each step first looks in the journal, and one that finished gives
//! its recorded outcome, file changes and transition.

mod advance;
mod approval;
mod contract;
mod definition;
mod deliver;
mod engine;
mod equipment;
mod graph;
mod identity;
mod load;
mod parallel;
mod report;
mod run;
mod runs;
mod scope;
mod start;
mod steps;
mod unattended;

pub use report::{FileChange, Report, RunSummary};
pub use runs::Runs;
pub use start::RunRequest;
pub use unattended::OnAsk;
