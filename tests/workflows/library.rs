//! Each built-in workflow, by name.

use serde_json::{Value, json};

use super::{events, say};
use crate::support::script::{submit, verdict, write};
use crate::support::{Model, Output, Reply, Request, World, assert_has, assert_lacks, call};

fn run(
    name: &str,
    script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> (World, Model, Output) {
    let (world, model) = (World::new(), Model::start(script));
    let output =
        world.file("index", "notes\n").file("notes", "oats").goal(&model, &["--workflow", name]);
    let output = super::replays(&world, output);
    (world, model, output)
}

fn has(request: &Request, tool: &str) -> bool {
    request.tools.iter().any(|it| it == tool)
}

/// Writes one file, then says so.
fn writing(request: &Request, path: &str, content: &str) -> Reply {
    if request.turn == 0 { write(path, content) } else { say(&format!("wrote {path}")) }
}

#[test]
fn quick_is_one_context() {
    let (world, model, output) = run("quick", |request| writing(request, "a", "1"));
    assert_eq!(output.expect(0).json()["output"], json!({ "summary": "wrote a" }));
    assert_eq!((world.read("a").is_some(), model.requests().len()), (true, 2));
}

#[test]
fn rewoo_fills_placeholders_with_no_model_between() {
    let (world, model, output) = run("rewoo", |request| {
        match (request.input("evidence"), request.turn) {
            (Some(evidence), _) => say(evidence),
            (None, turn) => submit(json!({ "calls": [
            { "id": "E10", "tool": "files_read", "arguments": { "path": "./#E1" } },
            { "id": "E1", "tool": "files_read", "arguments": { "path": "index" } },
            { "id": "E2", "tool": if turn == 0 { "shell_run" } else { "files_read" }, "arguments": { "path": "gone" } },
        ] })),
        }
    });
    let evidence: Value =
        output.expect(0).json()["output"]["summary"].as_str().unwrap().parse().unwrap();
    assert_eq!(evidence, json!({ "E1": "notes\n", "E10": "oats" }));
    let requests = model.requests();
    assert_has(&requests[1].results[0], "no tool `shell_run`");
    assert_has(requests[2].input("failed").unwrap(), "`E2` failed");
    assert_eq!((requests.len(), events(&world, "forked").len()), (3, 3));
}

#[test]
fn ralph_gives_each_task_a_fresh_context_and_a_gate() {
    let (world, model, output) =
        run("ralph", |request| match (request.input("task"), request.input("diff")) {
            (None, _) => submit(json!({ "tasks": ["one", "two"] })),
            (_, Some(diff)) if diff.contains("sloppy") => verdict(&["it is sloppy"]),
            (_, Some(_)) => verdict(&[]),
            (Some("two"), _) if request.input("last_attempt").is_none() => {
                writing(request, "scrap", "sloppy")
            }
            (Some(task), _) => writing(request, task, "neat"),
        });
    assert_eq!(output.expect(0).json()["output"]["summary"], "wrote one\nwrote two");
    assert_eq!((world.read("scrap"), world.read("two").is_some()), (None, true));
    assert_eq!(model.openings("agent").len(), 7);
}

#[test]
fn pipeline_hands_each_stage_the_last_ones_result() {
    let (_, _, output) =
        run("pipeline", |request| match (request.input("facts"), request.input("draft")) {
            (None, _) => say("facts"),
            (Some(facts), None) => say(&format!("draft of {facts}")),
            (_, Some(draft)) => say(&format!("edit of {draft}")),
        });
    assert_eq!(output.expect(0).json()["output"]["summary"], "edit of draft of facts");
}

#[test]
fn router_fans_out_and_synthesises_even_if_one_fails() {
    let (_, _, output) = run("router", |request| {
        match (request.input("question"), request.input("answers")) {
            (Some(_), _) if has(request, "web_fetch") => Reply::default(),
            (Some(_), _) => say(if has(request, "shell_run") { "counted" } else { "read" }),
            (_, Some(answers)) => say(&format!("{answers}{}", request.input("failed").unwrap())),
            _ => submit(
                json!({ "questions": (["files", "web", "analyst"].map(|it| json!({ "agent": it, "question": "?" }))) }),
            ),
        }
    });
    output.expect(0).says("counted").says("read").says("`2` failed");
}

#[test]
fn handoffs_keep_the_active_agent_across_answers() {
    let (world, model, output) = run("handoffs", |request| {
        let turn = |action, message| {
            submit(json!({ "action": action, "message": message, "to": "adviser" }))
        };
        match (
            request.system.contains("Advise the user"),
            request.input("answers").unwrap().matches("question").count(),
        ) {
            (false, _) => turn("hand-over", "yours"),
            (true, 2) => turn("finish", "get the bay"),
            (true, _) => turn("ask", "What else?"),
        }
    });
    output.expect(3);
    world.run(&["answer", "last", "calm"]).expect(3);
    world.run(&["answer", "last", "tall"]).expect(0).says("get the bay");
    assert_eq!(
        model.requests().iter().filter(|it| it.system.contains("Do not do the work")).count(),
        1
    );
}

fn delegating(request: &Request) -> Reply {
    match (
        ["agent_build-lead", "agent_builder"].into_iter().find(|it| has(request, it)),
        request.turn,
    ) {
        (Some(agent), 0) => call(agent, json!({ "task": "build it" })),
        (Some(_), _) => say(&request.results[0]),
        (None, _) => writing(request, "built", ""),
    }
}

#[test]
fn supervisor_and_hierarchy_work_through_their_workers() {
    for (name, messages) in [("supervisor", 2), ("hierarchy", 4)] {
        let (world, model, output) = run(name, delegating);
        output.expect(0).says("wrote built");
        assert_eq!(
            (world.read("built").is_some(), events(&world, "posted").len()),
            (true, messages)
        );
        assert!(!has(&model.requests()[0], "files_write"));
    }
}

#[test]
fn debate_goes_on_until_the_lead_is_satisfied() {
    let (_, model, output) =
        run("debate", |request| match (request.input("round"), request.turn) {
            (Some(round), _) => {
                submit(json!({ "settled": round == "2 of 3", "summary": "on cost" }))
            }
            (None, 0) => {
                let to = if request.system.contains("best case") { "sceptic" } else { "advocate" };
                call(
                    "message_send",
                    json!({ "to": to, "kind": "request", "body": format!("take that, {to}") }),
                )
            }
            _ => say("my view"),
        });
    assert_eq!(output.expect(0).json()["review"], json!([]));
    let second = model
        .openings("agent")
        .into_iter()
        .find(|it| it.input("focus") == Some("on cost"))
        .unwrap();
    assert_has(second.input("messages").unwrap(), "take that, sceptic");
}

#[test]
fn review_ranks_objections_hears_replies_and_stops_after_three_rounds() {
    let objections = || {
        submit(
            json!({ "objections": [{ "rank": "minor", "point": "comma" }, { "rank": "blocking", "point": "false" }] }),
        )
    };
    let (_, model, output) =
        run("review", move |request| match (request.input("draft"), request.input("objections")) {
            (None, None) => say("draft"),
            (None, Some(_)) => submit(json!({ "summary": "draft", "replies": ["it is true"] })),
            _ if request.input("replies").is_some() => submit(json!({ "objections": [] })),
            _ => objections(),
        });
    output.expect(0);
    let ranked = model.requests()[2].input("objections").unwrap().to_owned();
    assert!(ranked.find("blocking") < ranked.find("minor"));

    let (_, model, output) =
        run(
            "review",
            move |it| if it.input("draft").is_some() { objections() } else { say("draft") },
        );
    output.expect(1).says("Blocking objections stand");
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn board_does_each_item_once_and_reports_the_unclaimed() {
    let (world, model, output) = run("board", |request| match request.input("item") {
        Some(job) => writing(request, job, ""),
        None => {
            let items = [("a", "code"), ("b", "code"), ("c", "writing"), ("d", "farriery")];
            submit(
                json!({ "items": items.map(|(id, skill)| json!({ "id": id, "skill": skill, "job": id })) }),
            )
        }
    });
    let report = output.expect(0).json();
    assert_eq!(
        (&report["review"], &report["output"]["unclaimed"][0]["id"]),
        (&json!(["Not done: d"]), &json!("d"))
    );
    assert_eq!((world.snapshot().len(), model.openings("agent").len()), (5, 4));
}

#[test]
fn arbiter_is_called_only_on_conflict_and_has_no_tools() {
    for (second, requests) in [("7", 2), ("8", 3)] {
        let (_, model, output) = run("arbiter", move |request| {
            let answer = if request.system.contains("distrusting") { second } else { "7" };
            submit(json!({ "answer": answer, "evidence": "counted", "settled": true }))
        });
        assert_eq!(
            (&output.expect(0).json()["output"]["answer"], model.requests().len()),
            (&json!("7"), requests)
        );
        model.requests().iter().skip(2).for_each(|it| assert_eq!(it.tools, ["submit"]));
    }
}

#[test]
fn auto_chooses_records_why_and_keeps_the_work_of_a_failure() {
    let (world, model, output) = run("auto", |request| {
        match (request.input("workflows"), request.input("facts"), request.input("draft")) {
            (Some(_), ..) => submit(json!({ "workflow": "pipeline", "why": "it is a document" })),
            (_, None, _) => say("facts"),
            (_, _, None) => writing(request, "draft", ""),
            _ => Reply::default(),
        }
    });
    assert_eq!(output.expect(1).json()["changes"][0]["path"], "draft");
    world.run(&["show", "last"]).says("Chose pipeline: it is a document");
    let offered = model.requests()[0].input("workflows").unwrap().to_owned();
    for listed in world.run(&["workflow", "list", "--json"]).json().as_array().unwrap() {
        let check = if listed["name"] == "auto" { assert_lacks } else { assert_has };
        check(&offered, listed["description"].as_str().unwrap());
    }
}
