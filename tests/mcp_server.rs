//! `tackroom mcp`, and skills coming and going under it.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::security::endurance::footprint;
use crate::support::recording::copy_folder;
use crate::support::server::{Server, respond};
use crate::support::{Daemon, Output, World, assert_has, guest, tools};

const TOKEN: &str = "test-token-0123456789";

/// A client that speaks the wire format itself.
pub struct Client {
    child: Child,
    messages: Receiver<Value>,
    notices: Vec<Value>,
    last_id: u64,
}

impl Client {
    pub fn start(world: &World, flags: &[&str], capabilities: Value) -> Self {
        let mut command = world.command(&[&["mcp"], flags].concat());
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (stdout, (message, messages)) =
            (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .for_each(|it| _ = message.send(serde_json::from_str(&it).unwrap()))
        });
        let mut client = Self { child, messages, notices: Vec::new(), last_id: 0 };
        let info = json!({ "name": "test", "version": "1" });
        client.request("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": info }));
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// The next message that is not a notice.
    pub fn receive(&mut self) -> Value {
        loop {
            match self.messages.recv_timeout(Duration::from_secs(60)).unwrap() {
                notice if notice["id"].is_null() => self.notices.push(notice),
                message => return message,
            }
        }
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let reply = self.receive();
        assert_eq!(reply["id"], id);
        reply
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": name, "arguments": arguments }))["result"].take()
    }

    fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    fn wait_for_notice(&mut self) {
        let notice = self
            .notices
            .pop()
            .unwrap_or_else(|| self.messages.recv_timeout(Duration::from_secs(20)).unwrap());
        assert_eq!(notice["method"], "notifications/tools/list_changed");
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().unwrap();
    }
}

fn act(steps: Value) -> Value {
    json!({ "name": "probe_act", "arguments": { "steps": steps } })
}

#[test]
fn skills_and_grants_change_under_a_running_server() {
    let world = World::new();
    let mut client = Client::start(&world, &[], json!({}));
    assert_eq!(client.tools(), [] as [Value; 0], "built-in tools are served only when asked for");
    assert_eq!(
        client.request("tools/call", json!({ "name": "files_list" }))["error"]["code"],
        -32602
    );

    world.install("probe", &[]).file("a.txt", "hay");
    client.wait_for_notice();
    assert_eq!(
        client.tools()[0]["annotations"],
        json!({ "readOnlyHint": true, "destructiveHint": false, "openWorldHint": false })
    );
    world.grant(&["--write", "--host", "example.invalid"]);
    assert_eq!(
        client.tools()[0]["annotations"],
        json!({ "readOnlyHint": false, "destructiveHint": true, "openWorldHint": true })
    );
    let read = json!({ "steps": [["read", "a.txt"]] });
    assert_eq!(
        client.call("probe_act", read.clone())["structuredContent"],
        json!({ "result": ["hay"] })
    );
    world.revoke(&[]);
    assert_has(
        &client.call("probe_act", read.clone()).to_string(),
        "tackroom skill grant probe --read",
    );

    world
        .file("broken.wasm", b"\0asm\x0d\0\x01\0\x01")
        .run(&["skill", "add", "broken.wasm", "--name", "probe", "--yes"])
        .expect(2);
    let slow =
        client.begin("tools/call", act(json!([["greed", "sleep", "1500"], ["say", "finished"]])));
    client.call("probe_act", read);
    world.run(&["skill", "remove", "probe"]).expect(0);
    let finished = client.receive();
    assert_eq!(
        (&finished["id"], &finished["result"]["structuredContent"]["result"][1]),
        (&json!(slow), &json!("finished"))
    );
    assert!(client.tools().is_empty());
}

#[test]
fn changes_get_an_id_and_a_cancelled_call_changes_nothing() {
    let world = World::with_probe(&["--write"]);
    let mut client = Client::start(&world, &["--built-in"], json!({}));
    let doomed = client
        .begin("tools/call", act(json!([["write", "doomed", "x"], ["greed", "sleep", "700"]])));
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": doomed } }));
    client.call("probe_act", json!({ "steps": [["greed", "sleep", "1000"]] }));
    assert_eq!(world.read("doomed"), None);

    let written = client
        .call("files_write", json!({ "path": world.workspace.join("a.txt"), "content": "new\n" }));
    let id = written["_meta"]["tackroom/run"].as_str().unwrap();
    assert_has(written["content"][1]["text"].as_str().unwrap(), &format!("tackroom undo {id}"));
    world.run(&["diff", id]).says("+new");
    world.run(&["undo", id]).expect(0);
    assert_eq!(world.read("a.txt").unwrap(), "original");
    assert_eq!(
        client.call("files_write", json!({ "path": ".bashrc", "content": "x" }))["isError"],
        true
    );
    assert_eq!(client.call("files_read", json!({}))["isError"], true);
}

