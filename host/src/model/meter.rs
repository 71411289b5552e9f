//! What a server has reported using, for replies that never reach their end.

use genai::chat::{ChatFrameSink, FrameCtx, RawFrameRef};
use parking_lot::Mutex;
use serde_json::Value;

use super::Usage;

/// Keeps the frames that may hold counts. They are parsed only if the reply breaks off.
#[derive(Default)]
pub struct Meter(Mutex<Vec<String>>);

impl ChatFrameSink for Meter {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef<'_>) {
        if frame.data.contains("_tokens\"") || frame.data.contains("TokenCount\"") {
            let mut frames = self.0.lock();
            // Counts are cumulative, except that Anthropic gives its input only at the start.
            frames.truncate(1);
            frames.push(frame.data.into());
        }
    }
}

impl Meter {
    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }

    /// What has been reported since the last time.
    pub fn take(&self) -> Usage {
        let frames = std::mem::take(&mut *self.0.lock());
        let frames: Vec<Value> = frames.iter().filter_map(|frame| frame.parse().ok()).collect();
        let reports = frames.iter().flat_map(|it| {
            [&it["usage"], &it["message"]["usage"], &it["response"]["usage"], &it["usageMetadata"]]
        });
        let most = |fields: &[&str]| {
            let sum = |report: &Value| {
                fields.iter().filter_map(|it| report.pointer(it)?.as_u64()).sum::<u64>()
            };
            reports.clone().map(sum).max().unwrap_or(0)
        };
        Usage {
            input: most(&[
                "/prompt_tokens",
                "/promptTokenCount",
                "/input_tokens",
                "/cache_read_input_tokens",
                "/cache_creation_input_tokens",
            ]),
            output: most(&[
                "/completion_tokens",
                "/output_tokens",
                "/candidatesTokenCount",
                "/thoughtsTokenCount",
            ]),
            cache_read: most(&[
                "/prompt_tokens_details/cached_tokens",
                "/input_tokens_details/cached_tokens",
                "/cache_read_input_tokens",
                "/cachedContentTokenCount",
            ]),
            cache_write: most(&["/cache_creation_input_tokens"]),
        }
    }
}
