//! What a new user meets first, and the library's example.

use std::path::Path;

use serde_json::json;

use crate::support::script::*;
use crate::support::{Model, Output, Reply, World, assert_lacks, call, guest};
use crate::workflows::say;

#[test]
fn init_writes_trusted_settings_whose_examples_are_valid_and_overwrites_nothing() {
    let (world, model) = (World::new(), model(|_| None));
    world.run(&["init", "--model", "antropic/m"]).expect(2).says("Did you mean `anthropic`?");
    world.run(&["init", "--model", "compatible/\"m\"", "--base-url", &model.0.url("")]).expect(0);
    world.settings("tools.shel_run = 'deny'");
    world.run(&["run", "go", "--approve-plan"]).expect(0).says("Did you mean `shell_run`?");
    let text = world.read("tackroom.toml").unwrap();
    world.run(&["init"]).expect(2).says("left as it is");
    let all: String = text
        .lines()
        .map(|it| {
            format!("{}\n", if it.contains(" = ") { it.trim_start_matches("# ") } else { it })
        })
        .collect();
    world.file("tackroom.toml", all).run(&["trust"]).expect(0).says("commands.check.run");
}

#[test]
fn doctor_tries_the_model_and_says_what_to_do_about_each_lack() {
    let mut world = World::with_tools();
    let examine = |world: &World, model: &Model| {
        world.run(&["doctor", "--model", "compatible/m", "--base-url", &model.0.url("")])
    };
    assert_lacks(
        &examine(&world, &Model::start(|_| say("ok"))).expect(0).says("calls tools").stdout,
        "missing",
    );
    examine(&world, &Model::start(|_| Reply::error(401, &[], "no")))
        .expect(1)
        .says("check TACKROOM_API_KEY");
    world.environment = vec![("PATH".into(), String::new())];
    world
        .run(&["doctor"])
        .expect(1)
        .says("no model is chosen")
        .says("Install bubblewrap")
        .says("pip install componentize-py");
    world
        .run(&["doctor", "--offline", "--model", "anthropic/m"])
        .expect(1)
        .says("Set ANTHROPIC_API_KEY");
    world
        .settings("modle = 'x'")
        .run(&["doctor"])
        .expect(1)
        .says("line 1: unknown field `modle`. Did you mean `model`?");
}

#[test]
fn slips_get_suggestions_and_pipes_and_no_color_are_respected() {
    let world = World::new();
    world.run(&["rnus"]).expect(2).says("'runs'");
    world.run(&["call", "files_raed"]).expect(2).says("Did you mean `files_read`?");
    world.run(&["skill", "inspect", "shel"]).expect(2).says("Did you mean `shell`?");
    world.run(&["run", "go", "--workflow", "quik"]).expect(2).says("Did you mean `quick`?");
    let id = world.goal(&model(|_| None), &["--approve-plan"]).expect(0).json()["id"].take();
    world.run(&["show", &id.as_str().unwrap()[..4]]).expect(0);

    let at_a_terminal = |variables: &str| {
        world
            .shell(&format!("TERM=xterm {variables} script -qec \"$TACKROOM show last\" /dev/null"))
            .stdout
    };
    assert!(at_a_terminal("").contains('\x1b') && !at_a_terminal("NO_COLOR=1").contains('\x1b'));
    for command in
        [&["show", "last"][..], &["diff", "last"], &["completions", "bash"], &["memory", "export"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(
            Output::from(world.command(command).stdout(writer).output().unwrap()).expect(0).stderr,
            ""
        );
    }
}

#[test]
fn the_embedding_example_runs_a_skill_and_a_native_tool() {
    let model = Model::start(|request| match request.turn {
        0 => call("clock_today", json!({})).and("echo_echo", json!({ "input": "neigh" })),
        _ => say(&request.results.join(" ")),
    });
    let world = World::new();
    world.settings(&format!("model = 'compatible/m'\nbase_url = '{}'", model.0.url("")));
    let example = Path::new(env!("CARGO_BIN_EXE_tackroom")).with_file_name("examples/embed");
    assert!(example.exists(), "`cargo test` builds the examples, unless it is given --test");
    let output =
        world.program(example.to_str().unwrap()).args([&guest("echo"), "go"]).output().unwrap();
    Output::from(output).expect(0).says("done: {\"summary\":\"20").says(" neigh");
}

#[test]
fn a_native_tool_that_may_act_waits_for_a_person() {
    let world = World::new();
    let tool =
        tackroom::NativeTool::new("gate_open", "", json!({}), |_| async { Ok("opened".into()) });
    let options = tackroom::Options {
        home: Some(world.home.clone()),
        tools: vec![tool],
        ..Default::default()
    };
    let host = tackroom::Host::open(options).unwrap();
    let session =
        host.session(&world.workspace, Default::default(), tackroom::Offer::Everything).unwrap();
    tackroom::runtime().build().unwrap().block_on(async {
        let waiting = session.call("gate_open", json!({})).await.unwrap();
        assert!(waiting.outcome().is_none());
        assert_eq!(
            session
                .answer(waiting, tackroom::Answer::Approve)
                .await
                .unwrap()
                .outcome()
                .unwrap()
                .value,
            "opened"
        );
    });
}
