//! `show`, and spans.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use prost::Message;
use serde_json::Value;

use crate::memory::conversations::{labour, labourer};
use crate::support::script::*;
use crate::support::server::{Server, respond};
use crate::support::{World, assert_lacks};

#[test]
fn the_timeline_has_agents_requests_gates_and_times() {
    let (world, model) = (World::new(), doing(|| shell("true")));
    world.settings("tools.shell_run = 'deny'").goal(&model, &["--approve-plan"]).expect(0);
    let shown = world.run(&["show", "last"]).says("execute on compatible/scripted, 220 tokens");
    shown
        .says("request 3: model chose shell_run (100 tokens in, 10 out, ")
        .says(" ms, deny by [tools] shell_run)");
    let lines: Vec<Value> = world
        .run(&["show", "last", "--jsonl"])
        .stdout
        .lines()
        .map(|it| it.parse().unwrap())
        .collect();
    assert_eq!(Value::from(lines), world.run(&["show", "last", "--json"]).json()["events"]);
    world.run(&["show", "last", "--request", "0"]).expect(2).says("has 6 requests");
}

#[test]
fn each_request_is_shown_as_the_server_received_it_across_summaries() {
    let (world, model) = (World::new(), labourer(20, |_| None));
    labour(world.settings("context_tokens = 5000"), &model).expect(0);
    let requests = model.requests();
    assert!(requests.len() > 21);
    for (number, received) in (1..).zip(requests) {
        let shown =
            world.run(&["show", "last", "--request", &format!("{number}")]).expect(0).json();
        let of = |role: &'static str| {
            shown["messages"].as_array().unwrap().iter().filter(move |it| it["role"] == role)
        };
        let texts =
            |role| of(role).map(|it| it["text"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
        assert_eq!(
            (texts("user"), texts("tool"), of("assistant").count()),
            (received.said, received.results, received.turn)
        );
        let wire: Value = received.raw.parse().unwrap();
        assert_eq!(
            (&shown["system"], &shown["tools"][0]["parameters"]),
            (&received.system.into(), &wire["tools"][0]["function"]["parameters"])
        );
    }
}

#[test]
fn spans_decode_with_the_official_types_and_hold_no_content() {
    let (mut world, collector) = (World::new(), Server::start(|_| respond(200, &[], "")));
    world.environment.push(("OTEL_EXPORTER_OTLP_ENDPOINT".into(), collector.url("")));
    world.goal(&model(|_| None), &["--approve-plan"]).expect(0);
    let received = collector.received();
    assert_eq!(received[0].path, "/v1/traces");
    received.iter().for_each(|it| assert_lacks(&it.body, "out.txt"));
    let exports =
        received.iter().map(|it| ExportTraceServiceRequest::decode(&it.bytes[..]).unwrap());
    let spans: Vec<_> = exports
        .flat_map(|it| it.resource_spans)
        .flat_map(|it| it.scope_spans)
        .flat_map(|it| it.spans)
        .collect();
    let named = |name: &str| spans.iter().find(|it| it.name == name).unwrap();
    let attribute = |span, key: &str| {
        named(span)
            .attributes
            .iter()
            .find(|it| it.key == key)
            .unwrap()
            .value
            .clone()
            .unwrap()
            .value
            .unwrap()
    };
    assert_eq!(spans.iter().filter(|it| it.name == "chat scripted").count(), 6);
    assert_eq!(
        attribute("chat scripted", "gen_ai.usage.cache_read.input_tokens"),
        Attribute::IntValue(40)
    );
    assert_eq!(
        attribute("execute_tool files_write", "gen_ai.operation.name"),
        Attribute::StringValue("execute_tool".into())
    );
    assert_eq!(
        named("execute_tool files_write").parent_span_id,
        named("invoke_agent execute").span_id
    );
    assert_eq!(
        named("invoke_agent execute").parent_span_id,
        named("invoke_workflow default").span_id
    );
}
