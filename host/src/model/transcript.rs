//! A conversation, and the request that it makes.

use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatRequest, ChatRole, ContentPart, MessageContent, Tool, ToolCall,
    ToolResponse,
};
use serde_json::{Value, json};

use super::Endpoint;
use super::turn::{Part, Said, Turn, Usage, most_tokens};
use crate::store::Digest;
use crate::text::plain;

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
        let asked = self.messages.last().map_or_default(|it| it.content.tool_calls());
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
