//! Tokens, roles, and the guards on every request.

use serde_json::json;

use super::Served;
use crate::support::script::*;
use crate::support::{Model, World, assert_has, assert_lacks};
use crate::workflows::say;

#[test]
fn every_operation_needs_a_live_token_which_is_stored_only_as_a_hash() {
    let (world, model) = (World::new(), model(|_| None));
    let served = Served::start(&world, &model);
    let admin = served.guest(&world, "lead", "admin");
    let document = admin.get("openapi.json");
    for file in ["tackroom.db", "tackroom.db-wal"] {
        assert_lacks(
            &String::from_utf8_lossy(&std::fs::read(world.home.join(file)).unwrap()),
            &admin.token,
        );
    }
    let tokens = world.run(&["token", "list", "--json"]).json();
    world.run(&["token", "revoke", tokens[1]["id"].as_str().unwrap()]).expect(0);
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            admin.expect(401, &method.to_uppercase(), &path["/api/".len()..], json!({}));
        }
    }
    let status = |path| admin.request("GET", path).send().unwrap().status().as_u16();
    assert_eq!(["mcp", "health", ""].map(status), [401, 200, 200]);
    world.run(&["token", "create", "x", "--role", "admn"]).expect(2).says("Did you mean `admin`?");
}

#[test]
fn a_role_bounds_what_is_seen_approved_and_managed() {
    let world = World::new();
    let model =
        Model::start(
            |request| if request.turn == 0 { write("a", "") } else { say(&request.results[0]) },
        );
    world.settings("tools.files_write = 'ask'\nroles.member.tools = ['*']\nroles.reader.tools = ['files_read']");
    world.run(&["memory", "add", "--fact", "oats of one", "--principal", "one"]).expect(0);
    let served = Served::start(&world, &model);
    let [one, two, auditor, approver, reader] = [
        ("one", "member"),
        ("two", "member"),
        ("books", "auditor"),
        ("lead", "approver"),
        ("guest", "reader"),
    ]
    .map(|(name, role)| served.guest(&world, name, role));
    let request = json!({ "goal": "go", "workflow": "quick" });
    let run = one.start(request.clone());
    one.settled(&run);

    for path in ["", "/events", "/inside", "/requests/1"] {
        two.expect(404, "GET", &format!("{run}{path}"), json!({}));
    }
    two.expect(404, "POST", &format!("{run}/cancel"), json!({}));
    two.expect(404, "GET", "runs/last", json!({}));
    assert_eq!(
        [
            &two.get("runs")["runs"],
            &two.get("inbox")["items"],
            &two.get("costs?by=run")["rows"],
            &two.get("memory?search=oats")
        ],
        [&json!([]); 4]
    );
    assert_eq!(
        [&one, &auditor].map(|it| it.get("memory?search=oats").as_array().unwrap().len()),
        [1, 1]
    );

    auditor.expect(403, "POST", "runs", request.clone());
    auditor.expect(403, "POST", &format!("{run}/reject"), json!({ "reason": "" }));
    one.expect(403, "POST", &format!("{run}/approve"), json!({}));
    assert_eq!(
        [&one, &approver].map(|it| it.get("inbox")["items"][0]["may_approve"].take()),
        [false, true]
    );
    for (method, path) in [
        ("POST", "skills"),
        ("DELETE", "skills/files"),
        ("POST", "skills/files/revoke"),
        ("POST", "skills/files/grant"),
        ("DELETE", "memory/1"),
        ("POST", "memory/1/accept"),
    ] {
        approver.expect(403, method, path, json!({}));
    }
    approver.expect(403, "PUT", "rules/any", json!({ "enforced": true }));
    approver.expect(202, "POST", &format!("{run}/approve"), json!({}));
    assert_eq!(one.settled(&run)["status"], "done");
    assert_has(
        reader.settled(&reader.start(request))["output"]["summary"].as_str().unwrap(),
        "no tool `files_write`",
    );
}