#[test]
fn a_client_can_approve_a_call_but_not_a_host_that_is_not_granted() {
    let (world, site) = (World::new(), Server::start(|_| respond(200, &[], "")));
    world.add_probe_with("requests.hosts = ['*']", &["--yes"]).expect(0);
    world.settings("tools.probe_act = 'ask'");
    let mut client = Client::start(&world, &[], json!({ "elicitation": {} }));
    let id = client.begin("tools/call", act(json!([["net", "GET", site.url("/"), ""]])));
    let form = client.receive();
    assert_eq!(form["method"], "elicitation/create");
    client.send(json!({ "id": form["id"], "result": { "action": "accept", "content": {} } }));
    let reply = client.receive();
    assert_eq!((&reply["id"], &reply["result"]["isError"]), (&json!(id), &json!(true)));
    assert!(site.received().is_empty());
    world.run(&["approve", "last"]).expect(0);
    assert_eq!(site.received().len(), 1);
}

#[test]
fn the_handshake_and_the_list_compile_nothing() {
    let world = World::with_own_cache();
    assert!(Client::start(&world, &["--built-in"], json!({})).tools().len() > 5);
    assert!(!world.home.join("cache").exists());
}

#[test]
fn two_hundred_replacements_under_load_fail_no_call_and_leak_nothing() {
    let world = World::new();
    let versions = ["one", "two"].map(|version| {
        let mut bytes = std::fs::read(guest("probe")).unwrap();
        wasm_encoder::ComponentSection::append_to_component(
            &wasm_encoder::CustomSection { name: version.into(), data: (&[]).into() },
            &mut bytes,
        );
        world.file(format!("{version}.wasm"), bytes);
        format!("{version}.wasm")
    });
    let add = |round: usize, name: &str| {
        world.run(&["skill", "add", &versions[round % 2], "--name", name, "--yes"]).expect(0)
    };
    add(1, "probe");
    let (mut client, done) = (Client::start(&world, &[], json!({})), AtomicBool::new(false));
    let server = client.child.id().to_string();

    std::thread::scope(|scope| {
        let calling = scope.spawn(|| {
            let (client, mut answered) = (&mut client, 0);
            while !done.load(SeqCst) {
                let steps = json!({ "steps": [["say", "hello"], ["greed", "sleep", "5"]] });
                let ids = ["probe_act", "probe_act", "probe_act", "fleeting_act"].map(|name| {
                    client.begin("tools/call", json!({ "name": name, "arguments": steps }))
                });
                for reply in ids.map(|_| Client::receive(client)) {
                    let is_absent = reply["id"] == ids[3] && reply["error"]["code"] == -32602;
                    assert!(
                        is_absent || reply["result"]["structuredContent"]["result"][0] == "hello",
                        "{reply}"
                    );
                    answered += usize::from(!is_absent);
                }
            }
            answered
        });
        let churn = |rounds| {
            for round in 0..rounds {
                add(round, "probe");
                add(round, "fleeting");
                world.run(&["skill", "remove", "fleeting"]).expect(0);
            }
            footprint(&server)
        };
        let (warm, after) = (churn(40), churn(160));
        done.store(true, SeqCst);
        println!("(MiB, descriptors) after 40 rounds: {warm:?}; after 200: {after:?}");
        assert!(calling.join().unwrap() > 200 && after.0 <= warm.0 + 8 && after.1 <= warm.1 + 8);
    });

    let mapped =
        || std::fs::read_to_string(format!("/proc/{server}/maps")).unwrap().contains(".cwasm");
    assert!(mapped());
    world.run(&["skill", "remove", "probe"]).expect(0);
    client.tools();
    // The pool keeps an image in each warm slot until the slot is used again, and that is all.
    let code = std::fs::read_to_string(format!("/proc/{server}/maps")).unwrap();
    assert!(
        !code.lines().any(|line| line.contains(".cwasm") && line.contains("r-xp")),
        "the code is still mapped"
    );
}

