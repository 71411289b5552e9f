//! `workflow check`, `workflow graph` and the published schemas.

use std::path::Path;

use serde_json::Value;

use crate::support::{World, assert_has};

const GOOD: &str = r#"start = "draft"
accepts = "topic"
agents.writer.tools = ["files_read"]
schemas.topic = { type = "object", properties.title.type = "string" }

[steps.draft]
kind = "agent"
agent = "writer"
input.title = "input.title"
max_visits = 2
next = [{ to = "end" }]

[steps.end]
kind = "parallel"
input.text = "steps.draft.summary"
branches.a = { kind = "tool", tool = "files_list", input.path = "input.text" }
next = [
  { when = "output.outputs.a == '\"<b>'", to = "draft" },
  { to = "done" },
]
"#;

#[test]
fn each_mistake_is_found_with_its_line_and_a_way_out() {
    let world = World::new();
    let check = |text: &str| world.file("w.toml", text).run(&["workflow", "check", "w.toml"]);
    check(GOOD).expect(0);
    check(&format!("\u{feff}{}", GOOD.replace('\n', "\r\n"))).expect(0);
    for (right, wrong, line, message) in [
        (
            r#"t = "writer""#,
            r#"t = "writter""#,
            8,
            "there is no agent `writter`. Did you mean `writer`?",
        ),
        ("files_read", "files_reed", 3, "Did you mean `files_read`?"),
        ("files_list", "files_lst", 16, "Did you mean `files_list`?"),
        (r#"s = "topic""#, r#"s = "topik""#, 2, "Did you mean `topic`?"),
        (r#"to = "end""#, r#"to = "ends""#, 11, "Did you mean `end`?"),
        (r#"to = "end""#, r#"to = "done""#, 13, "no transition leads to the step `end`"),
        (r#"to = "done""#, r#"to = "failed""#, 1, "no way leads from here to `done`"),
        ("max_visits = 2", "", 6, "could go on for ever. Give one of its steps `max_visits`"),
        ("max_visits", "max_visit", 10, "unknown field `max_visit`. Did you mean `max_visits`?"),
        (r#""parallel""#, r#""paralel""#, 14, "Did you mean `parallel`?"),
        (r#""input.title""#, r#""Write it now""#, 9, "is not valid CEL"),
        (r#""input.title""#, r#""horses""#, 9, r#"If it is text, write "'horses'""#),
        (r#""input.title""#, r#""input.titel""#, 9, "Did you mean `title`?"),
        (r#""input.title""#, r#""goal.lenght()""#, 9, "there is no function lenght()"),
        (r#""input.title""#, r#""output""#, 9, "only in `next` and `assert`"),
        ("steps.draft.summary", "steps.drafts.summary", 15, "Did you mean `draft`?"),
        ("steps.draft.summary", "steps.draft.sumary", 15, "Did you mean `summary`?"),
        (r#""input.text""#, r#""steps.draft""#, 16, "a branch cannot see `steps`"),
        ("max_visits = 2", "max_visits = 2\nseconds = '3s'", 11, "invalid type"),
        ("properties.title", "requierd = [], properties.title", 4, "Did you mean `required`?"),
        (
            r#"{ to = "end" }"#,
            r#"{ on = "either", to = "end" }, { on = "timeout", to = "done" }"#,
            11,
            "Move this one above it",
        ),
        ("outputs.a", "outputs.b", 18, "there is no branch `b`"),
    ] {
        check(&GOOD.replace(right, wrong))
            .expect(2)
            .says(&format!("w.toml, line {line}: "))
            .says(message);
    }
    check(&GOOD.replace("files_", "file_")).says("line 3").says("line 16");
    let recursive = "workflows.w = { start = 'a', steps.a = { kind = 'workflow', workflow = 'w', next = [{ to = 'done' }] } }\n";
    check(&format!("{recursive}{GOOD}")).expect(2).says("`w` runs itself");
}

#[test]
fn a_graph_shows_every_step_and_keeps_text_as_text() {
    let world = World::new();
    let chart = world.file("w.toml", GOOD).run(&["workflow", "graph", "w.toml"]).expect(0).stdout;
    for part in [
        "flowchart TD",
        r#"w0s0("draft<br>agent writer")"#,
        r#"subgraph w0s1["end, in parallel"]"#,
        r#"'#34;#60;b#62;'"| w0s0"#,
        "w0s1 --> w0done",
    ] {
        assert_has(&chart, part);
    }
}

#[test]
fn the_published_schemas_are_current_and_accept_our_own_files() {
    let (world, root) = (World::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let published = |name: &str| {
        std::fs::read_to_string(root.join(format!("docs/schemas/{name}.json"))).unwrap()
    };
    for entry in root.join("docs/schemas").read_dir().unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        assert!(world.run(&["schema", &name]).stdout == published(&name), "run `make schemas`");
    }
    let fits = |name: &str, text: &str| {
        jsonschema::is_valid(
            &published(name).parse().unwrap(),
            &toml::from_str::<Value>(text).unwrap(),
        )
    };
    for workflow in world.run(&["workflow", "list", "--json"]).json().as_array().unwrap() {
        let name = workflow["name"].as_str().unwrap();
        world.run(&["workflow", "check", name]).expect(0);
        assert!(fits("workflow", &world.run(&["workflow", "show", name]).stdout), "{name}");
    }
    for (name, file) in [
        ("workflow", "examples/support-tickets/workflow.toml"),
        ("settings", "examples/support-tickets/tackroom.toml"),
        ("manifest", "skills/files/skill.toml"),
        ("tests", "host/src/authoring/templates/tool/tests.toml"),
    ] {
        assert!(fits(name, &std::fs::read_to_string(root.join(file)).unwrap()), "{file}");
    }
    assert!(!fits("workflow", &GOOD.replace("max_visits", "max_visit")));
    assert!(!fits("settings", "limits.call_seconds = 'long'"));
}
