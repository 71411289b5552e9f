//! `tracing` spans under OpenTelemetry's GenAI names. They hold no prompt, argument or result.

use tracing::field::Empty;
use tracing::{Span, info_span};

use super::{Agent, Called, Stream};
use crate::model::Turn;

pub fn workflow(run: &str, name: &str) -> Span {
    info_span!(
        "invoke_workflow",
        otel.name = format!("invoke_workflow {name}"),
        gen_ai.operation.name = "invoke_workflow",
        gen_ai.workflow.name = name,
        tackroom.run = run,
    )
}

pub fn agent(name: &str, stream: &Stream) -> Span {
    info_span!(
        "invoke_agent",
        otel.name = format!("invoke_agent {name}"),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = name,
        gen_ai.conversation.id = conversation(stream),
    )
}

pub fn chat(agent: &Agent, stream: &Stream) -> Span {
    let name = agent.model.name();
    let (provider, model) = name.split_once('/').unwrap_or_default();
    info_span!(
        "chat",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = if provider == "gemini" { "gcp.gemini" } else { provider },
        gen_ai.request.model = model,
        gen_ai.agent.name = agent.name,
        gen_ai.conversation.id = conversation(stream),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
    )
}

pub fn chat_ended(span: &Span, turn: Option<&Turn>) {
    let Some(Turn { usage, .. }) = turn else {
        span.record("otel.status_code", "error");
        return;
    };
    span.record("gen_ai.usage.input_tokens", usage.input as i64)
        .record("gen_ai.usage.output_tokens", usage.output as i64)
        .record("gen_ai.usage.cache_read.input_tokens", usage.cache_read as i64)
        .record("gen_ai.usage.cache_creation.input_tokens", usage.cache_write as i64);
}

pub fn tool(name: &str) -> Span {
    info_span!(
        "execute_tool",
        otel.name = format!("execute_tool {name}"),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = name,
        tackroom.rule = Empty,
    )
}

pub fn tool_ended(span: &Span, called: &Called) {
    span.record("tackroom.rule", called.decision.as_ref().map(|it| it.rule.as_str()))
        .record("otel.status_code", (!called.done.outcome.ok).then_some("error"));
}

fn conversation(stream: &Stream) -> String {
    format!("{}/{}", stream.run().unwrap_or_default(), stream.name)
}
