//! What is said to a model and by it, in the terms that the journal stores.

use super::Endpoint;
use genai::adapter::AdapterKind;
use genai::chat::{ContentPart, CustomPart, StopReason, StreamEnd, ToolCall};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::ops::AddAssign;

/// Something told to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    /// Text in the user's role.
    Text(String),
    /// The answer to a call.
    Result {
        /// The call's id.
        id: String,
        /// What came of it.
        text: String,
    },
}

/// One reply by the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    /// In the order that the provider wants them back.
    pub parts: Vec<Part>,
    /// It hit the output limit.
    pub truncated: bool,
    /// As the provider reported it.
    pub usage: Usage,
}

/// A piece of a reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the variants say it")]
pub enum Part {
    Text(String),
    /// Arguments that were not valid JSON are held as a string.
    Call {
        id: String,
        name: String,
        arguments: Value,
    },
    Reasoning(String),
    Signature(String),
    /// A block that only its provider understands.
    Opaque(Value),
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// All input, the two cache counts included.
    pub input: u64,
    /// All output, reasoning included.
    pub output: u64,
    /// Input read from the provider's cache.
    pub cache_read: u64,
    /// Input written to the provider's cache.
    pub cache_write: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input += more.input;
        self.output += more.output;
        self.cache_read += more.cache_read;
        self.cache_write += more.cache_write;
    }
}

impl Turn {
    pub(super) fn from_stream(end: StreamEnd, endpoint: &Endpoint) -> Self {
        let content = end.captured_content.into_iter().flatten();
        let mut parts: Vec<Part> = content.filter_map(Part::from_genai).collect();
        // These adapters keep reasoning apart. DeepSeek wants it back even when it is empty.
        let reasoning = match endpoint.adapter() {
            AdapterKind::DeepSeek => Some(end.captured_reasoning_content.unwrap_or_default()),
            AdapterKind::OpenAI => end.captured_reasoning_content,
            _ => None,
        };
        parts.splice(..0, reasoning.map(Part::Reasoning));

        let usage = end.captured_usage.unwrap_or_default();
        let details = usage.prompt_tokens_details.unwrap_or_default();
        let count = |tokens: Option<i32>| tokens.unwrap_or(0).max(0) as u64;
        let usage = Usage {
            input: count(usage.prompt_tokens),
            output: count(usage.completion_tokens),
            cache_read: count(details.cached_tokens),
            cache_write: count(details.cache_creation_tokens),
        };
        Self {
            parts,
            truncated: matches!(end.captured_stop_reason, Some(StopReason::MaxTokens(_))),
            usage,
        }
    }

    pub(crate) fn most_tokens(&self) -> u64 {
        most_tokens(&self.parts)
    }

    /// Its prose.
    pub fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(|it| if let Part::Text(text) = it { Some(text.as_str()) } else { None })
            .collect()
    }
}

/// Prose and code take three to four bytes a token, so two leaves a margin.
pub(super) fn most_tokens(content: &impl Serialize) -> u64 {
    serde_json::to_vec(content).map_or(0, |json| json.len() as u64 / 2)
}

impl Part {
    fn from_genai(part: ContentPart) -> Option<Self> {
        Some(match part {
            // Providers refuse blank text when it is sent back.
            ContentPart::Text(text) if !text.trim().is_empty() => Self::Text(text),
            ContentPart::ToolCall(ToolCall {
                call_id: id, fn_name: name, fn_arguments, ..
            }) => {
                let none_given = fn_arguments.is_null() || fn_arguments == "";
                Self::Call {
                    id,
                    name,
                    arguments: if none_given { json!({}) } else { fn_arguments },
                }
            }
            ContentPart::ReasoningContent(text) => Self::Reasoning(text),
            ContentPart::ThoughtSignature(signature) => Self::Signature(signature),
            ContentPart::Custom(block) => Self::Opaque(block.data),
            _ => return None,
        })
    }

    pub(super) fn to_genai(&self) -> ContentPart {
        match self.clone() {
            Self::Text(text) => ContentPart::Text(text),
            Self::Call { id, name, arguments } => ContentPart::ToolCall(ToolCall {
                call_id: id,
                fn_name: name,
                // Providers refuse a history in which arguments are not an object.
                fn_arguments: if arguments.is_object() { arguments } else { json!({}) },
                thought_signatures: None,
            }),
            Self::Reasoning(text) => ContentPart::ReasoningContent(text),
            Self::Signature(signature) => ContentPart::ThoughtSignature(signature),
            Self::Opaque(data) => ContentPart::Custom(CustomPart { model_iden: None, data }),
        }
    }
}
