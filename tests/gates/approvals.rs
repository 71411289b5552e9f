//! Tiers, and the ways in which a person is asked.

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::support::script::*;
use crate::support::{assert_has, assert_lacks};

#[test]
fn an_approval_covers_one_call_once_while_other_branches_carry_on() {
    let (world, service) = with_service();
    let url = service.url("/pay");
    let model = model(move |it| match (it.phase(), it.task().as_deref(), it.turn) {
        ("plan", ..) => Some(plan([task("pay", &[], None), task("other", &[], None)])),
        ("execute", Some("pay"), 0 | 1) => Some(post(&url, "five")),
        _ => None,
    });
    let waiting = world.go(&model, &[]).expect(3).json();
    assert_eq!(waiting["changes"][0]["path"], "out.txt", "the other task has finished");
    world.run(&["show", "last"]).says("probe_act").says("\"five\"").says("cannot be undone");
    world.run(&["approve", "last"]).expect(3);
    assert_eq!(bodies(&service), ["five"]);
    world.run(&["reject", "last", "--reason", "once will do"]).expect(0);
    assert_eq!(bodies(&service), ["five"]);
    let calls = world.journal("called");
    assert!(
        calls.iter().all(|it| it["decision"]["rule"].as_str().is_some_and(|it| !it.is_empty()))
    );
}

#[test]
fn the_user_can_raise_or_lower_a_tier_and_call_asks_too() {
    let (world, service) = with_service();
    let pay = || world.call("probe_act", posting(&service.url("/"), "x"));
    world.call("probe_act", json!({ "steps": [["net", "GET", service.url("/"), ""]] })).expect(0);
    let id = pay().expect(3).json()["id"].take();
    assert_eq!(bodies(&service), [""]);
    world.run(&["approve", id.as_str().unwrap()]).expect(0);
    world.settings("tools.probe_act.tier = 'write'\ntools.'files_*'.tier = 'high'");
    pay().expect(0);
    assert_eq!(bodies(&service), ["", "x", "x"]);
    world.call("files_list", json!({})).expect(3).says("high risk");
    world.run(&["call", "files_list", "--on-ask", "deny"]).expect(1).says("nobody is there");
}

#[test]
fn unattended_runs_deny_or_fail() {
    let (world, service) = with_service();
    let model = calling(&[("probe_act", posting(&service.url("/"), "x"))]);
    world.go(&model, &["--on-ask", "deny"]).expect(0);
    assert_has(&results(&model)[0], "nobody is there to ask");
    world.goal(&model, &["--on-ask", "deny"]).expect(1).says("the plan needs approval");
    world.go(&model, &["--on-ask", "fail"]).expect(1).says("probe_act needs approval");
    assert!(service.received().is_empty());
    world.run(&["resume", "last", "--on-ask", "wait"]).expect(3);
    world.run(&["approve", "last"]).expect(0);
    assert_eq!(bodies(&service), ["x"]);
}

#[test]
fn a_request_expires() {
    let (world, service) = with_service();
    let model = calling(&[("probe_act", posting(&service.url("/"), "x"))]);
    world.settings("approval_seconds = 0.2").go(&model, &[]).expect(3);
    std::thread::sleep(Duration::from_millis(300));
    world.run(&["approve", "last"]).expect(2).says("has expired");
    world.run(&["resume", "last"]).expect(0);
    assert_has(&results(&model)[0], "ran out");
    assert!(service.received().is_empty());
}

#[test]
fn an_approval_that_a_crash_left_unused_expires_too() {
    let (world, service) = with_service();
    let model = calling(&[("probe_act", posting(&service.url("/"), "x"))]);
    world.go(&model, &[]).expect(3);
    world.run(&["approve", "last"]).expect(0);
    // As if the process had died on recording the approval, eight days ago.
    let rewind = "DELETE FROM events WHERE seq > (SELECT seq FROM events WHERE kind = 'answered');
        UPDATE events SET at = at - 8 * 86400000; UPDATE runs SET status = 'running'";
    rusqlite::Connection::open(world.home.join("tackroom.db"))
        .unwrap()
        .execute_batch(rewind)
        .unwrap();
    world.run(&["resume", "last"]).expect(0);
    assert_has(&results(&model)[0], "ran out");
    assert_eq!(bodies(&service), ["x"]);
}

