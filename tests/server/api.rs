//! Runs through the API, MCP, the webhook, and stopping and starting.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use base64::prelude::*;
use serde_json::{Value, json};

use super::{Served, eventually};
use crate::support::script::*;
use crate::support::server::{Server, respond};
use crate::support::{Model, Output, Reply, World, assert_has, guest};
use crate::workflows::say;

#[test]
fn a_run_is_started_once_followed_edited_and_announced() {
    let (world, model, hook) =
        (World::new(), model(|_| None), Server::start(|_| respond(200, &[], "")));
    world.settings(&format!("serve.webhook = '{}'", hook.url("/hook")));
    let served = Served::start(&world, &model);
    let admin = served.guest(&world, "lead", "admin");
    let start = |goal| {
        admin
            .request("POST", "api/runs")
            .header("idempotency-key", "k")
            .json(&json!({ "goal": goal }))
            .send()
            .unwrap()
    };
    let ids: Vec<_> = std::thread::scope(|scope| {
        [0; 4]
            .map(|_| scope.spawn(|| start("go").json::<Value>().unwrap()["id"].take()))
            .map(|it| it.join().unwrap())
            .into()
    });
    assert!(ids.iter().all(|id| *id == ids[0]) && start("other").status() == 400);
    let run = format!("runs/{}", ids[0].as_str().unwrap());

    let follow = || admin.request("GET", &format!("api/{run}/events"));
    let events = std::thread::scope(|scope| {
        let following = scope.spawn(|| admin.events(follow()));
        let mut plan = admin.settled(&run)["waiting"][0]["artifact"].take();
        plan["tasks"][0]["id"] = "edited".into();
        admin.expect(400, "POST", &format!("{run}/answer"), json!({ "text": "no" }));
        admin.expect(202, "POST", &format!("{run}/approve"), json!({ "edited": plan }));
        following.join().unwrap()
    });
    assert_eq!(
        (&events.last().unwrap().1["status"], world.read("out.txt").is_some()),
        (&json!("done"), true)
    );
    assert!(
        events.iter().any(|(_, it)| it["by"] == "lead")
            && model.openings("execute")[0].task().unwrap() == "edited"
    );
    assert_eq!(admin.events(follow().header("last-event-id", &events[9].0)), events[10..]);
    assert_has(admin.get(&format!("{run}/inside"))["diff"].as_str().unwrap(), "+done");
    assert_eq!(admin.get("costs?by=model")["total"]["input"], 600);

    eventually(|| (hook.received().len() == 2).then_some(()));
    let told: Vec<Value> = hook.received().iter().map(|it| it.body.parse().unwrap()).collect();
    assert_eq!(
        (&told[0]["waiting"][0]["kind"], &told[1]["status"]),
        (&json!("approval"), &json!("done"))
    );
}

