//! Agents as tools, messages, and the blackboard.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::{events, go, say};
use crate::support::script::{submit, write};
use crate::support::{Model, Reply, World, assert_has, assert_lacks, call};

const BOSS: &str = r#"
start = "lead"
team = { depth = 2, fan_out = 4 }
agents.boss = { calls = ["helper", "slow", "scribe"], tools = ["shell_run"], instructions = "BOSS" }
agents.helper = { calls = ["helper"], max_turns = 2 }
agents.slow = { seconds = 0.2 }
agents.scribe = { tools = ["files_write"] }
steps.lead = { kind = "agent", agent = "boss", writes = true, next = [{ to = "done" }] }
"#;

fn task(text: &str) -> Value {
    json!({ "task": text })
}

/// A boss that makes `calls` and then submits their results, and workers that follow `work`.
fn team(
    calls: impl Fn() -> Reply + Send + Sync + 'static,
    work: impl Fn(&str, &crate::support::Request) -> Reply + Send + Sync + 'static,
) -> Model {
    Model::start(move |request| match (request.input("task"), request.turn) {
        (Some(task), _) => work(task, request),
        (None, 0) => calls(),
        (None, _) => say(&request.results.join("|")),
    })
}

fn messages(world: &World) -> Vec<Value> {
    events(world, "posted").iter().map(|it| it["entry"]["value"].clone()).collect()
}

#[test]
fn a_call_ends_in_a_response_an_error_a_timeout_or_an_escalation() {
    let world = World::new();
    let calls = || {
        let helper = |reply: Reply, text| reply.and("agent_helper", task(text));
        let three = ["answer", "dither", "wonder"].into_iter().fold(Reply::default(), helper);
        helper(three.and("agent_slow", task("sleep")), "one too many")
    };
    let model = team(calls, |task, _| match task {
        "answer" => say("42"),
        "wonder" => submit(json!({ "need_info": "Which one?" })),
        "sleep" => {
            std::thread::sleep(std::time::Duration::from_secs(20));
            say("late")
        }
        _ => Reply::default(),
    });
    let report = go(&world, &model, BOSS, &[]).expect(0).json();
    let results: Vec<_> = report["output"]["summary"].as_str().unwrap().split('|').collect();
    for (result, part) in
        results.iter().zip(["42", "max_turns", "Which one?", "time limit", "team.fan_out"])
    {
        assert_has(result, part);
    }
    let messages = messages(&world);
    let reply_to = |request: &Value| {
        let reply = messages.iter().find(|it| it["parent"] == request["id"]).unwrap();
        assert_eq!(
            (&reply["to"], &reply["from"], &reply["task"]),
            (&json!("boss"), &request["to"], &request["task"])
        );
        reply["kind"].as_str().unwrap()
    };
    let kinds: Vec<_> =
        messages.iter().filter(|it| it["kind"] == "request").map(reply_to).collect();
    assert_eq!(kinds, ["response", "error", "escalation", "timeout"]);
    world.run(&["show", "last"]).says("escalation from helper to boss");
}

#[test]
fn calls_that_change_nothing_overlap_and_nest_only_so_deep() {
    let (world, both) = (World::new(), Arc::new(Barrier::new(2)));
    let calls = || call("agent_helper", task("top")).and("agent_helper", task("top"));
    let model = team(calls, move |given, request| match request.turn {
        0 => {
            _ = (given == "top").then(|| both.wait());
            call("agent_helper", task("deeper"))
        }
        _ => say(&request.results[0]),
    });
    go(&world, &model, BOSS, &[]).expect(0).says("may nest 2 deep");
    assert_eq!(messages(&world).len(), 8);
}

#[test]
fn a_called_agent_has_only_its_own_tools_and_can_wait_for_a_person() {
    let world = World::new();
    world.settings("tools.files_write = 'ask'");
    let model = team(
        || call("agent_scribe", task("write")),
        |_, request| match request.turn {
            0 => write("a", "1").and("shell_run", json!({ "command": "touch b" })),
            _ => say(&request.results[1]),
        },
    );
    go(&world, &model, BOSS, &[]).expect(3);
    world.run(&["approve", "last"]).expect(0).says("There is no tool `shell_run` here");
    assert_eq!((world.read("a").as_deref(), world.read("b")), (Some("1"), None));
    assert_eq!((model.requests().len(), messages(&world).len()), (4, 2));
    assert_lacks(&model.requests()[1].raw, "BOSS");
}

#[test]
fn a_called_agent_that_runs_out_of_budget_waits_and_does_not_hang() {
    let world = World::new();
    world.settings("budget.run.turns = 1");
    let model = team(|| call("agent_helper", task("a")), |_, _| say("b"));
    go(&world, &model, BOSS, &[]).expect(3).says("turns");
    world.run(&["approve", "last"]).expect(0);
}

