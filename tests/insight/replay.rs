//! `replay`: as it was, under other gates, and forked.

use serde_json::json;

use super::costs::cost;
use crate::support::script::*;
use crate::support::server::{Server, respond};
use crate::support::{World, call, guest};

#[test]
fn a_replay_needs_no_model_or_key_and_an_altered_journal_is_caught() {
    let attempt = "At `execute#1/work/attempt#1`";
    for (change, place) in [
        ("UPDATE events SET body = replace(body, 'Wrote 5', 'Wrote 6')", attempt),
        ("DELETE FROM events WHERE kind = 'called' AND body LIKE '%files_write%'", attempt),
        (
            "DELETE FROM events WHERE seq >= (SELECT max(seq) FROM events WHERE kind = 'replied')",
            "At `verify#1`",
        ),
        ("DELETE FROM events WHERE seq = (SELECT max(seq) FROM events)", "At the end"),
    ] {
        let mut world = World::new();
        world.environment.push(("ANTHROPIC_API_KEY".into(), "made-up".into()));
        world.goal(&model(|_| None), &["--approve-plan", "--model", "anthropic/m"]).expect(0);
        world.environment.clear();
        world.shell("rm out.txt").expect(0);
        let before = world.run(&["show", "last", "--jsonl"]).stdout;
        world.run(&["replay", "last"]).expect(0);
        assert_eq!(
            (world.read("out.txt"), world.run(&["show", "last", "--jsonl"]).stdout),
            (None, before)
        );

        rusqlite::Connection::open(world.home.join("tackroom.db"))
            .unwrap()
            .execute(change, [])
            .unwrap();
        world.run(&["replay", "last"]).expect(1).says(place);
    }
}

#[test]
fn a_replay_runs_the_components_and_names_where_one_strays() {
    let world = World::new();
    world.goal(&model(|_| None), &["--approve-plan"]).expect(0);
    let digest = |name| tackroom::Digest::of(&std::fs::read(guest(name)).unwrap()).to_string();
    let store = rusqlite::Connection::open(world.home.join("tackroom.db")).unwrap();
    store
        .execute("UPDATE specs SET body = replace(body, ?, ?)", [digest("plan"), digest("verify")])
        .unwrap();
    world.run(&["replay", "last"]).expect(1).says("At `plan#1`: it sends the model something else");
    store.execute("UPDATE specs SET body = replace(body, 'the goal', 'a goal')", []).unwrap();
    world.run(&["replay", "last"]).expect(1).says("At `research#1`: it is given other input");
}

#[test]
fn other_rules_show_what_they_would_have_stopped() {
    let world = World::new();
    world
        .goal(
            &doing(|| write("a", "1").and("files_write", json!({ "path": "b", "content": "" }))),
            &["--approve-plan"],
        )
        .expect(0);
    world.file("new.toml", "rules.once = { tools = ['files_write'], when = \"results.exists(r, r.tool == tool)\", then = 'deny' }");
    let stopped = world.run(&["replay", "last", "--rules", "new.toml", "--json"]).expect(0).json();
    assert_eq!(stopped.as_array().unwrap().len(), 1);
    assert_eq!(
        (&stopped[0]["arguments"]["path"], &stopped[0]["rule"]),
        (&json!("b"), &json!("[rules.once]"))
    );
}

#[test]
fn a_fork_goes_on_live_from_a_step_on_another_model_and_pays_only_for_that() {
    let (world, first) = (World::new(), doing(|| shell("echo first >> log; touch extra")));
    let id = world.file("log", "start\n").goal(&first, &["--approve-plan"]).expect(0).json();
    world.run(&["replay", "last", "--from", "exeucte"]).expect(2).says("Did you mean `execute`?");
    let second = doing(|| shell("echo second >> log"));
    world
        .run(&[
            "replay",
            "last",
            "--from",
            "execute",
            "--model",
            "compatible/other",
            "--base-url",
            &second.0.url(""),
        ])
        .expect(0);
    assert_eq!(
        (second.requests()[0].phase(), world.read("log").unwrap()),
        ("execute", "start\nfirst\n".into())
    );
    assert_eq!(
        (&cost(&world, &["last"])["total"]["requests"], &cost(&world, &[])["total"]["requests"]),
        (&json!(4), &json!(10))
    );
    world.run(&["replay", "last"]).expect(0);
    world.run(&["apply", "last"]).expect(1);
    world.run(&["undo", id["id"].as_str().unwrap()]).expect(0);
    world.run(&["apply", "last"]).expect(0);
    assert_eq!((world.read("log").unwrap(), world.read("extra")), ("start\nsecond\n".into(), None));
}

#[test]
fn a_fork_asks_before_it_sends_what_the_first_run_sent() {
    let (world, shop) = (World::new(), Server::start(|_| respond(200, &[], "")));
    world
        .install("probe", &["--host", &shop.address.to_string()])
        .settings("tools.probe_act = { verdict = 'allow', trusted = true }");
    let url = shop.url("/pay");
    let model = doing(move || call("probe_act", json!({ "steps": [["net", "POST", url, ""]] })));
    world.goal(&model, &["--approve-plan"]).expect(0);
    world.run(&["replay", "last"]).expect(0);
    world
        .run(&["replay", "last", "--from", "attempt"])
        .expect(3)
        .says("made this very call before");
    assert_eq!(shop.received().len(), 1);
}
