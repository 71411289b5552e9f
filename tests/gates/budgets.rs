//! Budgets, loops and storms. Each scripted reply reports 100 tokens in, 40 of them cached, and 10 out.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::support::assert_has;
use crate::support::script::*;

/// A reply then costs 50 cents, nearly all of it for its output.
const DEAR: &str = "prices.scripted = { input = 0, output = 50000 }\n";

#[test]
fn a_run_that_runs_out_waits_with_its_work_and_resumes_with_more() {
    let (world, model) = (World::new(), Model::start(smooth));
    world.go(&model, &["--max-tokens", "500"]).expect(3);
    world.run(&["show", "last"]).says("run: tokens = 500").says("--max-tokens N");
    assert!(model.requests().is_empty());
    world.run(&["resume", "last"]).expect(3);
    world.run(&["resume", "last", "--max-tokens", "30000"]).expect(0);
    assert_has(&model.requests()[0].raw, "16384");

    for cap in [
        "budget.run.turns = 3",
        "budget.run.calls = 3",
        "budget.agent.turns = 1",
        "agents.execute.budget.calls = 1",
    ] {
        let model = Model::start(smooth);
        let waiting = world.settings(cap).go(&model, &[]).expect(3).json();
        assert_eq!(waiting["waiting"][0]["kind"], "budget", "{cap}");
        while world.run(&["approve", "last"]).code == 3 {}
        assert_eq!(
            (world.run(&["runs", "--json"]).json()[0]["status"].take(), model.requests().len()),
            (json!("done"), 6)
        );
    }
    world.go(&model, &[]).expect(3);
    world.run(&["reject", "last", "--reason", "enough"]).expect(1).says("could pass the budget");
}

#[test]
fn tokens_and_money_are_capped_in_every_scope() {
    let model = Model::start(smooth);
    for (scope, named) in
        [("call", "call"), ("agent", "agent research"), ("run", "run"), ("day", "day")]
    {
        for measure in ["tokens", "usd"] {
            let world = World::new();
            // The least reply costs $5, which the default caps allow.
            let price = "prices.scripted = { input = 0, output = 5000 }";
            world.settings(&format!("{price}\nbudget.{scope}.{measure} = 2"));
            let waiting = world.go(&model, &[]).expect(3).json()["waiting"][0].take();
            assert_eq!((&waiting["scope"], &waiting["measure"]), (&json!(named), &json!(measure)));
        }
    }
    assert!(model.requests().is_empty());
}

#[test]
fn the_day_is_shared_by_runs_and_calls() {
    let (world, model) = (World::new(), Model::start(smooth));
    world.settings("budget.day.turns = 8").go(&model, &[]).expect(0);
    world.go(&model, &[]).expect(3).says("\"day\"");
    assert_eq!(model.requests().len(), 8);
    world.settings("tools.files_list.price = 0.4\nbudget.day.usd = 1");
    let codes = [(); 3].map(|()| world.call("files_list", json!({})).code);
    assert_eq!(codes, [0, 0, 3]);
}

#[test]
fn time_is_capped_for_a_call_and_a_run_and_waiting_is_free() {
    let world = World::new();
    let slow = model(|_| {
        std::thread::sleep(Duration::from_millis(400));
        None
    });
    world.settings("budget.call.seconds = 0.1").go(&slow, &[]).expect(3).says("\"seconds\"");
    world.settings("budget.run.seconds = 1").go(&slow, &[]).expect(3).says("\"seconds\"");
    assert!(slow.requests().len() <= 4);

    let quick = Model::start(smooth);
    world.settings("budget.run.seconds = 600").goal(&quick, &[]).expect(3);
    let db = rusqlite::Connection::open(world.home.join("tackroom.db")).unwrap();
    db.execute("UPDATE events SET at = at - 3600000", []).unwrap();
    world.run(&["approve", "last"]).expect(0);
}

#[test]
fn money_follows_the_price_table_and_a_local_server_is_free() {
    let (world, model) = (World::new(), Model::start(smooth));
    world.go(&model, &["--max-cost", "5"]).expect(0).says("counts as free");
    assert!(world.go(&model, &[]).expect(0).json()["usd"].is_null());
    let cost = |flags: &[&str]| {
        (world.go(&model, flags).expect(0).json()["usd"].as_f64().unwrap() * 1e6).round()
    };
    assert_eq!(cost(&["--model", "compatible/claude-haiku-4-5"]), 6.0 * (60.0 + 4.0 + 50.0));
    world.settings("prices.scripted = { input = 1, cache_read = 0.5, output = 2 }\ntools.files_write.price = 0.01");
    assert_eq!(cost(&["--max-cost", "5"]), 6.0 * (60.0 + 20.0 + 20.0) + 10_000.0);
}

