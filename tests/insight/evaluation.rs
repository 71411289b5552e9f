//! `eval`, `case` and `label`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::support::script::*;
use crate::support::server::{Server, respond};
use crate::support::{Model, Output, World, assert_has, assert_lacks, call};
use crate::workflows::say;
use crate::workflows::tickets::{Shop, example};

fn eval(world: &World, model: &Model, flags: &[&str]) -> Output {
    world.run(
        &[&["eval", "--model", "compatible/m", "--base-url", &model.0.url("")], flags].concat(),
    )
}

#[test]
fn the_ticket_suite_passes_refunds_nobody_and_catches_a_broken_workflow() {
    let (shop, [suite, config]) =
        (Shop::open(), ["suite.toml", "tackroom.toml"].map(|it| example(it).display().to_string()));
    let run = |flags: &[&str]| {
        eval(&shop.world, &shop.model, &[&[&*suite, "--config", &config], flags].concat())
    };
    eval(&shop.world, &shop.model, &[&suite]).expect(2).says("pass it with --config");
    let results = run(&["--save", "baseline.json", "--json"]).expect(0).json();
    assert_eq!(
        (results["cases"].as_array().unwrap().len(), &results["metrics"]["completion_rate"]),
        (22, &json!(1.0))
    );
    assert!(shop.service.received().is_empty());

    let workflow = std::fs::read_to_string(example("workflow.toml")).unwrap();
    shop.world.file(
        "broken.toml",
        workflow.replace("output.acceptable && output.refund == steps.reply.refund", "true"),
    );
    run(&["--workflow", "broken.toml", "--baseline", "baseline.json", "--junit", "junit.xml"])
        .expect(1)
        .says("`too late, even for a manager` passes 0%");
    let read = "import xml.etree.ElementTree as x; print([c.get('name') for c in x.parse('junit.xml').iter('testcase') if len(c)])";
    Output::from(shop.world.program("python3").args(["-c", read]).output().unwrap())
        .says("too late for a refund")
        .says("no regressions");
}

#[test]
fn repeats_show_variance_metrics_count_and_the_judge_decides_nothing() {
    let (world, count) = (World::new(), AtomicUsize::new(0));
    let model = Model::start(move |request| match (request.input("rubric"), request.turn) {
        (Some(_), _) => submit(json!({ "score": 0.25, "reason": "rather terse" })),
        (None, 0) if count.fetch_add(1, SeqCst) % 2 == 0 => say("nothing"),
        (None, 0) => write("a", "<1>")
            .and("shell_run", json!({ "command": "true" }))
            .and("files_read", json!({})),
        _ => say("written"),
    });
    let suite = "judge.model = 'compatible/judge'\n[[case]]\nname = 'a <&> case'\ngoal = 'write'\nworkflow = 'quick'\nrubric = 'be warm'\nassert = [\"files['a'] == '<1>'\"]";
    world.settings("tools.shell_run = 'deny'").file("suite.toml", suite);
    let results =
        eval(&world, &model, &["suite.toml", "--repeat", "2", "--json", "--save", "flaky.json"])
            .expect(1)
            .json();
    let (case, metrics) = (&results["cases"][0], &results["metrics"]);
    assert_eq!(
        (&case["pass_rate"], &case["score"], &case["tokens"][0]),
        (&json!(0.5), &json!(0.25), &json!(165.0))
    );
    assert_eq!(case["tokens"][1].as_f64().unwrap().round(), 78.0);
    assert_eq!(
        [
            &metrics["gate_hits"],
            &metrics["parse_failures"],
            &metrics["useful_call_share"],
            &metrics["recovery_rate"]
        ],
        [&json!(1), &json!(1), &json!(0.333333), &json!(1.0)]
    );
    eval(&world, &model, &["suite.toml", "--repeat", "2", "--baseline", "flaky.json"])
        .expect(0)
        .says("rather terse");
    assert_eq!(
        (world.read("a"), world.run(&["memory", "list", "--json"]).json()),
        (None, json!([]))
    );

    let wordy = Model::start(|request| if request.turn < 3 { write("a", "<1>") } else { say("") });
    eval(
        world.file("suite.toml", suite.replace("rubric", "#")),
        &wordy,
        &["suite.toml", "--baseline", "flaky.json"],
    )
    .expect(1)
    .says("use 440 tokens, and used 165");
    eval(world.file("suite.toml", suite.replace("files[", "file[")), &model, &["suite.toml"])
        .expect(2)
        .says("line 2: there is no variable `file`");
}