#[test]
fn callers_choose_by_name_and_other_sites_large_bodies_and_floods_are_refused() {
    let (world, model) = (World::new(), Model::start(|_| say("ok")));
    world.settings("serve = { requests_per_second = 10, workspaces.shop = '../project', workflows.small = 'quick' }");
    let served = Served::start(&world, &model);
    let admin = served.guest(&world, "lead", "admin");
    let here = world.workspace.display().to_string();
    for extra in [
        json!({ "workspace": here }),
        json!({ "workflow": "quick" }),
        json!({ "check": "true" }),
        json!({ "base_url": admin.url }),
    ] {
        let mut request = extra;
        request["goal"] = "go".into();
        assert!([400, 422].contains(&admin.send("POST", "runs", request).0));
    }
    admin.expect(400, "POST", "skills", json!({ "source": crate::support::guest("mirror") }));
    admin.expect(400, "POST", "skills/files/grant", json!({ "read_folders": [here] }));
    assert_eq!(admin.settled(&admin.start(json!({ "goal": "go" })))["workspace"], here);

    let post = || admin.request("POST", "api/runs");
    let go = json!({ "goal": "go" });
    let refused = [
        post().json(&go).header("host", "rebound.test"),
        post().json(&go).header("origin", "https://other.test"),
        post().body(go.to_string()).header("content-type", "text/plain"),
        post().json(&json!({ "goal": "x".repeat(1 << 20) })),
    ];
    assert_eq!(refused.map(|it| it.send().unwrap().status().as_u16()), [403, 403, 415, 413]);
    assert!((0..2000).any(|_| admin.send("GET", "me", json!({})).0 == 429));
    assert_eq!(
        served.guest(&world, "other", "auditor").get("runs")["runs"].as_array().unwrap().len(),
        1
    );
}

#[test]
fn a_member_cannot_rewrite_a_workflow_sign_off_its_approval_or_outlive_its_gates() {
    let world = World::new();
    let model = Model::start(|request| match request.turn {
        0 if request.input("goal") == Some("rewrite") => write("signed.toml", ""),
        _ => say("ok"),
    });
    let workflow = "start = 'draft'\nsteps.draft = { kind = 'workflow', workflow = 'quick', next = [{ to = 'sign' }] }\nsteps.sign = { kind = 'approval', of = 'draft', next = [{ to = 'done' }] }";
    world.file("signed.toml", workflow);
    world.settings("serve.workflows = { signed = '../project/signed.toml', quick = 'quick' }");
    let served = Served::start(&world, &model);
    let [member, approver] = ["member", "approver"].map(|it| served.guest(&world, it, it));
    member.settled(&member.start(json!({ "goal": "rewrite", "workflow": "quick" })));
    assert_eq!(world.read("signed.toml").unwrap(), workflow);

    let run = member.start(json!({ "goal": "go", "workflow": "signed" }));
    assert_eq!(member.settled(&run)["status"], "waiting");
    member.expect(403, "POST", &format!("{run}/approve"), json!({}));
    approver.expect(202, "POST", &format!("{run}/approve"), json!({}));

    world.file("tackroom.toml", "# changed");
    let refusal = member.expect(409, "POST", "runs", json!({ "goal": "go", "workflow": "quick" }));
    assert_has(refusal["error"].as_str().unwrap(), "tackroom trust");
}

#[test]
fn runs_in_other_folders_are_not_served_and_revoking_every_token_mints_no_other() {
    let (world, model) = (World::new(), Model::start(|_| say("ok")));
    world.file("elsewhere/a", "");
    let flags = ["--workflow", "quick", "--workspace", "elsewhere"];
    let id = world.goal(&model, &flags).expect(0).json()["id"].take();
    let mut served = Served::start(&world, &model);
    let admin = served.guest(&world, "lead", "admin");
    admin.expect(404, "GET", &format!("runs/{}", id.as_str().unwrap()), json!({}));
    assert_eq!(admin.get("runs")["runs"], json!([]));

    served.terminate();
    let tokens = || world.run(&["token", "list", "--json"]).json();
    for token in tokens().as_array().unwrap() {
        world.run(&["token", "revoke", token["id"].as_str().unwrap()]).expect(0);
    }
    let _again = Served::start(&world, &model);
    assert_eq!(tokens(), json!([]));
}
