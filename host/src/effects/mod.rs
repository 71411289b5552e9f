//! The one door: every effect is validated, gated, performed and journaled here.

mod agent;
mod books;
mod budget;
mod catalog;
mod commands;
mod compaction;
mod component;
mod conversation;
mod door;
mod earlier_results;
mod endings;
mod event;
mod exchange;
mod guide_tools;
mod guides;
mod history;
mod host_tools;
mod journal;
mod log;
mod loops;
mod native;
mod question;
mod recall;
mod rehearsal;
mod remote;
mod results;
pub mod spans;
mod tool;
mod window;

pub use agent::Agent;
pub use books::{Books, ReplyCache};
pub use budget::{Budget, Caps, Shortfall, working_seconds};
pub use catalog::{Catalog, Pins, belongs_to};
pub use commands::{CHECK, Commands};
pub use component::toolbox;
pub use door::Door;
pub use earlier_results::EarlierResults;
pub use endings::{CANCELLED, Cause, Move, Next, Status, StepOutcome, Stopped};
pub use event::{Applying, Called, Charge, Event, Opening, Replied, Sent};
pub use guide_tools::ACTIVATE;
pub use guides::Guides;
pub use history::History;
pub use host_tools::{ASK_USER, AskUser, HostTool, SUBMIT, Submit, parameters, question_in};
pub use journal::{Journal, Notice, Observer, Record, Stream};
pub use log::{Entries, Entry, Log};
pub use native::NativeTool;
pub use question::{Answer, Outlook, Pending, Question};
pub use recall::{Fact, MemorySettings, RECALL, REMEMBER, Recall, toolbox as memory_tools};
pub use rehearsal::{Recording, rehearse};
pub use remote::{pin_tools, server};
pub use results::{RESULT_READ, Results};
pub use tool::{Done, Invocation, Outcome, Performed, Tool, Toolbox};
pub use window::Makeup;

/// Why work stopped short of an outcome. The journal holds all that is needed to go on.
pub enum Stop {
    /// Nothing can advance until a person answers.
    Waiting(Vec<Pending>),
    /// Trouble that no workflow can route around, such as a dead model server or a full disk.
    Fatal(anyhow::Error),
}

/// Work did not do what its journal holds. In a live run, that starts a phase afresh.
#[derive(Debug, thiserror::Error)]
#[error("At `{stream}`: {what}")]
pub struct Divergence {
    stream: String,
    what: String,
    /// It only went past the journal's end.
    pub is_unrecorded: bool,
}

impl Divergence {
    pub fn at(stream: &str, what: impl Into<String>) -> Self {
        Self { stream: stream.into(), what: what.into(), is_unrecorded: false }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}
