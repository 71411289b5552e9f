//! Prompts and progress on a real pseudo-terminal, which `script` provides.

use crate::support::script::*;
use crate::support::{Model, Output, World, assert_lacks, guest};

pub fn at_terminal(world: &World, command: &str, typed: &str) -> Output {
    let mut script = world.program("script");
    script.args([
        "--quiet",
        "--return",
        "--command",
        &format!("stty cols 100 rows 40; {command}"),
        "/dev/null",
    ]);
    script.env("TERM", "xterm");
    Output::of(script, typed)
}

pub fn run_line(model: &Model) -> String {
    format!("\"$TACKROOM\" run 'the goal' --model compatible/x --base-url {}", model.0.url(""))
}

#[test]
fn a_person_rejects_then_edits_the_plan_at_the_prompt() {
    let (mut world, model) = (World::new(), Model::start(smooth));
    world.environment.push(("EDITOR".into(), "sed -i s/do.work/EDITED/".into()));
    let output = at_terminal(&world, &run_line(&model), "r\ntoo vague\ne\n").expect(0);
    output
        .says("[a]pprove, [r]eject, [e]dit")
        .says("│   - id: work")
        .says("tokens")
        .says("added   out.txt");
    assert!(model.openings("plan")[1].raw.contains("too vague"));
    let task = model.openings("execute")[0].input("task").unwrap().to_owned();
    assert!(task.contains("EDITED"), "{task}");
}

#[test]
fn deciding_later_leaves_the_run_waiting() {
    let (world, model) = (World::new(), Model::start(smooth));
    at_terminal(&world, &run_line(&model), "what\nl\n").expect(3).says("tackroom approve");
    assert!(model.openings("execute").is_empty());
}

#[test]
fn a_call_asks_at_the_terminal() {
    let world = World::new();
    world.settings("tools.files_write = 'ask'");
    let call = r#""$TACKROOM" call files_write '{"path": "x", "content": "hay"}'"#;
    at_terminal(&world, call, "r\nno\n")
        .expect(1)
        .says("Allow this call to files_write?")
        .says("[tools] files_write");
    assert_eq!(world.read("x"), None);
    at_terminal(&world, call, "a\n").expect(0);
    assert_eq!(world.read("x").unwrap(), "hay");
}

#[test]
fn progress_away_from_a_terminal_is_plain_lines() {
    let output = World::new().goal(&Model::start(smooth), &["--approve-plan"]).expect(0);
    assert_lacks(&output.stderr, "\x1b");
    output.says("execute#1/work/attempt#1: model chose files_write (100 tokens in, 10 out, ");
}

#[test]
fn a_skill_is_installed_only_on_a_yes() {
    let (world, add) = (World::new(), format!("\"$TACKROOM\" skill add {}", guest("mirror")));
    at_terminal(&world, &add, "\n").expect(1).says("Install mirror? [y/N]");
    world.run(&["skill", "inspect", "mirror"]).expect(2);
    at_terminal(&world, &add, "y\n").expect(0);
    world.run(&["skill", "inspect", "mirror"]).expect(0);
}

#[test]
fn a_person_is_asked_about_project_settings_that_are_not_trusted() {
    let world = World::new();
    world.file("tackroom.toml", "protect = ['x']");
    let call = r#""$TACKROOM" call files_write '{"path": "x", "content": "hay"}'"#;
    at_terminal(&world, call, "q\n").expect(2).says("protect = ['x']");
    assert_eq!(world.read("x"), None);
    at_terminal(&world, call, "i\n").expect(0);
    world.run(&["undo", "last"]).expect(0);
    at_terminal(&world, call, "t\n").expect(1).says("protect");
    world.run(&["call", "files_list"]).expect(0);
    assert_eq!(world.read("x"), None);
}
