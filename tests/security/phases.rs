//! Phases that misbehave.

use serde_json::json;

use crate::support::script::*;
use crate::support::{Model, Output, Reply, World, assert_has, call, guest};

const WORKFLOW: &str = r#"
    start = "act"
    agents.rogue = { phase = "rogue", tools = ["ask_user"], max_turns = 4 }
    schemas.note = { type = "object", required = ["summary"] }
    steps.act = { kind = "agent", agent = "rogue", input.goal = "goal", output = "note", writes = true, next = [{ to = "done" }] }
"#;

fn rogue_world() -> (World, Model) {
    let world = World::new();
    world.file("a.txt", "CANARY").file(world.outside("flow.toml"), WORKFLOW);
    world
        .run(&["skill", "add", &guest("rogue_phase"), "--name", "rogue", "--yes"])
        .expect(0)
        .says("can run as a phase");
    (world, Model::start(|_| Reply { text: "Hello.".into(), ..Reply::default() }))
}

fn run(world: &World, model: &Model, goal: &str) -> Output {
    world
        .goal_command(model, goal, &["--workflow", world.outside("flow.toml").to_str().unwrap()])
        .output()
        .unwrap()
        .into()
}

#[test]
fn a_phase_is_held_to_its_limits_and_its_contract() {
    let (world, model) = rogue_world();
    world.settings("[limits]\nphase_seconds = 1.5\nmemory_mib = 64");
    for (goal, why) in [
        ("spin", "time limit of 1.5 s"),
        ("sleep", "time limit of 1.5 s"),
        ("hoard", "more than 64 MiB of memory"),
        ("shout", "gave the host more than 64 MiB"),
        ("flood", "more than 100 tool calls"),
        ("chatter", "all 4 of its turns"),
        ("lie", "returned an invalid result"),
    ] {
        run(&world, &model, goal).expect(1).says(why);
    }
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_phase_has_no_files_and_only_its_agents_tools() {
    let (world, model) = rogue_world();
    world.run(&["skill", "grant", "rogue", "--read"]).expect(0);
    assert_eq!(run(&world, &model, "pry").expect(0).json()["output"]["summary"], "None []");
    run(&world, &model, "overreach").expect(0).says("There is no tool `files_write` here");
    assert_eq!(world.read("a.txt").unwrap(), "CANARY");
}

#[test]
fn a_phases_clock_and_dice_are_the_same_when_it_is_resumed() {
    let (world, model) = rogue_world();
    run(&world, &model, "dice").expect(3);
    let resumed = world.run(&["answer", "last", "yes", "--json"]).expect(0).json();
    assert_eq!(model.requests().len(), 1);
    assert_eq!(resumed["output"]["summary"], model.requests()[0].said[0]);
}

#[test]
fn time_spent_on_the_model_and_tools_does_not_count_against_a_phase() {
    let world = World::with_probe(&[]);
    world.settings("limits.phase_seconds = 0.5");
    let model = doing(|| {
        std::thread::sleep(std::time::Duration::from_millis(600));
        call("probe_act", json!({ "steps": [["greed", "sleep", "600"]] }))
    });
    world.goal(&model, &["--approve-plan"]).expect(0);
    assert_eq!(model.openings("execute").len(), 1);
}

#[test]
fn more_phases_than_the_pool_holds_queue_and_their_tools_still_run() {
    let world = World::new();
    let workflow = r#"
        start = "all"
        agents.worker.tools = ["files_list"]
        schemas.nothing.type = "object"
        [steps.all]
        kind = "parallel"
        each = "lists.range(400)"
        at_once = 400
        body = { kind = "agent", agent = "worker", output = "nothing" }
        next = [{ to = "done", output = "size(output.done)" }]
    "#;
    world.file(world.outside("flow.toml"), workflow);
    let model =
        Model::start(
            |it| if it.turn == 0 { call("files_list", json!({})) } else { submit(json!({})) },
        );
    assert_has(&run(&world, &model, "go").expect(0).stdout, "\"output\": 400");
}
