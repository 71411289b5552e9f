//! `cost`, and the cache of replies.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Model, Reply, World, assert_has};
use crate::workflows::{go, say};

pub fn cost(world: &World, flags: &[&str]) -> Value {
    world.run(&[&["cost", "--json"], flags].concat()).expect(0).json()
}

fn row<'a>(costs: &'a Value, name: &str) -> &'a Value {
    costs["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {costs:#}"))
}

#[test]
fn totals_equal_what_the_server_reported_in_every_format() {
    // Only those two formats have reported usage by the time that their last frame is lost.
    for (provider, aborted) in [("compatible", 1), ("anthropic", 1), ("openai", 0), ("gemini", 0)] {
        let (mut world, count) = (World::new(), AtomicUsize::new(0));
        let model = Model::start(move |request| match count.fetch_add(1, SeqCst) {
            0 => Reply::error(503, &[("retry-after", "0")], "busy"),
            1 => Reply { broken_off: true, ..smooth(request) },
            _ => smooth(request),
        });
        world.environment = ["ANTHROPIC", "OPENAI", "GEMINI"]
            .map(|it| (format!("{it}_API_KEY"), "made-up".into()))
            .into();
        world.settings("prices.m = { input = 10, output = 100, cache_read = 1 }");
        let report = world
            .goal(&model, &["--approve-plan", "--model", &format!("{provider}/m")])
            .expect(0)
            .json();
        let billed = model.requests().len() as i64 - 2 + aborted;
        let total = &cost(&world, &[])["total"];
        assert_eq!(
            [&total["input"], &total["cache_read"], &total["output"]],
            [100 * billed, 40 * billed, 10 * billed],
            "{provider}"
        );
        assert_eq!((&report["usage"]["input"], &total["requests"]), (&total["input"], &json!(6)));
        let micros = |key: &str| (total[key].as_f64().unwrap() * 1e6).round() as i64;
        assert_eq!((micros("usd"), micros("saved_usd")), (1640 * billed, 360 * billed));
    }
}

#[test]
fn every_division_adds_up_and_failed_attempts_are_told_apart() {
    let world = World::new();
    let model = model(|request| {
        match (request.phase(), request.task().as_deref(), request.input("lessons"), request.turn) {
            ("plan", ..) => {
                Some(plan([task("easy", &[], Some("true")), task("hard", &["easy"], Some("true"))]))
            }
            ("execute", Some("hard"), None, 0) => Some(shell("ls")),
            ("execute", Some("hard"), None, _) => Some(fail("try harder")),
            _ => None,
        }
    });
    world.goal(&model, &[]).expect(3);
    assert_eq!(cost(&world, &[])["total"]["requests"], 2);
    world.run(&["approve", "last"]).expect(0);
    for by in ["run", "task", "phase", "agent", "model", "skill", "day"] {
        let costs = cost(&world, &["--by", by]);
        let sum = |key: &str| {
            costs["rows"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it[key].as_u64().unwrap())
                .sum::<u64>()
        };
        assert_eq!((sum("input"), sum("failed_tokens"), sum("calls")), (900, 220, 5), "{by}");
    }
    assert_eq!(row(&cost(&world, &["last", "--by", "task"]), "hard")["failed_tokens"], 220);
    assert_eq!(row(&cost(&world, &["--by", "skill"]), "files")["input"], 200);
    let dearest = &cost(&world, &["--by", "agent"])["rows"][0];
    assert_eq!(
        (&dearest["name"], &dearest["tokens_per_success"]),
        (&json!("execute"), &json!(330))
    );
    assert_eq!(cost(&world, &["--since", "2999-01-01"])["rows"], json!([]));
    world.run(&["cost", "last"]).expect(0).says("tokens per success");
}

#[test]
fn text_in_csv_stays_text() {
    let world = World::new();
    let workflow = r#"start = "all"
agents.a = {}
steps.all = { kind = "parallel", each = "[{'id': '-2-3'}, {'id': '12e4'}]", body = { kind = "agent", agent = "a" }, next = [{ to = "done" }] }"#;
    go(&world, &Model::start(|_| say("")), workflow, &[]).expect(0);
    let csv = world.run(&["cost", "--by", "task", "--csv"]).expect(0).stdout;
    ["name,requests,", "\n'-2-3,1,", "\n'12e4,1,"].iter().for_each(|part| assert_has(&csv, part));
}

#[test]
fn the_cache_is_opt_in_free_and_never_feeds_a_retry_its_own_failure() {
    let (world, count) = (World::new(), AtomicUsize::new(0));
    let model = Model::start(move |_| say(&count.fetch_add(1, SeqCst).to_string()));
    let workflow = r#"start = "work"
agents.a = {}
steps.work = { kind = "agent", agent = "a", retries = 1, assert = [{ that = "output.summary != input.?not.orValue('')" }], next = [{ to = "done", output = "output.summary" }] }"#;
    let run = |flags: &[&str]| go(&world, &model, workflow, flags).expect(0).json();
    assert_eq!(run(&["--cache"])["output"], "0");
    let again = run(&["--cache"]);
    assert_eq!((&again["output"], &again["usage"]["input"]), (&json!("0"), &json!(0)));
    assert_eq!(run(&[])["output"], "1");
    assert_eq!(run(&["--cache", "--principal", "other"])["output"], "2");
    assert_eq!(run(&["--cache", "--input", r#"{"not": "0"}"#])["output"], "3");
}
