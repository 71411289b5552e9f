//! The providers' wire formats, as far as a server needs them. Every reply reports 100 tokens in,
//! of which 40 came from a cache, and 10 out.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::response::Response;
use serde_json::{Value, json};

use super::model::{Reply, Request};
use super::server::{Received, respond};

enum Format {
    Chat,
    Anthropic,
    Responses,
    Gemini,
}

fn format(received: &Received) -> Format {
    match received.path.as_str() {
        "/v1/chat/completions" => Format::Chat,
        "/v1/messages" => Format::Anthropic,
        "/v1/responses" => Format::Responses,

        path if path.starts_with("/v1beta/models/")
            && path.ends_with(":streamGenerateContent?alt=sse") =>
        {
            Format::Gemini
        }
        path => panic!("no provider has the path {path}"),
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A string, or the text of a list of blocks.
fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| items(value).filter_map(|it| it["text"].as_str()).collect(), String::from)
}

pub fn read(received: &Received) -> Request {
    let body: Value = serde_json::from_str(&received.body).unwrap();
    let mut request = Request { raw: received.body.clone(), ..Request::default() };
    let declared = items(&body["tools"])
        .flat_map(|it| items(&it["functionDeclarations"]).chain([it, &it["function"]]));
    request.tools = declared.filter_map(|it| Some(it["name"].as_str()?.into())).collect();
    let system = [&body["system"], &body["instructions"], &body["systemInstruction"]["parts"]];
    request.system = system.map(text).concat();

    let mut after_model = false;
    for message in ["messages", "input", "contents"].iter().flat_map(|key| items(&body[key])) {
        let content = message.get("parts").unwrap_or(&message["content"]);
        let role = message["role"].as_str().or(message["type"].as_str()).unwrap();
        let by_model = matches!(role, "assistant" | "model" | "function_call" | "reasoning");
        request.turn += usize::from(by_model && !after_model);
        after_model = by_model;
        match role {
            "system" => request.system += &text(content),
            "tool" => request.results.push(text(content)),
            "function_call_output" => request.results.push(text(&message["output"])),
            "user" => {
                let results = items(content).flat_map(|it| {
                    [&it["content"], &it["functionResponse"]["response"]["content"]]
                });
                request.results.extend(results.filter(|it| !it.is_null()).map(text));
                request.said.extend(Some(text(content)).filter(|it| !it.is_empty()));
            }
            _ => {}
        }
    }
    request
}

pub fn write(received: &Received, reply: &Reply) -> Response {
    let sse = |event: Value| format!("data: {event}\n\n");
    let named =
        |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    let mut frames: Vec<String> = match format(received) {
        Format::Chat => {
            chat(reply).into_iter().map(sse).chain(["data: [DONE]\n\n".into()]).collect()
        }
        Format::Anthropic => anthropic(reply).into_iter().map(named).collect(),
        Format::Responses => responses(reply).into_iter().map(named).collect(),
        Format::Gemini => gemini(reply).into_iter().map(sse).collect(),
    };
    if reply.broken_off {
        frames.pop();
    }
    respond(200, &[("content-type", "text/event-stream")], frames.concat())
}

fn call_id() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("call_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Arguments arrive in pieces, as they do from real servers.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn stop<'a>(reply: &Reply, truncated: &'a str, calls: &'a str, plain: &'a str) -> &'a str {
    match (reply.truncated, reply.calls.is_empty()) {
        (true, _) => truncated,
        (_, false) => calls,
        _ => plain,
    }
}

