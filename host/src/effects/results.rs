//! Tool results that are too long for a conversation: an excerpt now, and the rest on request.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use super::{Called, HostTool, Tool, parameters};
use crate::gates::ToolKind;
use crate::text::plain;

pub const RESULT_READ: &str = "result_read";
/// The most of one result that a model is shown, whatever its budget.
pub const SHOWN_BYTES: usize = 64_000;
const LEAST_BYTES: usize = 600;

/// One context's long results, by effect. The journal holds them, so resuming fills this again.
pub struct Results {
    most_bytes: usize,
    context_tokens: usize,
    long: Mutex<HashMap<u32, Arc<Called>>>,
}

impl Results {
    /// A token is about four bytes, so one result may take a quarter of the context.
    pub fn new(context_tokens: u64) -> Arc<Self> {
        let context_tokens = context_tokens as usize;
        Arc::new(Self {
            most_bytes: context_tokens.clamp(LEAST_BYTES, SHOWN_BYTES),
            context_tokens,
            long: Mutex::default(),
        })
    }

    /// For each of a batch, the size that it is cut to, if it is. Together they get half the context.
    pub fn cuts(&self, batch: &[Arc<Called>]) -> Vec<Option<usize>> {
        let sizes: Vec<_> = batch.iter().map(|it| plain(&it.done.outcome.value).len()).collect();
        let mut most = self.most_bytes;
        while most > LEAST_BYTES
            && sizes.iter().map(|size| *size.min(&most)).sum::<usize>() > self.context_tokens * 2
        {
            most = most * 3 / 4;
        }
        let cut = |(called, size): (&Arc<Called>, usize)| {
            (size > most)
                .then(|| self.long.lock().insert(called.effect, called.clone()))
                .map(|_| most)
        };
        batch.iter().zip(sizes).map(cut).collect()
    }

    pub fn tool(self: &Arc<Self>) -> Arc<dyn Tool> {
        let (number, results) = (json!({ "type": "integer", "minimum": 0 }), self.clone());
        let schema = parameters(json!({ "handle": number, "offset": number }));
        HostTool::new(
            ToolKind::Result,
            "Reads on in a result that was cut, from a byte offset.",
            schema,
            move |call| {
                let [handle, offset] =
                    ["handle", "offset"].map(|name| call.arguments[name].as_u64().unwrap_or(0));
                let Some(called) = results.long.lock().get(&(handle as u32)).cloned() else {
                    return Ok(Err(format!("No result has the handle {handle}.")));
                };
                let text = plain(&called.done.outcome.value);
                let start = text.floor_char_boundary(offset as usize);
                let end = text.floor_char_boundary(start + results.most_bytes - 100);
                let more = (end < text.len())
                    .then(|| format!("\n[Read on with offset {end}, of {}.]", text.len()));
                Ok(Ok(format!("{}{}", &text[start..end], more.unwrap_or_default()).into()))
            },
        )
    }
}

impl Called {
    /// As a model is shown it. Errors and totals tend to come last, so a cut one keeps its end too.
    pub(crate) fn shown(&self, cut: Option<usize>) -> String {
        self.done.outcome.framed(|text| {
            let Some(bytes) = cut else { return text.into() };
            let (head, tail) = (text.floor_char_boundary(bytes / 2), text.ceil_char_boundary(text.len().saturating_sub(bytes / 4)));
            let (missing, handle) = (tail.saturating_sub(head), self.effect);
            format!("{}\n[{missing} bytes are left out here. `{RESULT_READ}` gives them: handle {handle}, offset {head}.]\n{}", &text[..head], &text[tail..])
        })
    }
}
