//! Skills in every language, each built by its real toolchain.

use std::path::Path;

use serde_json::json;

use crate::support::recording::copy_folder;
use crate::support::script::*;
use crate::support::{Daemon, Model, World, assert_has, assert_lacks, call, guest};

fn project(flags: &str) -> World {
    let mut world = World::with_tools();
    world.shell(&format!("\"$TACKROOM\" skill new demo {flags}")).expect(0);
    world.workspace.push("demo");
    world
}

fn change(world: &World, file: &str, old: &str, new: &str) {
    let text = world.read(file).unwrap();
    assert_has(&text, old);
    world.file(file, text.replacen(old, new, 1));
}

/// `crash` is code that fails with "the reason" when the path is `crash`, put in before `anchor`.
fn tool_scaffold_works(language: &str, (file, anchor, crash): (&str, &str, &str)) -> World {
    let world = project(&format!("--lang {language}"));
    change(&world, file, anchor, &format!("{crash}{anchor}"));
    world.run(&["skill", "test"]).expect(0).says("4 passed, 0 failed");
    let shown = world.run(&["skill", "add", "demo.wasm", "--yes"]).expect(0);
    shown
        .says("Counts the lines of a text file.")
        .says("The file, relative to the workspace.")
        .says("use the secret API_TOKEN");
    let tools = world.run(&["skill", "inspect", "demo", "--json"]).json()["tools"].take();
    assert_eq!(
        tools.as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["demo_count-lines", "demo_whoami"]
    );
    assert_eq!(
        world.call("demo_count-lines", json!({ "path": "fixture/poem.txt" })).expect(0).json()["output"],
        2
    );
    world.call("demo_count-lines", json!({ "path": "crash" })).expect(1).says("the reason");
    world.call("demo_whoami", json!({})).expect(1).says("API_TOKEN is not set");
    world
}

#[test]
fn rust() {
    tool_scaffold_works(
        "rust",
        ("src/lib.rs", "let file =", "assert!(path != \"crash\", \"the reason\");"),
    );
}

#[test]
fn python_with_codecs_and_lazy_imports() {
    let crash = r#"if path == "crash":
            import datetime, lazy
            datetime.datetime.strptime("1", "%d")
            raise ValueError(lazy.REASON.encode("cp1252").decode("shift_jis"))
        "#;
    let world = project("--lang python");
    world.file("lazy.py", "REASON = 'the ' + 'reason'");
    change(&world, "main.py", "try:", &format!("{crash}try:"));
    world.run(&["skill", "test"]).expect(0).says("4 passed, 0 failed");
    world.run(&["skill", "add", ".", "--yes"]).expect(0);
    world.run(&["skill", "list"]).says("  demo_count-lines, demo_whoami\n");
    world
        .call("demo_count-lines", json!({ "path": "crash" }))
        .expect(1)
        .says("ValueError: the reason")
        .says("in count_lines");
}

const THROW: &str = "if (path === 'crash') throw new TypeError('the reason');";

#[test]
fn javascript() {
    tool_scaffold_works("js", ("main.js", "return readText", THROW));
}

#[test]
fn typescript() {
    tool_scaffold_works("ts", ("main.ts", "return readText", THROW));
}

#[test]
fn c_and_the_route_for_any_other_language() {
    let crash = r#"if (path->len == 5) { fputs("the reason", stderr); abort(); }"#;
    let world =
        tool_scaffold_works("c", ("main.c", "skill_string_t name = format(\"/workspace", crash));
    change(&world, "tests.toml", "output == 2", "output == 3");
    world
        .run(&["skill", "test", "--no-build"])
        .expect(1)
        .says("FAIL  counts lines")
        .says("\"output\": 2");

    world
        .file(
            "wit/skill.wit",
            "package a:b;\nworld skill {\n/// Adds one.\nexport next: func(n: u32) -> u32;\n}",
        )
        .file("skill.toml", "name = 'other'");
    let module = r#"(module (func (export "next") (param i32) (result i32) (i32.add (local.get 0) (i32.const 1))))"#;
    world
        .file("core.wasm", wat::parse_str(module).unwrap())
        .run(&["skill", "build", "--module", "core.wasm"])
        .expect(0);
    world.run(&["skill", "add", "other.wasm", "--yes"]).expect(0).says("Adds one.");
    assert_eq!(world.call("other_next", json!({ "n": 1 })).expect(0).json()["output"], 2);
}

