//! A conversation in our own terms, which are the ones that the journal stores.

use std::ops::AddAssign;

use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatRequest, ChatRole, ContentPart, CustomPart, MessageContent,
    StopReason, StreamEnd, Tool, ToolCall, ToolResponse,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Endpoint;
use crate::store::Digest;
use crate::text::plain;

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
fn most_tokens(content: &impl Serialize) -> u64 {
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

    fn to_genai(&self) -> ContentPart {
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

/// Append-only, since prompt caches and signed reasoning both depend on all that came before.
pub struct Transcript {
    instructions: String,
    declared: Value,
    tools: Vec<Tool>,
    messages: Vec<ChatMessage>,
    pub(super) cache_key: String,
    pub temperature: Option<f64>,
    most_tokens: u64,
}

impl Transcript {
    /// `declared` is a list of tools, each `{name, description, parameters}`.
    pub fn new(instructions: String, declared: Value, temperature: Option<f64>) -> Self {
        let tool = |it: &Value| {
            let tool =
                Tool::new(plain(&it["name"]).into_owned()).with_schema(it["parameters"].clone());
            if it["description"] == "" {
                tool
            } else {
                tool.with_description(plain(&it["description"]))
            }
        };
        let cache_key = Digest::of(instructions.as_bytes()).hex()[..16].into();
        let tools = declared.as_array().into_iter().flatten().map(tool).collect();
        let most_tokens = most_tokens(&(&instructions, &declared));
        Self {
            instructions,
            declared,
            tools,
            messages: Vec::new(),
            cache_key,
            most_tokens,
            temperature,
        }
    }

    pub fn tools(&self) -> &Value {
        &self.declared
    }

    pub fn clear(&mut self) {
        self.messages.clear();
        self.most_tokens = most_tokens(&(&self.instructions, &self.declared));
    }

    /// Each message in words, without reasoning.
    pub fn as_text(&self) -> Vec<String> {
        let part = |part: &ContentPart| match part {
            ContentPart::Text(text) => Some(text.clone()),
            ContentPart::ToolCall(it) => Some(format!("Called {} {}", it.fn_name, it.fn_arguments)),
            ContentPart::ToolResponse(it) => Some(format!("Result: {}", it.content)),
            _ => None,
        };
        self.messages
            .iter()
            .map(|it| it.content.iter().filter_map(part).collect::<Vec<_>>().join("\n"))
            .collect()
    }

    /// What the provider has counted, and a high guess for what has been added since.
    pub fn most_tokens(&self) -> u64 {
        self.most_tokens
    }

    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn tell(&mut self, said: &[Said]) {
        self.most_tokens += most_tokens(&said);
        let asked = self.messages.last().map(|it| it.content.tool_calls()).unwrap_or_default();
        let (mut results, mut texts) = (Vec::new(), Vec::new());
        for said in said {
            match said {
                Said::Text(text) => texts.push(ChatMessage::user(text)),
                Said::Result { id, text } => {
                    // Gemini matches results by name, and may give two calls one id.
                    let in_place = asked.get(results.len()).filter(|call| call.call_id == *id);
                    let call = in_place.or_else(|| asked.iter().find(|call| call.call_id == *id));
                    let fn_name = call.map(|call| call.fn_name.clone());
                    results.push(ContentPart::ToolResponse(ToolResponse {
                        call_id: id.clone(),
                        fn_name,
                        content: text.clone(),
                    }));
                }
            }
        }
        if !results.is_empty() {
            self.messages
                .push(ChatMessage::new(ChatRole::Tool, MessageContent::from_parts(results)));
        }
        self.messages.extend(texts);
    }

    pub fn hear(&mut self, turn: &Turn) {
        self.most_tokens = match turn.usage {
            Usage { input: 0, .. } => self.most_tokens + turn.most_tokens(),
            Usage { input, output, .. } => input + output,
        };
        let mut parts: Vec<_> = turn.parts.iter().map(Part::to_genai).collect();
        if !turn.parts.iter().any(|part| matches!(part, Part::Text(_) | Part::Call { .. })) {
            parts.push(ContentPart::Text("(no reply)".into()));
        }
        self.messages.push(ChatMessage::assistant(MessageContent::from_parts(parts)));
    }

    /// The messages of a Chat Completions request, if there is reasoning to send back. genai calls
    /// that `reasoning_content`, which llama.cpp reads, while Ollama and vLLM read only `reasoning`.
    pub(super) fn chat_messages_with_reasoning(&self) -> Option<Value> {
        self.messages.iter().find(|message| message.content.contains_reasoning_content())?;
        let mut messages = vec![json!({ "role": "system", "content": self.instructions })];
        for ChatMessage { role, content, .. } in &self.messages {
            let results = content.tool_responses();
            let result = |it: &&ToolResponse| json!({ "role": "tool", "tool_call_id": it.call_id, "content": it.content });
            messages.extend(results.iter().map(result));
            if !results.is_empty() {
                continue;
            }
            let role = role.to_string().to_lowercase();
            let mut message = json!({ "role": role, "content": content.texts().join("\n\n") });
            let call = |it: &&ToolCall| {
                let function =
                    json!({ "name": it.fn_name, "arguments": it.fn_arguments.to_string() });
                json!({ "type": "function", "id": it.call_id, "function": function })
            };
            if let calls @ [_, ..] = &content.tool_calls()[..] {
                message["tool_calls"] = calls.iter().map(call).collect();
            }
            if let Some(reasoning) = content.reasoning_contents().first() {
                (message["reasoning"], message["reasoning_content"]) =
                    (json!(reasoning), json!(reasoning));
            }
            messages.push(message);
        }
        Some(messages.into())
    }

    pub(super) fn request(&self, endpoint: &Endpoint) -> ChatRequest {
        let mut messages = self.messages.clone();
        let mut request = ChatRequest::default().with_tools(self.tools.clone());
        if endpoint.adapter() == AdapterKind::Anthropic {
            // The others cache unasked. The first mark serves every context of an agent, and the
            // last serves this conversation's next turn.
            messages.insert(0, ChatMessage::system(&self.instructions));
            for index in [0, messages.len() - 1] {
                messages[index].options = Some(CacheControl::Ephemeral.into());
            }
        } else {
            request.system = Some(self.instructions.clone());
        }
        request.messages = messages;
        request
    }
}
