//! The engine, on workflows other than the default one.

use serde_json::json;

use crate::support::script::*;
use crate::support::{Model, Output, World};

fn run(world: &World, workflow: &str, flags: &[&str]) -> Output {
    let file = world.outside("flow.toml");
    world.file(&file, workflow).run(
        &[&["run", "the goal", "--json", "--workflow", file.to_str().unwrap()], flags].concat(),
    )
}

#[test]
fn all_five_kinds_of_step_work_together() {
    let world = World::new();
    world.file("a", "1").file("b", "2").file(
        world.outside("save.toml"),
        r#"start = "write"
        steps.write = { kind = "tool", tool = "files_write", input = { path = "'sum'", content = "string(input.sum + 1)" }, writes = true, next = [{ to = "done" }] }"#,
    );
    let model =
        Model::start(|request| submit(json!({ "sum": request.input("numbers").unwrap().len() })));
    let workflow = r#"
        start = "read"
        agents.adder.instructions = "Add."
        schemas.sum = { type = "object", required = ["sum"] }

        [steps.read]
        kind = "parallel"
        input.name = "input.second"
        branches.a = { kind = "tool", tool = "files_read", input.path = "'a'" }
        branches.b = { kind = "tool", tool = "files_read", input.path = "needs.a == '1' ? input.name : 'x'", depends_on = ["a"] }
        next = [{ to = "add" }]

        [steps.add]
        kind = "agent"
        agent = "adder"
        input.numbers = "steps.read.outputs.a + '+' + steps.read.outputs.b"
        output = "sum"
        next = [{ to = "confirm" }]

        [steps.confirm]
        kind = "approval"
        of = "add"
        next = [{ when = "output.approved", to = "save" }]

        [steps.save]
        kind = "workflow"
        workflow = "save.toml"
        input.sum = "steps.add.sum"
        next = [{ to = "done", output = "steps.add" }]
    "#;
    let url = model.0.url("");
    run(
        &world,
        workflow,
        &["--input", r#"{"second": "b"}"#, "--model", "compatible/x", "--base-url", &url],
    )
    .expect(3);
    let request = &model.requests()[0];
    assert_eq!(
        (request.said[0].as_str(), &request.tools[..]),
        ("<numbers>\n1+2\n</numbers>", &["submit".to_owned()][..])
    );

    // The run has pinned both files.
    std::fs::remove_file(world.outside("flow.toml"))
        .and(std::fs::remove_file(world.outside("save.toml")))
        .unwrap();
    assert_eq!(
        world.run(&["approve", "last", "--json"]).expect(0).json()["output"],
        json!({ "sum": 3 })
    );
    assert_eq!(world.read("sum").unwrap(), "4");
}

const LOOP: &str = r#"
    start = "count"
    [steps.count]
    kind = "tool"
    tool = "shell_run"
    input.command = "'printf x >> marks'"
    writes = true
    max_visits = 3
    next = [{ when = "visits.count == input.rounds", to = "done" }, { to = "count" }]
"#;

#[test]
fn a_loop_ends_by_its_condition_or_its_visit_limit() {
    let world = World::new();
    run(&world, LOOP, &["--input", r#"{"rounds": 4}"#])
        .expect(1)
        .says("The step `count` reached its limit of 3");
    assert_eq!(world.read("marks"), None);
    run(&world, LOOP, &["--input", r#"{"rounds": 3}"#]).expect(0);
    assert_eq!(world.read("marks").unwrap(), "xxx");
    run(&world, LOOP, &[]).expect(1).says("cannot evaluate `visits.count == input.rounds`");
}

#[test]
fn a_branch_that_waits_does_not_hold_up_the_others() {
    let world = World::new();
    let workflow = r#"
        start = "both"
        [steps.both]
        kind = "parallel"
        at_once = 1
        branches.ask = { kind = "approval", question = "'First?'" }
        branches.again = { kind = "approval", question = "'Second?'" }
        branches.work = { kind = "tool", tool = "files_write", input = { path = "'a'", content = "''" }, writes = true }
        next = [{ to = "done", output = "output.outputs.ask.answer + output.outputs.again.answer" }]
    "#;
    let report = run(&world, workflow, &[]).expect(3).json();
    assert_eq!(
        (report["waiting"][1]["question"].as_str(), report["changes"][0]["path"].as_str()),
        (Some("First?"), Some("a"))
    );
    world.run(&["answer", "last", "which?"]).expect(2).says("several questions");
    world.run(&["answer", "last", "--item", "1", "two"]).expect(3);
    world.run(&["answer", "last", "--item", "1", "stale"]).expect(2);
    assert_eq!(
        world.run(&["answer", "last", "--item", "2", "one", "--json"]).expect(0).json()["output"],
        "onetwo"
    );
}

#[test]
fn mistakes_are_reported_before_a_run_starts() {
    let world = World::new();
    for (right, wrong, message) in [
        ("to = \"count\"", "to = \"cuont\"", "there is no step `cuont`. Did you mean `count`?"),
        ("shell_run", "shell_rn", "Did you mean `shell_run`?"),
        ("writes", "wrties", "unknown field `wrties`"),
        ("== input.rounds", "==", "line 9"),
        ("max_visits = 3", "max_visits = 0", "nonzero"),
        ("kind = \"tool\"", "kind = \"tools\"", "unknown variant `tools`"),
    ] {
        run(&world, &LOOP.replace(right, wrong), &[]).expect(2).says(message);
    }
    let recursive = r#"start = "a"
        steps.a = { kind = "workflow", workflow = "flow.toml", next = [] }"#;
    run(&world, recursive, &[]).expect(2).says("it runs itself");
    assert_eq!(world.run(&["runs", "--json"]).json(), json!([]));
}

#[test]
fn the_door_allows_denies_and_asks_and_journals_the_rule() {
    let world = World::new();
    world.settings("[tools]\n'shell_*' = 'deny'\n'files_*' = 'ask'\nfiles_list = 'allow'");
    let model = doing(|| {
        shell("touch denied")
            .and("files_list", json!({}))
            .and("files_write", json!({ "path": "a", "content": "1" }))
            .and("files_write", json!({ "path": "a", "content": "1" }))
    });
    let waiting = world.goal(&model, &["--approve-plan"]).expect(3).json();
    assert_eq!(waiting["waiting"][0]["arguments"], json!({ "path": "a", "content": "1" }));
    world.run(&["approve", "last"]).expect(3).says("the rule `[tools] files_*` asks first");
    world.run(&["reject", "last", "--reason", "once is enough"]).expect(0);

    let results = model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap().results;
    let expected = [
        "Error: Denied by the rule `[tools] shell_*`.",
        "No files.",
        "Wrote 1 bytes to a.",
        "Error: The user declined: once is enough",
    ];
    assert_eq!(results, expected);
    let shown = world.run(&["show", "last", "--json"]).json();
    let denied =
        shown["events"].as_array().unwrap().iter().find(|it| it["tool"] == "shell_run").unwrap();
    assert_eq!(denied["decision"], json!({ "verdict": "deny", "rule": "[tools] shell_*" }));

    world.call("shell_run", json!({ "command": "true" })).expect(1);
    world.call("files_write", json!({ "path": "b", "content": "" })).expect(3);
    assert_eq!(world.read("b"), None);
    world.run(&["approve", "last"]).expect(0);
    assert!(world.read("b").is_some());
}
