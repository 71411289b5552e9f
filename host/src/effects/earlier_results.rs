//! The successful calls of a run or a session, as rules see them.

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Called;
use crate::text::json_size;

pub struct EarlierResults {
    /// They are kept only when a rule will read them.
    is_read: bool,
    max_bytes: usize,
    /// With their size. `None` where they cannot be known.
    known: Mutex<Option<(Vec<Value>, usize)>>,
}

impl EarlierResults {
    /// `start` is what came before, if that is known.
    pub fn new(is_read: bool, start: Option<Vec<Value>>) -> Self {
        Self { is_read, max_bytes: usize::MAX, known: start.map(|it| (it, 0)).into() }
    }

    /// Past this size they count as unknown, so that rules ask, and do not judge by a part.
    pub fn limited_to(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// It is kept whole, and parsed if it is JSON in a string.
    pub fn note(&self, called: &Called) {
        if !self.is_read || !called.done.outcome.ok {
            return;
        }
        let output = called.unredacted.as_ref().unwrap_or(&called.done.outcome.value);
        let parsed = output.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let output = parsed.as_ref().filter(|it| it.is_object() || it.is_array()).unwrap_or(output);
        let Called { tool, agent, arguments, .. } = called;
        let result =
            json!({ "tool": tool, "agent": agent, "arguments": arguments, "output": output });
        self.known.lock().take_if(|(results, bytes)| {
            *bytes += json_size(results.push_mut(result));
            *bytes > self.max_bytes
        });
    }

    pub fn are_known(&self) -> bool {
        self.known.lock().is_some()
    }

    pub fn all(&self) -> Option<Vec<Value>> {
        self.known.lock().as_ref().map(|(results, _)| results.clone())
    }
}