#[test]
fn an_idempotency_key_starts_one_run_for_each_principal() {
    let (world, model) = (World::new(), Model::start(smooth));
    let start = |more: &[&str]| world.go(&model, &[&["--idempotency-key", "k"], more].concat());
    let (first, asked) = (start(&[]).expect(0).json(), model.requests().len());
    assert_eq!((start(&[]).expect(0).json(), model.requests().len()), (first.clone(), asked));
    start(&["--input", "{\"a\": 1}"]).expect(2).says("something else");
    let other = start(&["--principal", "ana"]).expect(0).json();
    assert!(other["id"] != first["id"] && other["principal"] == "ana");
}

#[test]
fn a_plan_shows_its_tools_risks_and_likely_cost() {
    let (world, service) = with_service();
    world.settings("prices.scripted = { input = 1000, output = 1000 }\nbudget.run.usd = 1e6\nbudget.day.usd = 1e6");
    world.goal(&Model::start(smooth), &[]).expect(3);
    let shown = world.run(&["show", "last"]).says("files_write, ");
    let shown =
        shown.says(&format!("probe_act can send to {}, and will ask first", service.address));
    shown.says("Likely cost: about 330 tokens, $0.33");
}

#[test]
fn a_validator_judges_plans_in_place_of_a_person_or_ahead_of_one() {
    let world = World::new();
    let judging = |unsure: bool| {
        model(move |it| match it.phase() {
            "plan" if it.input("revision_reason").is_some() => {
                Some(plan([task("better", &[], None)]))
            }
            "agent" => {
                let approved = it.input("plan")?.contains("better");
                Some(submit(
                    json!({ "approved": approved, "reason": "too vague", "unsure": unsure }),
                ))
            }
            _ => None,
        })
    };
    let model = judging(false);
    world.goal(&model, &["--validator", "instead"]).expect(0);
    assert_has(model.openings("plan")[1].input("revision_reason").unwrap(), "too vague");
    assert_lacks(&model.openings("agent")[0].tools.join(" "), "files_write");
    world.goal(&model, &["--validator", "first"]).expect(3).says("better");
    world.goal(&judging(true), &["--validator", "instead"]).expect(3);
}

#[test]
fn low_confidence_or_high_risk_sends_an_artifact_to_a_person_who_may_edit_it() {
    let world = World::new();
    let model = model(|it| match it.phase() {
        "research" => Some(submit(json!({ "summary": "a guess", "facts": [], "confidence": 0.2 }))),
        "plan" => Some(submit(
            json!({ "summary": "bold", "tasks": [task("work", &[], None)], "risk": "high" }),
        )),
        _ => None,
    });
    world.go(&model, &[]).expect(3).says("confidence is low");
    let edit = world.outside("edit.json");
    world.file(&edit, r#"{"summary": "the truth", "facts": []}"#);
    world
        .run(&["approve", "last", "--edited", edit.to_str().unwrap()])
        .expect(3)
        .says("flagged as high risk");
    assert_has(model.openings("plan")[0].input("research").unwrap(), "the truth");
    world.run(&["approve", "last"]).expect(0);
}

#[test]
fn protected_files_cannot_be_changed_by_any_route() {
    let world = World::new();
    world.file("tests/a.sh", "a").file("src/b_test.py", "b");
    let attempts = [
        "echo > tests/a.sh",
        "rm -r tests",
        "mv tests old",
        "echo > tests/new",
        "mv src lib",
        "echo > ok; echo > src/b_test.py",
    ];
    let mut calls = attempts.map(|command| ("shell_run", json!({ "command": command }))).to_vec();
    calls.push(("files_read", json!({ "path": "tests/a.sh" })));
    let (model, before) = (calling(&calls), world.snapshot());
    world.go(&model, &["--protect", "tests", "--protect", "*_test.py"]).expect(0);
    let results = results(&model);
    results[..6].iter().for_each(|it| assert_has(it, "has protected"));
    assert_lacks(&results[6], "Error");
    assert_eq!(world.snapshot(), before);
}
