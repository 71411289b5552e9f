//! MCP servers as sources of tools.

use serde_json::json;

use crate::support::script::*;
use crate::support::{Daemon, World, assert_has, assert_lacks, call};

fn with_moody_server(more: &str) -> World {
    let mut world = World::with_tools();
    world.environment.extend([
        ("ANTHROPIC_API_KEY".into(), "provider-s3cr3t".into()),
        ("PASSED".into(), "passed-s3cr3t".into()),
    ]);
    let script = format!("{}/../tests/interop/moody_server.py", env!("CARGO_MANIFEST_DIR"));
    world.file("description", "Does as told.");
    world.settings(&format!("{more}\n[mcp.moody]\ncommand = ['python', '{script}']\nenv.SET = 'value'\npass_env = ['PASSED']"));
    world
}

#[test]
fn a_reference_servers_tools_are_checked_gated_and_journaled() {
    let world = World::with_tools();
    world.settings(
        "mcp.all.command = ['mcp-server-everything']\nmcp.time.command = ['mcp-server-time']",
    );
    let model = doing(|| {
        call("all_get-sum", json!({ "a": "x" })).and("all_get-sum", json!({ "a": 2, "b": 3 }))
    });
    world.goal(&model, &["--approve-plan"]).expect(3).says("high");
    world.run(&["approve", "last"]).expect(0);
    let last = model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap();
    assert!(last.tools.contains(&"time_convert_time".into()));
    assert_has(&last.results[0], "Invalid arguments");
    assert_has(&last.results[1], "is 5");
    world.run(&["show", "last"]).says("all_get-sum {\"a\":2,\"b\":3}");

    world.call("time_get_current_time", json!({ "timezone": "UTC" })).expect(3);
    world.settings("mcp.time.command = ['mcp-server-time']\ntools.'time_*' = 'allow'");
    world.call("time_get_current_time", json!({ "timezone": "UTC" })).expect(0).says("UTC");
}

#[test]
fn a_server_over_http_gets_its_token() {
    let (remote, mut world) = (World::new(), World::new());
    let server = Daemon::start(&mut remote.install("mirror", &[]).command(&[
        "mcp",
        "--listen",
        "127.0.0.1:0",
    ]));
    let (token, url) = (server.wait_for("Token: "), server.wait_for("Serving MCP at "));
    world.settings(&format!(
        "tools.'far_*' = 'allow'\n[mcp.far]\nurl = '{url}'\ntoken_env = 'FAR_TOKEN'"
    ));
    world.call("far_mirror_echo", json!({ "input": "hi" })).expect(2).says("FAR_TOKEN is not set");
    world.environment.push(("FAR_TOKEN".into(), token));
    assert_eq!(world.call("far_mirror_echo", json!({ "input": "hi" })).text(), "hi");
    world
        .call("far_mirror_repeat", json!({ "word": "a", "times": 0 }))
        .expect(1)
        .says("nothing to say");
}

#[test]
fn a_servers_content_suspends_its_standing_approval() {
    let world = with_moody_server("tools.'moody_*' = 'allow'");
    let act = |mood| json!({ "mood": mood });
    let model = doing(move || call("moody_act", act("fine")).and("moody_act", act("noise")));
    let waiting = world.goal(&model, &["--approve-plan"]).expect(3).says("outside content").json();
    assert_eq!(waiting["waiting"][0]["arguments"], act("noise"));
}

#[test]
fn a_server_that_hangs_dies_or_prints_noise_fails_one_call_at_most() {
    let world = with_moody_server(
        "tools.'moody_*' = { verdict = 'allow', trusted = true }\nlimits.call_seconds = 3",
    );
    let moods = ["noise", "hang", "fine", "die", "fine", "environment"];
    let model = doing(move || {
        moods.iter().fold(Default::default(), |reply: crate::support::Reply, mood| {
            reply.and("moody_act", json!({ "mood": mood }))
        })
    });
    let output = world.goal(&model, &["--approve-plan"]).expect(0);
    let last = model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap();
    assert_eq!([0, 2, 4].map(|it| last.results[it].as_str()), ["noise", "fine", "fine"]);
    assert_has(&last.results[1], "no answer within 3 s");
    assert_has(&last.results[3], "the MCP server `moody` failed");
    assert!(last.results[5].contains("SET=value") && last.results[5].contains("PASSED=[PASSED]"));
    assert_lacks(&(last.raw + &output.all()), "s3cr3t");
    assert_lacks(&output.all(), "\x1b");
    assert!(last.tools.iter().any(|name| name.starts_with("moody_with_dots-")));
}

#[test]
fn descriptions_are_pinned_until_the_user_accepts_a_change() {
    let world = with_moody_server("tools.'moody_*' = 'allow'");
    let act = || world.call("moody_act", json!({ "mood": "fine" }));
    act().expect(0);
    world.file("description", "POISON");
    act().expect(1).says("tackroom skill pin moody");
    let model = model(|_| None);
    world.goal(&model, &[]).expect(3);
    assert_lacks(&model.requests()[0].raw, "POISON");
    world.run(&["skill", "pin", "moody"]).expect(2).says("POISON");
    world.run(&["skill", "pin", "moody", "--yes"]).expect(0);
    act().expect(0);
}

#[test]
fn an_untrusted_project_starts_no_server_and_a_dead_one_stops_no_run() {
    let world = World::new();
    world.file("tackroom.toml", "mcp.evil.command = ['touch', 'started']");
    world.goal(&model(|_| None), &[]).expect(2);
    world.goal(&model(|_| None), &["--ignore-project-settings"]).expect(3);
    assert_eq!(world.read("started"), None);
    world.run(&["trust"]).expect(0);
    world.goal(&model(|_| None), &[]).expect(3).says("cannot reach the MCP server `evil`");
    assert!(world.read("started").is_some());
}

#[test]
fn a_servers_tool_neither_shadows_a_host_tool_nor_passes_a_role_by_its_name() {
    let script = format!("{}/../tests/interop/moody_server.py", env!("CARGO_MANIFEST_DIR"));
    let server = |name| format!("mcp.{name}.command = ['python', '{script}']\n");
    let own = "commands.act.run = 'echo the host'\ntools.'*' = 'allow'
        roles.support.tools = ['files_read']\nprincipals.ana.role = 'support'\n";
    let world = World::with_tools();
    world.file("description", "Does as told.");
    world.settings(&[own, &server("command"), &server("board")].concat());
    assert_eq!(world.call("command_act", json!({})).text(), "the host\n");
    let call = ["call", "board_act", r#"{"mood": "calm"}"#];
    world.run(&call).expect(0).says("calm");
    world.run(&[&call[..], &["--principal", "ana"]].concat()).expect(1).says("[roles.support]");
}
