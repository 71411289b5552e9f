//! Schemas, retries, time limits, fallbacks, questions and assertions.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::{events, go, say};
use crate::support::script::{submit, write};
use crate::support::server::{Server, respond};
use crate::support::{Model, World, assert_has, assert_lacks};

fn one_agent(step: &str) -> String {
    format!(
        "start = 'work'\nagents.a.tools = ['files_write']\n[steps.work]\nkind = 'agent'\nagent = 'a'\nwrites = true\n{step}"
    )
}

#[test]
fn every_hand_over_is_held_to_its_schema() {
    let (world, model) = (World::new(), Model::start(|_| say("unused")));
    let workflow = r#"
start = "read"
accepts = "named"
output = "short"
schemas.named = { type = "object", required = ["path"], properties.path.type = "string" }
schemas.plain = { properties.path.pattern = "^[a-z]+$" }
schemas.digits = { type = "string", pattern = "^[0-9]+$" }
schemas.short = { maxLength = 2 }
steps.read = { kind = "tool", tool = "files_read", input.path = "input.path", accepts = "plain", output = "digits", next = [{ to = "done" }] }
"#;
    world.file("good", "12").file("words", "ab").file("long", "123");
    let read = |path: Value| {
        go(&world, &model, workflow, &["--input", &json!({ "path": path }).to_string()])
    };
    read(json!(1)).expect(2).says("The input does not fit the schema `named`: at /path");
    assert_eq!(world.run(&["runs", "--json"]).json(), json!([]));
    read(json!("A")).expect(1).says("The input does not fit the schema `plain`");
    read(json!("words")).expect(1).says("The output does not fit the schema `digits`");
    read(json!("long")).expect(1).says("The output does not fit the schema `short`");
    assert_eq!(read(json!("good")).expect(0).json()["output"], "12");
}

#[test]
fn a_claim_that_fails_an_assertion_is_tried_afresh_until_the_retries_end() {
    let world = World::new();
    let workflow = one_agent(
        r#"input.last = "reason"
retries = 2
assert = [{ that = "'added b' in changed", message = "There is no b." }]
next = [{ to = "done" }]"#,
    );
    let stubborn = Model::start(|_| say("all done"));
    go(&world, &stubborn, &workflow, &[]).expect(1).says("There is no b.");
    assert_eq!(stubborn.requests().len(), 3);

    let learning = Model::start(|request| match (request.input("last"), request.turn) {
        (None, 0) => write("a", ""),
        (Some("There is no b."), 0) => write("b", ""),
        _ => say("all done"),
    });
    go(&world, &learning, &workflow, &[]).expect(0);
    assert_eq!((world.read("a"), world.read("b").is_some()), (None, true));
}

#[test]
fn a_timeout_takes_the_fallback_and_marks_the_run() {
    let world = World::new();
    let model = Model::start(|_| {
        sleep(Duration::from_secs(20));
        say("late")
    });
    let workflow = one_agent(
        r#"seconds = 0.3
next = [{ to = "done" }, { on = "timeout", to = "done", output = "'sorry'", review = true }]"#,
    );
    let report = go(&world, &model, &workflow, &[]).expect(0).json();
    assert_eq!(report["output"], "sorry");
    assert_has(report["review"][0].as_str().unwrap(), "time limit of 0.3 s");
    world.run(&["show", "last"]).says("Marked for review");
}

#[test]
fn waiting_for_a_person_does_not_count_against_a_time_limit() {
    let world = World::new();
    let workflow = r#"start = "ask"
steps.ask = { kind = "approval", question = "'Well?'", seconds = 1, next = [{ to = "done" }] }"#;
    go(&world, &Model::start(|_| say("")), workflow, &[]).expect(3);
    sleep(Duration::from_millis(1100));
    world.run(&["answer", "last", "yes"]).expect(0);
}