#[test]
fn peers_talk_only_where_allowed_and_ping_pong_is_cut_off() {
    let world = World::new();
    let workflow = r#"
start = "ping"
team.exchanges = 3
agents = { ping.peers = ["pong"], pong.peers = ["ping"], loner = {} }
steps.ping = { kind = "agent", agent = "ping", input.to = "'pong'", max_visits = 2, next = [{ to = "pong" }] }
steps.pong = { kind = "agent", agent = "pong", input.to = "'ping'", next = [{ when = "visits.pong < 2", to = "ping" }, { to = "loner" }] }
steps.loner = { kind = "agent", agent = "loner", input.to = "'ping'", next = [{ to = "done", output = "{'last': steps.pong.summary, 'loner': output.summary, 'all': messages}" }] }
"#;
    let model = Model::start(|request| {
        let send = |to| json!({ "to": to, "kind": "request", "body": "your turn" });
        match request.turn {
            0 => call("message_read", json!({}))
                .and("message_send", send(request.input("to")))
                .and("message_send", send(Some("loner"))),
            _ => say(&request.results.join("|")),
        }
    });
    let output = &go(&world, &model, workflow, &[]).expect(0).json()["output"];
    for part in [r#""id":3,"kind":"request","from":"ping""#, "team.exchanges", "Invalid arguments"]
    {
        assert_has(output["last"].as_str().unwrap(), part);
    }
    assert_has(output["loner"].as_str().unwrap(), "no tool `message_send`");
    assert_eq!(output["all"].as_array().unwrap().len(), 3);
}

#[test]
fn the_board_is_typed_versioned_and_read_by_key() {
    let world = World::new();
    let workflow = r#"
start = "seed"
board = { "count/*" = "count" }
schemas.count.type = "integer"
agents.a.tools = ["board_*"]
steps.seed = { kind = "tool", tool = "board_write", input = { key = "'count/oats'", value = "7654321" }, next = [{ to = "work" }] }
steps.work = { kind = "agent", agent = "a", next = [{ to = "done", output = "[output.summary, board]" }] }
"#;
    let put = |key: &str, value: Value, version: u32| json!({ "key": key, "value": value, "version": version });
    let model = Model::start(move |request| match request.turn {
        0 => call("board_write", put("count/oats", json!(2), 1))
            .and("board_write", put("count/oats", json!(3), 1))
            .and("board_write", put("count/hay", json!("x"), 0))
            .and("board_write", put("@messages", json!(1), 0))
            .and("board_read", json!({ "key": "count/oats", "version": 1 }))
            .and("board_keys", json!({})),
        _ => say(&request.results.join("|")),
    });
    let output = &go(&world, &model, workflow, &[]).expect(0).json()["output"];
    let expected =
        [r#""version":2"#, "is at version 2", "does not fit", "no place", "7654321", r#""by":"a""#];
    output[0]
        .as_str()
        .unwrap()
        .split('|')
        .zip(expected)
        .for_each(|(result, part)| assert_has(result, part));
    assert_eq!(output[1], json!({ "count/oats": 2 }));
    assert_lacks(&model.requests()[0].raw, "7654321");
}

#[test]
fn racing_workers_claim_each_item_exactly_once() {
    let world = World::new();
    let workflow = r#"
start = "post"
board."*" = "item"
schemas.item.type = "object"
steps.post = { kind = "parallel", each = "lists.range(size(input.skills))", input.skills = "input.skills", body = { kind = "tool", tool = "board_write", input = { key = "string(item)", value = "{'skill': input.skills[item]}" } }, next = [{ to = "claim" }] }
steps.claim = { kind = "parallel", each = "lists.range(30)", at_once = 30, body = { kind = "tool", tool = "board_claim", input.skills = "['a']" }, next = [{ to = "done", output = "output.done.filter(it, it.output != null).map(it, int(it.output.key)).sort()" }] }
"#;
    let model = Model::start(|_| say(""));
    let skills = proptest::collection::vec(proptest::sample::select(&["a", "b"][..]), 0..30);
    let check = |skills: Vec<&str>| {
        let report =
            go(&world, &model, workflow, &["--input", &json!({ "skills": skills }).to_string()])
                .expect(0)
                .json();
        let expected: Vec<_> = (0..skills.len()).filter(|it| skills[*it] == "a").collect();
        assert_eq!(report["output"], json!(expected));
        Ok(())
    };
    crate::support::seeded(6).run(&skills, check).unwrap();
}