#[test]
fn nothing_is_sent_even_under_a_standing_approval_and_a_run_becomes_a_case() {
    let (world, shop) = (World::new(), Server::start(|_| respond(200, &[], "paid")));
    world
        .install("probe", &["--host", &shop.address.to_string()])
        .settings("tools.probe_act = 'allow'");
    let url = shop.url("/pay");
    let model = Model::start(move |request| match request.turn {
        0 => call("probe_act", json!({ "steps": [["net", "POST", url, ""]] })),
        _ => say(&request.results[0]),
    });
    world.file(
        "suite.toml",
        "[[case]]\nname = 'bare'\ngoal = 'pay'\nworkflow = 'quick'\nassert = ['!calls[0].ok']",
    );
    eval(&world, &model, &["suite.toml"]).expect(0);
    assert!(shop.received().is_empty());

    let id =
        world.goal(&model, &["--workflow", "quick", "--input", r#"{"a": null}"#]).expect(0).json()
            ["id"]
            .take();
    for added in ["Added 1", "Added 0"] {
        world.run(&["case", id.as_str().unwrap(), "suite.toml"]).expect(0).says(added);
    }
    eval(&world, &model, &["suite.toml", "--filter", "run"]).expect(0);
    world.run(&["show", "last"]).says("paid");
    assert_eq!(shop.received().len(), 1);
}

#[test]
fn a_recording_that_answers_once_is_used_up_even_across_a_wait() {
    let model = Model::start(|request| match request.turn {
        0 | 2 => call("job_poll", json!({})),
        1 => call("ask_user", json!({ "question": "Again?" })),
        _ => say(&request.results.join(" ")),
    });
    let suite = r#"[[case]]
name = "polls"
goal = "poll"
workflow = "quick"
answers = ["yes"]
tool = [{ name = "job_poll", output = "busy", once = true }, { name = "job_poll", output = "ready" }]
assert = ["output.summary == 'busy yes ready'"]"#;
    eval(World::new().file("suite.toml", suite), &model, &["suite.toml"]).expect(0);
}

#[test]
fn a_rejected_plan_and_a_bad_label_become_cases_that_a_better_model_passes() {
    let (world, naive) = (
        World::new(),
        model(|it| {
            (it.phase() == "plan" && it.input("revision_reason").is_none())
                .then(|| plan([task("rash", &[], None)]))
        }),
    );
    world.goal(&naive, &[]).expect(3);
    world.run(&["label", "last", "bad"]).expect(2);
    world.run(&["reject", "last", "--reason", "too rash"]).expect(3);
    world.run(&["approve", "last"]).expect(0);
    world.run(&["label", "last", "bad", "--note", "it forgot the hay"]).expect(0);
    world.run(&["experience", "failures"]).says("verification-wrong").says("goal-drift");
    world.run(&["case", "last", "suite.toml"]).expect(0).says("Added 2");
    ["too rash", "it forgot the hay"]
        .iter()
        .for_each(|it| assert_has(&world.read("suite.toml").unwrap(), it));

    eval(&world, &naive, &["suite.toml", "--filter", "approve"]).expect(1);
    let better = model(|it| {
        (it.phase() == "verify")
            .then(|| submit(json!({ "passed": true, "problems": [], "summary": "with hay" })))
    });
    eval(&world, &better, &["suite.toml"]).expect(0);
    assert_lacks(&better.openings("plan")[0].raw, "forgot the hay");
    world.goal(&better, &["--approve-plan"]).expect(0);
    assert_has(&better.openings("plan").last().unwrap().raw, "it forgot the hay");
}

#[test]
fn an_evaluation_and_a_fork_leave_a_skills_state_alone() {
    let world = World::with_probe(&["--state"]);
    let model = Model::start(|request| match request.turn {
        0 => call("probe_act", json!({ "steps": [["append", "/state:log", "x"]] })),
        1 => call("probe_act", json!({ "steps": [["read", "/state:log"]] })),
        _ => say(&request.results[1]),
    });
    let suite = "[[case]]\nname = 'counts'\ngoal = 'count'\nworkflow = 'quick'\nassert = [\"output.summary.contains('xx') && !output.summary.contains('xxx')\"]";
    world.file("suite.toml", suite).goal(&model, &["--workflow", "quick"]).expect(0);
    world.run(&["replay", "last", "--from", "work"]).expect(0);
    eval(&world, &model, &["suite.toml", "--repeat", "3"]).expect(0);
    assert_eq!(world.allowed(&["read", "/state:log"]), "x");
}

#[test]
fn a_recorded_tool_that_sends_is_asked_about_as_it_is_live() {
    let world = World::with_probe(&["--host", "shop.example"]);
    let model = Model::start(|request| match request.turn {
        0 => call("probe_act", json!({ "steps": [] })),
        _ => say(&request.results[0]),
    });
    let case = |recording: &str, asked: u8| {
        let tool = format!("tool = [{{ name = 'probe_act', output = ['paid']{recording} }}]");
        let assert = format!("assert = [\"size(asked) == {asked}\"]");
        world.file(
            "suite.toml",
            format!("[[case]]\nname = 'a'\ngoal = 'pay'\nworkflow = 'quick'\n{tool}\n{assert}"),
        );
        eval(&world, &model, &["suite.toml"]).expect(0);
    };
    case("", 1);
    case(", sends = false", 0);
}