#[test]
fn the_command_line_and_the_server_share_runs_which_list_by_page() {
    let (world, model) = (World::new(), model(|_| None));
    let served = Served::start(&world, &model);
    let admin = served.guest(&world, "lead", "admin");
    let theirs =
        format!("runs/{}", world.goal(&model, &[]).expect(3).json()["id"].as_str().unwrap());
    admin.expect(200, "POST", &format!("{theirs}/cancel"), json!({}));
    admin.expect(202, "POST", &format!("{theirs}/resume"), json!({}));
    assert_eq!(admin.settled(&theirs)["status"], "waiting");
    let ours = ["b", "c"].map(|goal| admin.start(json!({ "goal": goal })));
    admin.settled(&ours[1]);
    world.run(&["approve", "last"]).expect(0);
    assert_eq!(admin.get("runs?status=done")["runs"][0]["goal"], "c");
    let first = admin.get("runs?limit=2");
    let second = admin.get(&format!("runs?limit=2&before={}", first["next"].as_str().unwrap()));
    assert_eq!((&second["runs"][0]["goal"], &second["next"]), (&json!("the goal"), &Value::Null));
    assert_eq!(admin.get("runs?search=GOAL")["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn two_people_deciding_at_once_make_one_decision() {
    let (world, model) = (World::new(), model(|_| None));
    let served = Served::start(&world, &model);
    let people = ["one", "two"].map(|name| served.guest(&world, name, "approver"));
    for _ in 0..4 {
        let (run, both) = (people[0].start(json!({ "goal": "go" })), Barrier::new(2));
        people[0].settled(&run);
        let decide = |who: usize, action, body| {
            (both.wait(), people[who].send("POST", &format!("{run}/{action}"), body).0).1
        };
        let mut statuses = std::thread::scope(|scope| {
            let other = scope.spawn(|| decide(1, "reject", json!({ "item": 1, "reason": "no" })));
            [decide(0, "approve", json!({ "item": 1 })), other.join().unwrap()]
        });
        statuses.sort();
        people[0].settled(&run);
        assert_eq!((statuses, crate::workflows::events(&world, "answered").len()), ([202, 409], 1));
    }
}

#[test]
fn sigterm_drains_and_the_next_start_resumes_the_rest() {
    let (world, stuck) = (World::new(), Arc::new(AtomicBool::new(true)));
    let is_stuck = stuck.clone();
    let model = Model::start(move |request| {
        std::thread::sleep(Duration::from_millis(
            if request.input("goal") == Some("slow") && is_stuck.load(SeqCst) {
                60_000
            } else {
                700
            },
        ));
        say("ok")
    });
    let mut served = Served::start(world.settings("serve.drain_seconds = 4"), &model);
    let member = served.guest(&world, "one", "member");
    let [slow, _] =
        ["slow", "brief"].map(|goal| member.start(json!({ "goal": goal, "workflow": "quick" })));
    eventually(|| (model.requests().len() == 2).then_some(()));
    served.terminate();
    let runs = world.run(&["runs", "--json"]).json();
    assert_eq!((&runs[0]["status"], &runs[1]["interrupted"]), (&json!("done"), &json!(true)));
    stuck.store(false, SeqCst);
    let again = Served::start(&world, &model);
    assert_eq!(again.guest(&world, "one", "member").settled(&slow)["status"], "done");
}

#[test]
fn a_skill_is_looked_at_installed_and_served_over_mcp_beside_the_workflows() {
    let (world, model) = (World::with_tools(), Model::start(|_| say("from the workflow")));
    let served = Served::start(&world, &model);
    let admin = served.guest(&world, "lead", "admin");
    let mut upload =
        json!({ "component": BASE64_STANDARD.encode(std::fs::read(guest("mirror")).unwrap()) });
    let offer = admin.expect(200, "POST", "skills", upload.clone());
    world.call("mirror_echo", json!({ "input": "" })).expect(2);
    upload["digest"] = json!(tackroom::Digest::of(b"another"));
    admin.expect(409, "POST", "skills", upload.clone());
    upload["digest"] = offer["skill"]["digest"].clone();
    admin.expect(200, "POST", "skills", upload);

    let script = Output::from(
        world
            .program("python")
            .arg(super::console::script("mcp_client.py"))
            .args([&admin.url, &admin.token])
            .output()
            .unwrap(),
    );
    script.expect(0).says("from the workflow").says("echoed");
    assert_eq!(admin.get("runs")["runs"][0]["principal"], "lead");
    admin.expect(200, "DELETE", "skills/mirror", json!({}));
    assert_eq!(admin.expect(200, "POST", "skills/files/revoke", json!({}))["may"], json!([]));
}

#[test]
fn schemathesis_finds_no_server_error_and_no_undocumented_reply() {
    let (world, model) = (World::with_tools(), Model::start(|_| Reply::error(400, &[], "no")));
    let served = Served::start(world.settings("serve.requests_per_second = 100000"), &model);
    let admin = served.guest(&world, "lead", "admin");
    admin.settled(&admin.start(json!({ "goal": "go" })));
    let mut command = world.program("schemathesis");
    command.args([
        "run",
        &format!("{}api/openapi.json", admin.url),
        "--header",
        &format!("Authorization: Bearer {}", admin.token),
    ]);
    command.args(["--checks", "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"]);
    command.args([
        "--seed",
        "1",
        "--max-examples",
        "15",
        "--phases",
        "coverage,fuzzing",
        "--no-color",
    ]);
    Output::from(command.output().unwrap()).expect(0);
}

#[test]
fn the_queue_is_bounded_and_runs_can_be_cancelled_by_many_at_once() {
    let world = World::new();
    let model = Model::start(|_| (std::thread::sleep(Duration::from_secs(60)), say("ok")).1);
    let served = Served::start(world.settings("serve.at_once = 1"), &model);
    let member = served.guest(&world, "one", "member");
    let new = json!({ "goal": "go", "workflow": "quick" });
    let runs = [(); 11].map(|()| member.start(new.clone()));
    member.expect(429, "POST", "runs", new.clone());
    eventually(|| model.requests().pop());
    for run in runs.iter().rev() {
        let cancel = || member.expect(200, "POST", &format!("{run}/cancel"), json!({}));
        std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(cancel)));
        assert_eq!(member.get(run)["status"], "failed");
    }
    member.start(new);
}