fn chat(reply: &Reply) -> Vec<Value> {
    let delta = |delta: Value| json!({ "choices": [{ "index": 0, "delta": delta }] });
    let mut events = vec![delta(
        json!({ "role": "assistant", "content": reply.text, "reasoning_content": reply.reasoning }),
    )];
    for (index, (name, arguments)) in reply.calls.iter().enumerate() {
        let [first, second] = halves(arguments);
        events.push(delta(json!({ "tool_calls": [{ "index": index, "id": call_id(), "function": { "name": name, "arguments": first } }] })));
        events.push(delta(
            json!({ "tool_calls": [{ "index": index, "function": { "arguments": second } }] }),
        ));
    }
    events.push(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": stop(reply, "length", "tool_calls", "stop") }] }));
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": { "cached_tokens": 40 } });
    events.push(json!({ "choices": [], "usage": usage }));
    events
}

fn anthropic(reply: &Reply) -> Vec<Value> {
    let mut blocks = Vec::new();
    if let Some(thought) = &reply.reasoning {
        let deltas = vec![
            json!({ "type": "thinking_delta", "thinking": thought }),
            json!({ "type": "signature_delta", "signature": format!("signed-{thought}") }),
        ];
        blocks.push((json!({ "type": "thinking", "thinking": "" }), deltas));
        blocks.push((
            json!({ "type": "redacted_thinking", "data": format!("redacted-{thought}") }),
            Vec::new(),
        ));
    }
    blocks.push((
        json!({ "type": "text", "text": "" }),
        vec![json!({ "type": "text_delta", "text": reply.text })],
    ));
    for (name, arguments) in &reply.calls {
        let deltas = halves(arguments)
            .map(|half| json!({ "type": "input_json_delta", "partial_json": half }));
        blocks.push((
            json!({ "type": "tool_use", "id": call_id(), "name": name, "input": {} }),
            deltas.into(),
        ));
    }
    let usage = json!({ "input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1 });
    let mut events = vec![
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "ping" }),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas.into_iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let reason = stop(reply, "max_tokens", "tool_use", "end_turn");
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 10 } }));
    events.push(json!({ "type": "message_stop" }));
    events
}

fn responses(reply: &Reply) -> Vec<Value> {
    let thought = |it| json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": format!("signed-{it}") });
    let call = |(name, arguments): &(String, String)| json!({ "type": "function_call", "call_id": call_id(), "name": name, "arguments": arguments });
    let output: Vec<_> =
        reply.reasoning.iter().map(thought).chain(reply.calls.iter().map(call)).collect();
    let mut events = vec![json!({ "type": "response.output_text.delta", "delta": reply.text })];
    for (index, item) in output.iter().enumerate() {
        events.push(
            json!({ "type": "response.output_item.added", "output_index": index, "item": item }),
        );
        events.push(
            json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
        );
    }
    let status = stop(reply, "incomplete", "completed", "completed");
    let usage = json!({ "input_tokens": 100, "output_tokens": 10, "total_tokens": 110, "input_tokens_details": { "cached_tokens": 40 } });
    let response = json!({ "id": "resp_1", "model": "scripted", "status": status, "output": output, "usage": usage });
    events.push(json!({ "type": format!("response.{status}"), "response": response }));
    events
}

/// Gemini carries arguments as objects, so its cannot be malformed JSON.
fn object(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| json!({}))
}

fn gemini(reply: &Reply) -> Vec<Value> {
    let mut parts: Vec<_> = reply
        .calls
        .iter()
        .map(|(name, it)| json!({ "functionCall": { "name": name, "args": object(it) } }))
        .collect();
    if let (Some(first), Some(thought)) = (parts.first_mut(), &reply.reasoning) {
        first["thoughtSignature"] = format!("signed-{thought}").into();
    }
    let usage = json!({ "promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 10, "totalTokenCount": 110 });
    let content = |parts| json!({ "role": "model", "parts": parts });
    let last = json!({ "content": content(json!(parts)), "finishReason": stop(reply, "MAX_TOKENS", "STOP", "STOP") });
    vec![
        json!({ "candidates": [{ "content": content(json!([{ "text": reply.text }])) }] }),
        json!({ "candidates": [last], "usageMetadata": usage }),
    ]
}