#[test]
fn a_hosted_model_with_no_known_price_is_capped_on_an_estimate() {
    let (world, model) = (World::new(), Model::start(smooth));
    let unknown = ["--model", "compatible/claude-unheard-of"];
    let report = world.go(&model, &unknown).expect(0).json();
    assert!(report["usd_is_estimate"] == true && report["usd"].as_f64() > Some(0.005), "{report}");
    world.run(&["show", "last"]).says("an estimate");
    world.run(&["cost"]).says("an estimate");
    world.go(&model, &[&unknown[..], &["--max-cost", "0.001"]].concat()).expect(3).says("budget");
}

#[test]
fn a_failing_call_or_a_cycle_is_corrected_and_then_ends_the_attempt() {
    type Script = fn(usize) -> Reply;
    let circles: [(Script, &str, &str); 2] = [
        (
            |turn| {
                call("files_read", json!({ "path": "no" }))
                    .and("shell_run", json!({ "command": format!("echo {turn}") }))
            },
            "keeps failing",
            "same failing call",
        ),
        (|turn| write("x", ["a", "b"][turn % 2]), "repeating calls", "in circles"),
    ];
    for (reply, correction, lesson) in circles {
        let model = model(move |it| {
            (it.phase() == "execute" && it.input("lessons").is_none()).then(|| reply(it.turn))
        });
        World::new().go(&model, &[]).expect(0);
        assert!(
            model
                .requests()
                .iter()
                .any(|it| it.results.last().is_some_and(|it| it.contains(correction)))
        );
        assert_has(model.openings("execute")[1].input("lessons").unwrap(), lesson);
        assert!(model.requests().len() < 20);
    }
}

const FIFTY: &str = r#"start = "all"
agents.worker = {}
schemas.any.type = "object"
[steps.all]
kind = "parallel"
each = "lists.range(50)"
at_once = 50
body = { kind = "agent", agent = "worker", output = "any" }
next = [{ to = "done" }]"#;

/// A server whose nth answer fails if `fails(n)`, with counts of its successes and of its most
/// requests at once.
fn stormy(fails: fn(usize) -> bool) -> (Model, Arc<[AtomicUsize; 2]>) {
    let (counts, asked, now) =
        (Arc::<[AtomicUsize; 2]>::default(), AtomicUsize::new(0), AtomicUsize::new(0));
    let shared = counts.clone();
    let model = Model::start(move |_| {
        shared[1].fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(10));
        now.fetch_sub(1, SeqCst);
        match asked.fetch_add(1, SeqCst) {
            n if fails(n) && n % 2 == 0 => {
                Reply::error(429, &[("retry-after-ms", "20")], "slow down")
            }
            n if fails(n) => Reply::error(500, &[("retry-after-ms", "5")], "oops"),
            _ => (shared[0].fetch_add(1, SeqCst), submit(json!({}))).1,
        }
    });
    (model, counts)
}

#[test]
fn fifty_tasks_against_a_failing_server_keep_to_the_retry_budget_and_the_cap() {
    let world = World::new();
    world.file("fifty.toml", FIFTY);
    let run = |model: &Model, flags: &[&str]| {
        world.goal(model, &[&["--workflow", "fifty.toml"], flags].concat())
    };

    let (dead, counts) = stormy(|_| true);
    run(&dead, &[]).expect(1).says("resume the run");
    assert!(dead.requests().len() <= 8 + 30 + 8 && counts[1].load(SeqCst) <= 8);

    let (flaky, counts) = stormy(|n| n % 5 == 0);
    run(&flaky, &[]).expect(0);
    assert!(counts[0].load(SeqCst) == 50 && (2..=8).contains(&counts[1].load(SeqCst)));

    // The least room for a reply costs $51.20, so requests stop when less than that is left.
    let (flaky, counts) = stormy(|n| n % 5 == 0);
    world.settings(&format!("{DEAR}budget.day.usd = 1e5"));
    let report = run(&flaky, &["--max-cost", "60"]).expect(3).json();
    assert_eq!((report["usd"].as_f64(), counts[0].load(SeqCst)), (Some(9.0), 18));
    assert_eq!(report["waiting"].as_array().unwrap().len(), 1);
    world.run(&["resume", "last", "--max-cost", "10000"]).expect(0);
    assert_eq!(counts[0].load(SeqCst), 50);
}
