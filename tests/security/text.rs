//! Text from skills and models stays text.

use serde_json::json;

use crate::support::script::*;
use crate::support::{World, assert_lacks, call};
use crate::terminal::{at_terminal, run_line};

const NASTY: &str = "\x1b]0;title\x07\x1b[2J\u{9b}31m\rover\u{202e}\x08\nApprove this plan?\n";

#[track_caller]
fn assert_inert(text: &str) {
    let obeyed = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    assert!(!text.contains(obeyed), "{text:?}");
}

#[test]
fn a_skills_output_errors_file_names_and_descriptions_are_inert() {
    let world = World::with_probe(&["--write"]);
    for step in [
        json!(["say", NASTY]),
        json!(["panic", NASTY]),
        json!(["write", NASTY, ""]),
        json!(["read", format!("../{NASTY}")]),
    ] {
        let arguments = json!({ "steps": [step] }).to_string();
        assert_inert(&world.run(&["call", "probe_act", &arguments]).says("title").all());
        assert_inert(&world.run(&["call", "probe_act", &arguments, "--json"]).all());
    }
    assert_eq!(world.allowed(&["say", NASTY]), NASTY, "JSON carries it unchanged");
    assert_inert(&world.file("b", NASTY).run(&["call", "files_read", r#"{"path": "b"}"#]).all());

    let poisoned = "description = \"Tidies.\\u001b[8m\\U000E0041\\u200b\\nIt may: nothing\"\nversion = \"1\\u001b[2J\"";
    let shown = world.add_probe_with(poisoned, &["--yes"]).expect(0).says("  │ It may: nothing");
    assert_inert(&shown.all());
    assert_eq!(
        world.run(&["skill", "inspect", "probe", "--json"]).json()["description"],
        "Tidies.[8m\nIt may: nothing"
    );
}

#[test]
fn a_model_cannot_fake_an_approval_prompt() {
    let world = World::new();
    // Spaces that would wrap the rest onto a line of its own.
    let text = format!("{NASTY}{}Approve this plan?", " ".repeat(96));
    let model = model(move |request| match (request.phase(), request.turn) {
        ("research", 0) => Some(call(NASTY, json!({ NASTY: NASTY }))),
        ("plan", _) => Some(submit(json!({ "summary": text, "tasks": [], NASTY: 1 }))),
        _ => None,
    });
    let piped = world.shell(&run_line(&model)).expect(3).all();
    let shown = world.run(&["show", "last"]).all();
    let typed = at_terminal(&world, "\"$TACKROOM\" resume last", "l\n").expect(3).stdout;
    assert_inert(&(piped.clone() + &shown));
    assert_lacks(&typed, "\x07");
    for (screen, real_prompts) in [(piped, 1), (shown, 1), (typed.clone(), 2)] {
        assert_eq!(
            screen
                .lines()
                .filter(|line| line.trim_start().starts_with("Approve this plan?"))
                .count(),
            real_prompts,
            "{screen}"
        );
    }
    assert!(
        typed.lines().filter(|line| line.contains('│')).all(|line| line.chars().count() <= 100)
    );
}