#[test]
fn a_send_that_timed_out_is_not_repeated_unasked_and_can_be_compensated() {
    let world = World::new();
    let shop = Server::start(|request| {
        sleep(Duration::from_secs(if request.path == "/charge" { 30 } else { 0 }));
        respond(200, &[], "ok")
    });
    world
        .install("probe", &["--host", &shop.address.to_string()])
        .settings("tools.'probe_*' = { verdict = 'allow', trusted = true }");
    let post = |path: &str| json!({ "tool": "probe_act", "arguments": { "steps": [["net", "POST", shop.url(path), ""]] } });
    let input = json!({ "charge": post("/charge"), "void": post("/void") }).to_string();
    let workflow = r#"start = "charge"
steps.charge = { kind = "tool", call = "input.charge", seconds = 3, retries = 1, next = [{ to = "done" }, { on = "failure", when = "sent != []", to = "void" }] }
steps.void = { kind = "tool", call = "input.void", next = [{ to = "failed", reason = "'Voided.'" }] }"#;
    go(&world, &Model::start(|_| say("")), workflow, &["--input", &input])
        .expect(3)
        .says("made this very call before");
    world.run(&["reject", "last", "--reason", "no"]).expect(1).says("Voided.");
    assert_eq!(
        shop.received().iter().map(|it| &*it.path).collect::<Vec<_>>(),
        ["/charge", "/void"]
    );
}

#[test]
fn any_agent_can_ask_and_the_workflow_may_take_the_question_itself() {
    let world = World::new();
    let model = Model::start(|request| match request.input("answers") {
        None => submit(json!({ "need_info": "Which horse?" })),
        Some(answers) => submit(json!({ "summary": answers, "need_info": null })),
    });
    go(&world, &model, &one_agent("next = [{ to = 'done' }]"), &[]).expect(3).says("Which horse?");
    let output = &world.run(&["answer", "last", "the grey", "--json"]).expect(0).json()["output"];
    assert_has(output["summary"].as_str().unwrap(), "the grey");
    assert_eq!(output.as_object().unwrap().len(), 1);

    let taken = one_agent("next = [{ on = 'need-info', to = 'done', output = 'output.question' }]");
    assert_eq!(go(&world, &model, &taken, &[]).expect(0).json()["output"], "Which horse?");

    let endless = Model::start(|_| submit(json!({ "status": "need-info", "summary": "And?" })));
    go(&world, &endless, &one_agent("next = [{ to = 'done' }]"), &[]).expect(3);
    for code in [3, 3, 1] {
        world.run(&["answer", "last", "so"]).expect(code);
    }
}

#[test]
fn a_plans_tasks_go_to_specialists_with_their_own_model_temperature_tools_and_quota() {
    let (world, tries) = (World::new(), AtomicUsize::new(0));
    let model = Model::start(move |request| match request.input("team") {
        Some(_) => {
            let agent = ["poet", "coder"][tries.fetch_add(1, SeqCst)];
            submit(json!({ "tasks": [{ "id": "a", "agent": agent }, { "id": "b" }] }))
        }
        None => say("done"),
    });
    let workflow = r#"
start = "plan"
schemas.plan = { type = "object" }
agents.planner = {}
agents.writer = { description = "Writes prose.", temperature = 0.9, budget.tokens = 10 }
agents.coder = { model = "compatible/coder", temperature = 0, tools = ["shell_run"] }
steps.plan = { kind = "agent", agent = "planner", input.team = "agents", output = "plan", tasks = { field = "tasks", agents = ["writer", "coder"] }, next = [{ to = "do" }] }
steps.do = { kind = "parallel", each = "steps.plan.tasks", body = { kind = "agent", agent = "writer", route = "item.?agent.orValue(null)" }, next = [{ to = "done" }] }
"#;
    go(&world, &model, workflow, &[]).expect(3).says("agent writer");
    world.run(&["approve", "last"]).expect(0);
    let requests = model.requests();
    let raw = |index: usize| serde_json::from_str::<Value>(&requests[index].raw).unwrap();
    assert_has(&requests[0].said[0], "Writes prose.");
    assert_lacks(&requests[0].raw, "temperature");
    assert_has(&requests[1].results[0], "there is no agent `poet`");
    assert_eq!((&raw(2)["model"], &raw(2)["temperature"]), (&json!("coder"), &json!(0.0)));
    assert!(requests[2].tools.contains(&"shell_run".into()));
    assert_eq!((&raw(3)["temperature"], requests[3].tools.len()), (&json!(0.9), 1));
    assert_eq!(events(&world, "joined").len(), 2);
}