fn serve_http(world: &World) -> (Daemon, String) {
    let server = Daemon::start(
        world.command(&["mcp", "--listen", "127.0.0.1:0"]).env("TACKROOM_MCP_TOKEN", TOKEN),
    );
    let url = server.wait_for("Serving MCP at ");
    (server, url)
}

#[test]
fn http_checks_the_token_host_and_origin() {
    let world = World::new();
    let (_server, url) = serve_http(&world);
    let info = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": info });
    let status = |token: &str, header: (&str, &str)| {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client
            .post(&url)
            .bearer_auth(token)
            .header("accept", "application/json, text/event-stream")
            .header(header.0, header.1);
        tackroom::runtime()
            .build()
            .unwrap()
            .block_on(async { request.json(&body).send().await.unwrap().status().as_u16() })
    };
    assert_eq!(status(TOKEN, ("origin", url.trim_end_matches("/mcp"))), 200);
    assert_eq!(status("wrong", ("x", "")), 401);
    assert_eq!(status(TOKEN, ("host", "evil.example")), 403);
    assert_eq!(status(TOKEN, ("origin", "https://evil.example")), 403);
}

fn interop(world: &World, runner: &str, script: &str, arguments: &[&str]) -> Output {
    // Beside the packages that they import.
    let folder = world.outside("interop");
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/interop"), &folder);
    _ = std::os::unix::fs::symlink(tools().join("node_modules"), folder.join("node_modules"));
    let copy = folder.join(script);
    world
        .program(runner)
        .arg(copy)
        .args(arguments)
        .env("TOKEN", TOKEN)
        .env("PROBE", guest("probe"))
        .output()
        .unwrap()
        .into()
}

#[test]
fn the_official_sdks_work_as_clients_in_both_revisions_and_transports() {
    for (runner, script) in [("python", "client.py"), ("node", "client.mjs")] {
        let world = World::with_tools();
        world
            .install("mirror", &[])
            .file(world.outside("tidy/SKILL.md"), "Tidies.")
            .file(world.outside("tidy/hi.sh"), "echo hi $1");
        world.run(&["skill", "add", world.outside("tidy").to_str().unwrap(), "--yes"]).expect(0);
        world.settings(
"rules.careful = { tools = ['mirror_echo'], when = 'arguments.input.startsWith(\"ask\")', then = 'ask' }",
);
        let (_server, url) = serve_http(&world);
        let output = interop(&world, runner, script, &[&url]).expect(0);
        assert_eq!(
            output.stdout,
            "stdio 2025-11-25\nstdio 2026-07-28\nhttp 2025-11-25\nhttp 2026-07-28\n"
        );
    }
}

#[test]
fn the_conformance_suite_fails_only_where_expected() {
    let world = World::with_tools();
    // The suite's own fixtures, as far as a component can be one: a text result and a failure.
    for (skill, function, case) in [("test_simple", "text", 0), ("test_error", "handling", 1)] {
        let text = "This is a simple text response for testing.";
        let module = format!(
            r#"(module (memory (export "memory") 1) (data (i32.const 0) "\0{case}\00\00\00\0c\00\00\00\{:02x}\00\00\00{text}")
                (func (export "{function}") (result i32) i32.const 0))"#,
            text.len()
        );
        let wit = format!(
            "package a:b; world w {{\n/// A fixture.\nexport {function}: func() -> result<string, string>; }}"
        );
        world
            .file("wit/skill.wit", wit)
            .file("skill.toml", format!("name = '{skill}'"))
            .file("core", wat::parse_str(module).unwrap());
        world.shell(&format!("\"$TACKROOM\" skill build --module core; \"$TACKROOM\" skill add {skill}.wasm --yes")).expect(0);
    }
    let (_server, url) = serve_http(&world);
    let baseline = |revision| {
        format!("{}/../tests/interop/expected-failures-{revision}.yml", env!("CARGO_MANIFEST_DIR"))
    };
    for revision in ["2026-07-28", "2025-11-25"] {
        interop(
            &world,
            "node",
            "conformance.mjs",
            &[&url, "--requirements", revision, "--expected-failures", &baseline(revision)],
        )
        .expect(0);
    }
}