#[test]
fn a_missing_toolchain_is_named_with_its_remedy() {
    for (language, remedy) in [
        ("rust", "rustup"),
        ("python", "pip install componentize-py"),
        ("ts", "npm install"),
        ("c", "wasi-sdk"),
    ] {
        let mut world = project(&format!("--lang {language}"));
        world.environment.push(("PATH".into(), String::new()));
        world.run(&["skill", "build"]).expect(2).says(remedy);
    }
}

#[test]
fn an_old_toolchain_gets_one_message_and_no_build() {
    for (language, program, version, message) in [
        ("rust", "rustc", "rustc 1.99.0 (0 2026-01-01)", "Rust 1.100 or later, and this is 1.99.0"),
        ("js", "node", "v24.1.0", "Node.js 26 or later, and this is 24.1.0"),
    ] {
        let world = project(&format!("--lang {language}"));
        world.file(world.outside("old").join(program), format!("#!/bin/sh\necho '{version}'"));
        let with_it = |command: String| {
            world.shell(&format!("chmod +x ../../old/*; PATH=$PWD/../../old:$PATH; {command}"))
        };
        let refused = with_it("\"$TACKROOM\" skill build".into()).expect(2).says(message);
        assert_eq!(refused.stderr.lines().count(), 1, "{}", refused.stderr);
        with_it("\"$TACKROOM\" doctor --offline".into()).says(message);
        if language == "rust" {
            let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
            with_it(format!("make --directory {source:?} toolchain")).expect(2).says(message);
        }
    }
}

#[test]
fn phase_scaffolds_work_as_agents() {
    for language in ["rust", "js", "c"] {
        let world = project(&format!("--lang {language} --phase"));
        world.shell("\"$TACKROOM\" skill build; \"$TACKROOM\" skill add demo.wasm --yes").expect(0);
        let model = model(|request| match (request.phase(), request.turn) {
            ("agent", 0) => Some(call("files_read", json!({ "path": "skill.toml" }))),
            ("agent", 1) => Some(Default::default()),
            ("agent", _) => Some(submit(json!({ "summary": request.results[0], "facts": [] }))),
            _ => None,
        });
        world.settings("agents.research.phase = 'demo'").goal(&model, &[]).expect(3);
        assert_has(
            model.openings("plan")[0].input("research").unwrap(),
            "works until its model submits",
        );
    }
}

#[test]
fn the_example_phases_replace_the_built_in_ones_by_one_line_each() {
    let world = World::with_tools();
    for example in ["plan-in-python", "verify-in-typescript"] {
        let copy = world.outside(example).display().to_string();
        copy_folder(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(example),
            copy.as_ref(),
        );
        world.run(&["skill", "build", &copy]).expect(0);
        world.run(&["skill", "add", &copy, "--yes"]).expect(0);
    }
    let model = model(|it| {
        (it.phase() == "plan" && it.turn == 0)
            .then(|| call("ask_user", json!({ "question": "Sure?" })))
    });
    world
        .settings("agents.plan.phase = 'test-first'\nagents.verify.phase = 'sceptic'")
        .goal(&model, &["--approve-plan"])
        .expect(3);
    world.run(&["answer", "last", "yes"]).expect(0);
    assert_eq!(model.openings("plan").len(), 1, "the Python phase replays exactly");
    assert_has(&model.openings("plan")[0].system, "you plan test first");
    assert_has(&model.openings("verify")[0].system, "you are a sceptic");
    assert_eq!(world.read("out.txt").unwrap(), "done\n");
}

