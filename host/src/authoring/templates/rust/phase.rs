//! A phase. `converse.rs` is the loop, and yours to change.

mod converse;

use exports::tackroom::skill::phase::{Brief, Failure, Guest};
use tackroom::skill::model::{Conversation, Message};
use tackroom::skill::tools::call_batch;
use tackroom::skill::types::{Call, Outcome};

wit_bindgen::generate!({ world: "skill", generate_all });

const PROMPT: &str = "Do the job that your input describes.";

struct Phase;
export!(Phase);

impl Guest for Phase {
    fn run(brief: Brief) -> Result<String, Failure> {
        converse::converse(PROMPT, brief)
    }
}
