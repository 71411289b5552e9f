//! Installing components, and calling their exports as tools.

use serde_json::{Value, json};

use crate::support::{Output, World, guest};

fn tools(world: &World, skill: &str) -> Value {
    world.run(&["skill", "inspect", skill, "--json"]).expect(0).json()["tools"].take()
}

#[test]
fn exports_become_tools_with_their_doc_comments() {
    let world = World::new();
    world
        .run(&["skill", "add", &guest("mirror"), "--yes"])
        .expect(0)
        .says("make-counter is left out: JSON cannot hold a resource");
    world.run(&["skill", "list"]).says("mirror_echo, mirror_repeat, mirror_reflect");
    let tools = tools(&world, "mirror");
    assert_eq!(tools[1]["description"], "Repeats a word.");
    let expected = json!({
        "type": "object",
        "properties": {
            "word": { "type": "string", "description": "What to repeat." },
            "times": { "type": ["integer", "null"], "minimum": 0, "maximum": 5, "description": "How often. Twice by default." },
        },
        "required": ["word"],
        "additionalProperties": false,
    });
    assert_eq!(tools[1]["parameters"], expected);
    assert_eq!(
        tools[2]["parameters"]["properties"]["sample"]["properties"]["on"]["description"],
        "Whether it is on."
    );
}

#[test]
fn every_kind_of_value_passes_through_a_real_component() {
    let world = World::new();
    let sample = json!({
        "on": true, "small": 255, "large": u64::MAX, "signed": i64::MIN, "ratio": 0.1, "letter": "🐎",
        "bytes": "AP8=", "pair": ["a", -3], "colour": "green", "toppings": ["cheese", "olives"],
        "shapes": ["point", { "circle": 1.5 }], "nickname": null, "nested": { "some": null }, "verdict": { "err": 7 },
        "heights": { "bay": 15.2, "grey": 16.0 }, "stalls": { "1": ["bay"], "255": [] },
    });
    let output = world.install("mirror", &[]).call("mirror_reflect", json!({ "sample": sample }));
    assert_eq!(output.expect(0).json()["output"], sample);
}

#[test]
fn calls_succeed_fail_and_are_refused_with_the_documented_exit_codes() {
    let world = World::new();
    world.install("mirror", &[]);
    assert_eq!(
        world.run(&["call", "mirror_repeat", r#"{"word": "ab"}"#]).expect(0).stdout,
        "abab\n"
    );
    assert_eq!(
        world.call("mirror_repeat", json!({ "word": "a", "times": 0 })).expect(1).json()["error"],
        "nothing to say"
    );
    world
        .call("mirror_repeat", json!({ "word": "a", "times": 6 }))
        .expect(1)
        .says("at /times: 6 is greater than the maximum of 5");
    world
        .call("mirror_repeat", json!({ "word": "a", "tims": 1 }))
        .expect(1)
        .says("'tims' was unexpected");
    world.call("mirror_repaet", json!({})).expect(2).says("Did you mean `mirror_repeat`?");
    world.run(&["call", "mirror_echo", "{input"]).expect(2).says("not valid JSON");

    let db = rusqlite::Connection::open(world.home.join("tackroom.db")).unwrap();
    assert_eq!(
        db.query_row("SELECT count(*) FROM calls", [], |row| row.get(0)),
        Ok(4),
        "each reached the journal"
    );
}

#[test]
fn a_bare_component_is_named_after_its_file() {
    let world = World::new();
    let file = world.outside("my_probe.wasm");
    std::fs::copy(guest("probe"), &file).unwrap();
    world.run(&["skill", "add", file.to_str().unwrap(), "--yes"]).expect(0);
    assert_eq!(
        world.call("my_probe_act", json!({ "steps": [["say", "hi"]] })).expect(0).json()["output"],
        json!(["hi"])
    );
    world.run(&["skill", "remove", "my_probe"]).expect(0);
    world.call("my_probe_act", json!({ "steps": [] })).expect(2);
}

pub fn add_wat(world: &World, name: &str, wat: &str) -> Output {
    let file = world.outside(&format!("{name}.wasm"));
    world.file(&file, wat::parse_str(wat).unwrap()).run(&[
        "skill",
        "add",
        file.to_str().unwrap(),
        "--yes",
    ])
}

/// A component whose one tool is `run`, with `more` beside it.
pub fn component(more: &str) -> String {
    format!(
        r#"(component {more}
            (core module $m (func (export "run") (result i32) i32.const 1))
            (core instance $i (instantiate $m))
            (func (export "run") (result u32) (canon lift (core func $i "run"))))"#
    )
}

#[test]
fn what_cannot_work_is_reported_at_install_with_the_remedy() {
    let world = World::new();
    add_wat(&world, "core", "(module)").expect(2).says("a core module, not a component");
    add_wat(&world, "empty", "(component)").expect(2).says("exports no function");
    let import =
        |name: &str| component(&format!(r#"(import "{name}" (instance (export "f" (func))))"#));
    add_wat(&world, "needy", &import("acme:db/query"))
        .expect(2)
        .says("acme:db/query")
        .says("This host provides WASI 0.2");
    let with_async = r#"(import "wasi:http/client@0.3.0" (instance (export "send" (func async))))"#;
    add_wat(&world, "newer", &component(with_async))
        .expect(2)
        .says("needs WASI 0.3 (wasi:http/client@0.3.0)")
        .says("Rebuild it for WASI 0.2");
    add_wat(&world, "future", &import("tackroom:skill/tools@9.0.0"))
        .expect(2)
        .says("tackroom:skill@0.1.0");
    add_wat(&world, &"x".repeat(61), &component("")).expect(2).says("Pass a shorter name");
    add_wat(&world, "verify", &component("")).expect(2).says("To replace that, pass --name verify");
    add_wat(&world, "Files", &component("")).expect(2).says("the name `files` is taken");
    add_wat(&world, "a.b", &component("")).expect(2).says("Pass another name");
    world
        .file("junk.wasm", "(component)")
        .run(&["skill", "add", "junk.wasm", "--yes"])
        .expect(2)
        .says("not a WebAssembly component");
    assert!(
        world
            .run(&["skill", "list", "--json"])
            .json()
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["built_in"] == true)
    );
}

#[test]
fn a_built_in_skill_can_be_replaced_and_restored() {
    let world = World::new();
    world
        .run(&["skill", "add", &guest("mirror"), "--name", "files", "--yes"])
        .expect(0)
        .says("It replaces the built-in files");
    assert_eq!(world.call("files_echo", json!({ "input": "mine" })).text(), "mine");
    world.run(&["skill", "remove", "files"]).expect(0);
    assert_eq!(world.call("files_list", json!({})).text(), "No files.");
}

#[test]
fn a_run_works_where_address_space_is_too_short_for_the_pool() {
    let world = World::new();
    let script = r#"ulimit -v 4000000; exec "$TACKROOM" run go --workflow call --input '{"tool": "mirror_echo", "arguments": {"input": "no pool"}}'"#;
    world.install("mirror", &[]).shell(script).expect(0).says("no pool");
}