#[test]
fn dev_mode_reloads_on_save_and_keeps_grants_until_the_request_widens() {
    let world = project("--lang c");
    let watcher = Daemon::start(&mut world.command(&["skill", "add", "--dev", ".", "--yes"]));
    watcher.wait_for("Watching");
    world.run(&["skill", "revoke", "demo", "--secret", "API_TOKEN"]).expect(0);
    let count = || {
        world.call("demo_count-lines", json!({ "path": "fixture/poem.txt" })).expect(0).json()["output"].take()
    };

    change(&world, "main.c", "*lines = 0;", "*lines = 100;");
    watcher.wait_for("Reloaded");
    assert_eq!(count(), 102);
    assert_eq!(
        world.run(&["skill", "inspect", "demo", "--json"]).json()["grant"]["secrets"],
        json!([])
    );
    change(&world, "main.c", "*lines = 100;", "broken");
    watcher.wait_for("still installed");
    change(&world, "skill.toml", "read = true", "write = true");
    watcher.wait_for("still installed");
    change(&world, "main.c", "broken", "*lines = 200;");
    watcher.wait_for("Pass --yes");
    assert_eq!(count(), 102);
}

#[test]
fn the_python_skill_runs_code_scripts_tests_packages_and_other_skills_scripts() {
    let world = World::with_tools();
    let guide = "---\nname: tables\ndescription: Makes tables.\n---\nRun scripts/table.py.";
    let script = "import sys, helper, tabulate\nprint(tabulate.tabulate([[helper.WORD, open(sys.argv[1]).read()]], tablefmt='plain'))";
    let folder = world.outside("tables");
    world
        .file(folder.join("SKILL.md"), guide)
        .file(folder.join("scripts/table.py"), script)
        .file(folder.join("scripts/helper.py"), "WORD = 'hay'");
    world.run(&["skill", "add", "python", "--yes"]).expect(0).says("read and change the workspace");
    world
        .run(&["skill", "add", folder.to_str().unwrap(), "--yes"])
        .expect(0)
        .says("scripts/table.py cannot run: it imports tabulate");

    let run = |arguments| world.call("python_run", arguments);
    let code = "import asyncio, csv, json, random, sqlite3, zipfile
open('left-open', 'w').write('flushed')
kept = open('kept-open', 'w'); kept.write('flushed')
print(sqlite3.connect(':memory:').execute('select 6 * 7').fetchone()[0], asyncio.run(asyncio.sleep(0.01, 'é')), __name__)";
    assert_eq!(run(json!({ "code": code })).text(), "42 é __main__\n");
    assert_eq!(
        (world.read("left-open").unwrap(), world.read("kept-open").unwrap()),
        ("flushed".into(), "flushed".into())
    );
    let roll = || run(json!({ "code": "import random; print(random.random())" })).text();
    assert_ne!(roll(), roll());
    let crash = run(json!({ "code": "open('half', 'w'); 1 / 0" }))
        .expect(1)
        .says("exit status 1")
        .says("ZeroDivisionError");
    assert_lacks(&crash.stdout, "exit_status");
    assert_eq!(world.read("half"), None);

    world.file("main.py", "import sys\ndef double(n): return 2 * n\nif __name__ == '__main__': sys.exit(int(sys.argv[1]))");
    world.file("test_main.py", "import unittest, main\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(main.double(2), 4)");
    run(json!({ "script": "main.py", "args": ["3"] })).expect(1).says("exit status 3");
    assert_has(&run(json!({ "module": "unittest" })).text(), "Ran 1 test");
    let checked = Model::start(|request| match request.phase() {
        "plan" => {
            let mut task = task("work", &[], None);
            task["check"] = json!({ "tool": "python_run", "arguments": { "script": "main.py", "args": ["1"] } });
            plan([task])
        }
        _ => smooth(request),
    });
    world.goal(&checked, &["--approve-plan"]).expect(1).says("its check failed");

    world
        .run(&["skill", "add", "python", "--with", "./evil", "--yes"])
        .expect(2)
        .says("is not a package");
    let added = world
        .run(&["skill", "add", "python", "--with", "tabulate", "--yes", "--json"])
        .expect(0)
        .json();
    assert_eq!(added["origin"]["packages"], json!(["tabulate==0.10.0"]));
    let table = || {
        world.call(
            "skill_run",
            json!({ "name": "tables", "script": "scripts/table.py", "args": ["kept-open"] }),
        )
    };
    table().expect(1).says("tackroom skill grant tables --read");
    world.run(&["skill", "grant", "tables", "--read"]).expect(0);
    assert_eq!(table().text(), "hay  flushed\n");
    world.run(&["skill", "add", &guest("mirror"), "--name", "x", "--with", "tabulate"]).expect(2);
}
