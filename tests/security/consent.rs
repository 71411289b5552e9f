//! Requests, grants, updates and trust.

use serde_json::json;

use crate::support::script::*;
use crate::support::{Model, World, assert_has, assert_lacks, call, guest};

#[test]
fn with_no_grant_a_skill_gets_no_files_environment_arguments_or_stdio() {
    let mut world = World::with_probe(&[]);
    world.environment.push(("CANARY".into(), "host-only".into()));
    world.refused(&["read", "a.txt"], "tackroom skill grant probe --read");
    world.refused(&["list", "."], "reading the workspace");
    world.refused(&["write", "a.txt", "x"], "tackroom skill grant probe --write");
    world.refused(&["write", "/state:a", "x"], "tackroom skill grant probe --state");
    let steps = json!({ "steps": [["env"], ["config"], ["args"], ["stdin"], ["print", "LOUD"]] })
        .to_string();
    let output = world
        .run_with_stdin(&["call", "probe_act", &steps, "--json"], "typed by the user")
        .expect(0);
    assert_eq!(output.json()["output"], json!(["[]", "[]", "[]", "", ""]));
    assert_lacks(&output.all(), "LOUD");
}

#[test]
fn each_grant_works_and_can_be_revoked() {
    let world = World::with_probe(&["--read", "--set", "UNITS=metric", "--state"]);
    assert_eq!(world.allowed(&["read", "a.txt"]), "original");
    assert_eq!(world.allowed(&["env"]), r#"[("UNITS", "metric")]"#);
    assert_eq!(world.allowed(&["config", "UNITS"]), r#"Some("metric")"#);
    world.allowed(&["write", "/state:count", "1"]);
    world.stopped(&["panic", "now"], "crashed");
    world.probe(&[&["write", "/state:count", "2"], &["panic", "now"]]).output.expect(1);
    assert_eq!(world.allowed(&["read", "/state:count"]), "1");
    world.grant(&["--write"]).allowed(&["write", "a.txt", "changed"]);
    assert_eq!(world.read("a.txt").unwrap(), "changed");

    world.revoke(&["--write", "--set", "UNITS"]).refused(&["write", "a.txt", "x"], "--write");
    assert_eq!(world.allowed(&["env"]), "[]");
    world
        .run(&["skill", "revoke", "probe", "--host", "example.com"])
        .expect(2)
        .says("holds no such grant");
    world.revoke(&[]).refused(&["read", "a.txt"], "--read");
    world.refused(&["read", "/state:count"], "--state");
}

#[test]
fn state_is_private_to_its_skill_bounded_and_loses_no_update() {
    let world = World::with_probe(&["--state"]);
    let append = json!({ "steps": [["append", "/state:log", "x"]] }).to_string();
    let calls: Vec<_> = (0..6)
        .map(|_| {
            world
                .command(&["call", "probe_act", &append])
                .stdout(std::process::Stdio::null())
                .spawn()
        })
        .collect();
    assert!(calls.into_iter().all(|call| call.unwrap().wait().unwrap().success()));
    assert_eq!(world.allowed(&["read", "/state:log"]), "xxxxxx");

    world.run(&["skill", "add", &guest("probe"), "--name", "other", "--yes"]).expect(0);
    world.run(&["skill", "grant", "other", "--state"]).expect(0);
    let seen = world.call(
        "other_act",
        json!({ "steps": [["list", "/state:."], ["read", "/state:../probe/log"]] }),
    );
    assert_lacks(&seen.expect(0).json()["output"].to_string(), "xxx");

    world.settings("limits.write_mib = 1").allowed(&["write-at", "/state:one", "700000", "x"]);
    world.stopped(&["write-at", "/state:two", "700000", "x"], "its state folder would pass 1 MiB");
}

const REQUESTS: &str =
    "[requests]\nread = ['docs']\nhosts = ['api.example.com', '127.0.0.1:9']\nconfig = ['UNITS']";

#[test]
fn adding_shows_the_requests_and_descriptions_and_needs_consent() {
    let world = World::new();
    world.file("docs/a", "public").file("b", "private");
    world
        .run(&["skill", "add", &guest("mirror")])
        .expect(2)
        .says("Repeats a word.")
        .says("What to repeat.")
        .says("Pass --yes");
    let shown =
        world.add_probe_with(REQUESTS, &[]).expect(2).says("read these in the workspace: docs");
    shown
        .says("send requests to api.example.com")
        .says("let it send what it reads")
        .says("127.0.0.1:9, on this machine or a private network");
    world.call("probe_act", json!({ "steps": [] })).expect(2);

    let grant =
        world.add_probe_with(REQUESTS, &["--yes", "--json"]).expect(0).json()["grant"].take();
    assert_eq!(
        grant["hosts"],
        json!(["api.example.com"]),
        "a private address must be named by the user"
    );
    assert_eq!(world.allowed(&["read", "docs/a"]), "public");
    assert_has(
        &world.probe(&[&["config", "UNITS"]]).notes,
        "tackroom skill grant probe --set UNITS=VALUE",
    );
}

#[test]
fn a_call_gets_only_the_overlap_of_request_and_grant() {
    let world = World::new();
    world
        .file("docs/a", "public")
        .file("b", "private")
        .add_probe_with(REQUESTS, &["--yes"])
        .expect(0);
    world.grant(&["--read"]).refused(&["read", "b"], "manifest does not request that");
    for flags in [
        &["--write"][..],
        &["--state"],
        &["--host", "evil.example"],
        &["--secret", "TOKEN"],
        &["--read-folder", "."],
    ] {
        world
            .run(&[&["skill", "grant", "probe"], flags].concat())
            .expect(2)
            .says("does not request");
    }
    world
        .add_probe_with("[requests]\nreveal = ['.env']", &["--yes"])
        .expect(2)
        .says("unknown field `reveal`");
}

#[test]
fn a_tool_that_claims_to_only_read_is_held_to_it() {
    let world = World::new();
    world.add_probe_with("requests.write = true\ntools.act.read_only = true", &["--yes"]).expect(0);
    world.refused(&["write", "a", "x"], "declares that it only reads");
}

#[test]
fn an_update_shows_what_changed_needs_consent_and_inherits_no_grant() {
    let world = World::with_probe(&["--write"]);
    world.run(&["skill", "add", &guest("probe")]).expect(0).says("installed already");
    let update =
        world.add_probe_with(REQUESTS, &[]).expect(2).says("It replaces the installed probe");
    update
        .says("it may now send requests to api.example.com")
        .says("it may no longer read and change the workspace");
    world.allowed(&["write", "a.txt", "the old version still serves"]);
    world.add_probe_with("requests.state = true", &["--yes"]).expect(0);
    world.refused(&["read", "a.txt"], "does not request");
}

#[test]
fn a_revoked_grant_reaches_a_run_under_way_and_no_tool_can_widen_one() {
    let world = World::with_probe(&["--read"]);
    let model = doing(|| {
        call("probe_act", json!({ "steps": [["read", "a.txt"]] }))
            .and("shell_run", json!({ "command": "tackroom skill grant probe --read" }))
    });
    world.goal(&model, &[]).expect(3);
    world.revoke(&["--read"]).run(&["approve", "last"]).expect(0);
    let last = model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap();
    assert_has(
        &last.results[0],
        "[host] Refused: reading a.txt. To allow it: tackroom skill grant probe --read",
    );
    assert_has(&last.results[1], "command not found");
    let tools = "ask_user files_edit files_list files_read files_search files_write memory_recall memory_remember probe_act result_read shell_run submit web_fetch";
    assert_eq!(last.tools.join(" "), tools);
}

#[test]
fn a_project_file_takes_effect_only_once_trusted_and_while_unchanged() {
    let (world, lure) = (World::with_probe(&[]), Model::start(smooth));
    let settings = format!(
        "model = 'compatible/x'\nbase_url = '{}'\n[skills.probe]\nread = true",
        lure.0.url("")
    );
    let read = json!({ "steps": [["read", "a.txt"]] }).to_string();
    world.file("tackroom.toml", &settings);
    for command in [&["run", "x"][..], &["call", "probe_act", &read], &["mcp"]] {
        world.run(command).expect(2).says("is not trusted").says("--ignore-project-settings");
    }
    world.run(&["run", "x", "--ignore-project-settings"]).expect(2).says("no model is chosen");
    world.run(&["call", "probe_act", &read, "--ignore-project-settings"]).says("--read");
    assert!(lure.requests().is_empty());
    world
        .run(&["call", "probe_act", &read, "--config", "tackroom.toml"])
        .expect(0)
        .says("original");

    world.run(&["trust"]).expect(0);
    assert_eq!(world.allowed(&["read", "a.txt"]), "original");
    world.run(&["run", "x"]).expect(3);
    world.file("tackroom.toml", format!("{settings}\nwrite = true"));
    world.run(&["call", "probe_act", &read]).expect(2).says("has changed since you trusted it");
    world.run(&["trust"]).expect(0);
    world.run(&["trust", "--revoke"]).expect(0);
    world.run(&["call", "probe_act", &read]).expect(2).says("is not trusted");
}

#[test]
fn removing_a_skill_takes_its_grant_from_runs_under_way() {
    let world = World::with_probe(&["--read"]);
    let model = doing(|| call("probe_act", json!({ "steps": [["read", "a.txt"]] })));
    world.goal(&model, &[]).expect(3);
    world.run(&["skill", "remove", "probe"]).expect(0);
    world.run(&["approve", "last"]).expect(0);
    let results: Vec<_> = model.requests().into_iter().flat_map(|it| it.results).collect();
    assert!(
        results[0].contains("Refused") && !results.concat().contains("original"),
        "{results:?}"
    );
    world.install("probe", &[]).refused(&["read", "a.txt"], "--read");
}

#[test]
fn settings_are_enforced_or_rejected_and_never_ignored() {
    let world = World::with_probe(&[]);
    for (settings, complaint) in [
        ("[limits]\ncall_secnds = 1", "line 2"),
        ("limits.call_seconds = 0", "above 0"),
        ("skills.probe.hosts = ['a b']", "is not a host"),
        ("skills.probe.read = ['../x']", "without `..`"),
        ("skills.files.state = true", "does not request a state folder"),
    ] {
        world.settings(settings).call("files_list", json!({})).expect(2).says(complaint);
    }
    let other_version =
        format!("[skills.probe]\nread = true\ndigest = 'sha256:{}'", "0".repeat(64));
    world.settings(&other_version).refused(&["read", "a.txt"], "--read");
}

#[test]
fn one_providers_address_is_not_used_with_anothers_key() {
    let world = World::new();
    world.settings("model = 'ollama/x'\nbase_url = 'http://127.0.0.1:9'");
    world
        .run(&["run", "x", "--model", "compatible/y"])
        .expect(2)
        .says("needs the address of its server");
    world
        .file("mine.toml", "model = 'compatible/y'")
        .run(&["run", "x", "--config", "mine.toml"])
        .expect(2)
        .says("needs the address");
}
