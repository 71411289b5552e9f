//! Cases, patterns, failures and learned rules.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Model, Output, World, assert_has, assert_lacks, call};
use crate::workflows::say;

const LESSON: &str = "the stock file is in Latin-1";

fn pursue(world: &World, model: &Model, goal: &str, flags: &[&str]) -> Output {
    world.goal_command(model, goal, &[&["--approve-plan"], flags].concat()).output().unwrap().into()
}

fn library(world: &World, name: &str) -> Value {
    world.run(&["experience", name, "--json"]).expect(0).json()
}

#[test]
fn a_failures_lesson_reaches_the_plan_of_a_like_goal_and_of_no_other() {
    let world = World::new();
    pursue(&world, &doing(|| fail(LESSON)), "convert the stock spreadsheet to JSON", &[]).expect(1);
    let failure = &library(&world, "failures")[0];
    assert_eq!(
        (&failure["mode"], &failure["layer"]),
        (&json!("task-specification-ignored"), &json!("knowledge"))
    );

    let planned = |goal, flags: &[&str]| {
        let model = model(|_| None);
        pursue(&world, &model, goal, flags).expect(0);
        model.openings("plan")[0].raw.clone()
    };
    assert_has(&planned("convert the supplier spreadsheets to JSON", &[]), LESSON);
    assert_lacks(&planned("fix the typo in the README", &[]), LESSON);
    assert_lacks(
        &planned("convert the stock spreadsheet to JSON", &["--principal", "other"]),
        LESSON,
    );

    let chooser = Model::start(|it| {
        submit(json!({ "workflow": "quick", "why": "small", "summary": it.turn.to_string() }))
    });
    pursue(&world, &chooser, "convert the stock spreadsheet to YAML", &["--workflow", "auto"])
        .expect(0);
    assert_has(chooser.requests()[0].input("experience").unwrap(), LESSON);
    assert_eq!(library(&world, "cases")[0]["workflow"], "quick");
}

#[test]
fn signs_in_the_journal_class_a_failure_and_an_over_budget_success_is_noted() {
    let world = World::new();
    world.settings("tools.shell_run = 'deny'");
    pursue(&world, &Model::start(|_| shell("ls")), "one", &["--workflow", "quick"]).expect(1);
    let modes: Vec<_> = library(&world, "failures")
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["mode"].clone())
        .collect();
    assert_eq!(modes, ["role-ignored", "steps-repeated"]);

    let model = Model::start(|_| say("ok"));
    pursue(&world, &model, "two", &["--workflow", "quick", "--max-tokens", "10"]).expect(3);
    world.run(&["approve", "last"]).expect(0);
    let case = &library(&world, "cases")[0];
    assert_eq!(
        (&case["succeeded"], &case["over_budget"], &case["tokens"]),
        (&json!(true), &json!(true), &json!(110))
    );
}

#[test]
fn a_model_distils_within_its_budget() {
    let script = || {
        model(|request| match request.phase() {
            "execute" => Some(fail(LESSON)),
            "agent" => Some(submit(
                json!({ "failures": [{ "mode": "no-clarification-sought", "evidence": "it guessed", "lesson": "ask first" }] }),
            )),
            _ => None,
        })
    };
    for (tokens, lesson, requests) in [(20_000, "ask first", 1), (50, LESSON, 0)] {
        let (world, model) = (World::new(), script());
        let report = pursue(
            world.settings(&format!("memory.distil_tokens = {tokens}")),
            &model,
            "convert it",
            &[],
        )
        .expect(1)
        .json();
        assert_has(library(&world, "cases")[0]["lessons"][0].as_str().unwrap(), lesson);
        assert_eq!(model.openings("agent").len(), requests);
        assert_eq!(world.run(&["show", "last", "--json"]).json()["id"], report["id"]);
    }
}

#[test]
fn a_procedure_that_keeps_succeeding_becomes_a_pattern_and_a_skill_that_installs() {
    let (world, model) = (World::new(), model(|_| None));
    let draft = || {
        world.run(&["experience", "skill", "monthly-report", "--like", "write the stock report"])
    };
    for month in ["May", "June", "July"] {
        draft().expect(2).says("takes 3 successes");
        pursue(&world, &model, &format!("write the stock report: \"{month}\""), &[]).expect(0);
    }
    let pattern = &library(&world, "patterns")[0];
    assert_eq!(
        (&pattern["successes"], &pattern["models"]),
        (&json!(3), &json!(["compatible/scripted"]))
    );
    let text = draft().expect(0).says("1. do work").says("`files_write`").stdout;
    world
        .file("monthly-report/SKILL.md", text)
        .run(&["skill", "add", "./monthly-report", "--yes"])
        .expect(0);
}

#[test]
fn a_learned_rule_warns_until_a_person_promotes_it() {
    let world = World::new();
    let model = Model::start(|request| match request.turn {
        0 => call("files_write", json!({ "path": "it's \"secret\"", "content": "" })),
        _ => say(&request.results[0]),
    });
    let (run, rules) = (
        || pursue(&world, &model, "write", &["--workflow", "quick"]),
        || world.run(&["rules", "--json"]).json(),
    );
    world.settings("tools.files_write = 'ask'");
    for _ in 0..2 {
        assert_eq!(rules(), json!([]));
        run().expect(3);
        world.run(&["reject", "last", "--reason", "no"]).expect(0);
    }
    world.settings("");
    let name = rules()[0]["name"].as_str().unwrap().to_owned();
    run().expect(0).says("Wrote 0 bytes").says(&format!("would deny: [rules.{name}]"));
    assert_eq!((&rules()[0]["hits"], &rules()[0]["false_alarms"]), (&json!(3), &json!(1)));
    world.run(&["rules", "promote", &name]).expect(0);
    run().expect(0).says("Denied by the rule");
    world.call("files_write", json!({ "path": "other", "content": "" })).expect(0);
    world.run(&["rules", "demote", &name]).expect(0);
    run().expect(0).says("Wrote 0 bytes");
}
