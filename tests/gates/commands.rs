//! `--check`, and the native commands that the user declares.

use std::os::unix::net::UnixListener;

use serde_json::json;

use super::*;
use crate::support::script::*;
use crate::support::{assert_has, assert_lacks};

/// The check must fail on the project as it is, and pass once `file` holds `fixed`.
fn check_decides(
    world: &World,
    check: &str,
    (file, fixed): (&'static str, &'static str),
    complaint: &str,
) {
    let model = model(move |it| match (it.phase(), it.turn) {
        ("plan", _) if it.input("revision_reason").is_some() => {
            Some(plan([task("fix", &[], None)]))
        }
        ("execute", 0) if it.task()? == "fix" => Some(write(file, fixed)),
        ("execute", 1) if it.task()? == "fix" => Some(call("command_check", json!({}))),
        _ => None,
    });
    let mut before = world.snapshot();
    world.go(&model, &["--check", check]).expect(0);
    assert_has(model.openings("plan")[1].input("revision_reason").unwrap(), complaint);
    assert!(!results(&model)[1].starts_with("Error"), "{}", results(&model)[1]);
    assert_eq!(world.read(file).unwrap(), fixed);
    let mut after = world.snapshot();
    for changed in [file, "out.txt"].map(std::path::Path::new) {
        _ = (before.remove(changed), after.remove(changed));
    }
    assert!(before == after, "the check left something behind");
}

#[test]
fn a_rust_project_with_a_dependency_and_its_toolchain_in_the_home_folder() {
    let mut world = World::with_tools();
    world.environment.retain(|(name, _)| name != "CARGO_TARGET_DIR");
    world
        .file("Cargo.toml", "[package]\nname = 'sum'\nedition = '2021'\n[dependencies]\nitoa = '1'")
        .file("src/lib.rs", "pub fn two() -> u8 { 3 }")
        .file(
            "tests/two.rs",
            "#[test] fn two() { assert_eq!(itoa::Buffer::new().format(sum::two()), \"2\") }",
        );
    world.shell("cargo build --offline").expect(0);
    check_decides(&world, "cargo test", ("src/lib.rs", "pub fn two() -> u8 { 2 }"), "left: \"3\"");
}

#[test]
fn a_node_project_with_node_modules() {
    let world = World::with_tools();
    world
        .file("package.json", r#"{"scripts": {"test": "node test.js"}}"#)
        .file("node_modules/one/index.js", "module.exports = require('./credentials.json')")
        .file("node_modules/one/credentials.json", "1")
        .file("two.js", "module.exports = 3")
        .file("test.js", "require('assert').equal(require('./two'), 2)");
    check_decides(&world, "npm test", ("two.js", "module.exports = require('one') + 1"), "3 == 2");
}

fn with_editable_install() -> World {
    let world = World::with_tools();
    world
        .file("src/two.py", "TWO = 3")
        .file("test_two.py", "import two\nassert two.TWO == 2, 'not two'");
    // This file is what `pip install -e` leaves.
    let install = "python3 -m venv --without-pip .venv; for site in .venv/lib/*/site-packages; do echo $PWD/src > $site/two.pth; done";
    world.shell(install).expect(0);
    world
}

#[test]
fn a_python_project_with_an_editable_install() {
    let world = with_editable_install();
    check_decides(&world, ".venv/bin/python test_two.py", ("src/two.py", "TWO = 2"), "not two");
}

#[test]
fn with_no_sandbox_a_check_tests_the_staged_code_or_does_not_pass() {
    let mut world = with_editable_install();
    world.environment.push(("PATH".into(), String::new()));
    world.file("src/two.py", "TWO = 2").settings("tools.command_check = 'allow'");
    let run = |check: &str, content: &'static str| {
        let model = doing(move || write("src/two.py", content));
        world.go(&model, &["--check", check, "--no-apply"])
    };
    let check = ".venv/bin/python test_two.py";
    run(check, "TWO = 3").expect(1).says("not two");
    run(check, "TWO = 1 + 1").expect(0);
    // This way back to the real folder is one that no copy could mend.
    let script =
        format!("import sys\nsys.path.insert(0, {:?})\nimport two", world.workspace.join("src"));
    world.file("../astray.py", script);
    let astray = format!(".venv/bin/python {}", world.outside("astray.py").display());
    run(&astray, "raise SystemExit(1)").expect(1).says("Permission denied");
}

#[test]
fn with_no_sandbox_a_build_tool_still_sees_what_is_out_of_date() {
    let mut world = World::new();
    world.shell("touch -d '2 days ago' a z; touch -d yesterday m").expect(0);
    world.environment.push(("PATH".into(), String::new()));
    world.settings("tools.command_it = 'allow'\ncommands.it.run = 'test m -nt a && test m -nt z'");
    world.call("command_it", json!({})).expect(0);
}

#[test]
fn what_a_command_renames_keeps_its_mode_and_attributes() {
    let world = World::with_tools();
    world.file("d/a", "text").shell("chmod 700 d").expect(0);
    xattr::set(world.workspace.join("d/a"), "user.label", b"red").unwrap();
    world.settings("commands.it.run = 'mv d e'").call("command_it", json!({})).expect(0);
    assert_eq!(world.shell("stat -c %a e").stdout, "700\n");
    assert_eq!(xattr::get(world.workspace.join("e/a"), "user.label").unwrap().unwrap(), b"red");
}

#[test]
fn a_change_that_cannot_be_kept_whole_fails_the_call() {
    let world = World::with_tools();
    world.file("config.json", "{}").file("app/main", "code").file("app/.env", "KEY=1");
    world.file("node_modules/one/index.js", "");
    let before = world.snapshot();
    let declared = |line: &str| {
        world.settings(&format!("commands.it.run = '{line}'")).call("command_it", json!({}))
    };
    let in_shell = |line: &str| world.call("shell_run", json!({ "command": line }));
    for (line, why) in [
        ("mv config.json credentials.json", "credentials.json"),
        ("mv app web", "app"),
        ("cp -r app web && rm -rf app", "app holds private files"),
    ] {
        declared(line).expect(1).says(why);
        in_shell(line).expect(1).says(why);
        assert_eq!(world.snapshot(), before, "{line}");
    }
    for line in ["mv config.json node_modules/other", "gzip config.json; mv *.gz node_modules"] {
        declared(line).expect(1).says("was moved into node_modules");
    }
    assert_eq!(world.snapshot(), before);

    declared("echo KEY= > .env.example").expect(0);
    assert_eq!(in_shell("cat .env.example").text(), "KEY=\n");
}

#[test]
fn a_run_is_not_done_until_the_check_passes_in_any_workflow() {
    let (world, model) = (World::new(), Model::start(smooth));
    world
        .go(&model, &["--check", "echo red; false"])
        .expect(1)
        .says("the check still fails")
        .says("red");
    let flow = "start = 's'\nsteps.s = { kind = 'tool', tool = 'files_write', input = { path = \"'x'\", content = \"''\" }, writes = true, next = [{ to = 'done' }] }";
    let path = world.outside("flow.toml");
    let run = |check| {
        world
            .file(&path, flow)
            .goal(&model, &["--workflow", path.to_str().unwrap(), "--check", check])
    };
    run("test ! -e x").expect(1).says("The check failed");
    assert!(world.snapshot().is_empty());
    run("test -e x").expect(0);
}

#[test]
fn a_command_has_no_network_environment_or_private_files_and_a_time_limit() {
    let (mut world, service) = (World::with_tools(), Server::start(|_| respond(200, &[], "")));
    world.environment.push(("SOME_KEY".into(), "CANARY".into()));
    for private in [".env", ".git/config", "deep/id_rsa", "../.ssh/key", "../diary"] {
        world.file(private, "CANARY");
    }
    world.file("innocent", "-----BEGIN PRIVATE KEY-----\nCANARY").file("public", "visible");
    let _socket = UnixListener::bind(world.workspace.join("socket")).unwrap();
    let run = |line: &str| {
        world
            .settings(&format!("[commands.it]\nrun = '''{line}'''\nseconds = 5"))
            .call("command_it", json!({}))
    };
    let seen =
        run("env; pwd; grep -r . . .. $HOME /proc/[0-9]*/environ; ls . $HOME/home; true").text();
    assert_has(&seen, "visible");
    assert_has(&seen, &format!("{}\n", world.workspace.display()));
    ["CANARY", "socket", "tackroom.db"].iter().for_each(|it| assert_lacks(&seen, it));
    run(&format!("bash -c 'echo > /dev/tcp/127.0.0.1/{}'", service.address.port()))
        .expect(1)
        .says("refused");
    run("echo > /usr/x").expect(1).says("Read-only");
    run("echo x > ../diary; sleep 100 & yes | head -c 5000000").expect(0).says("bytes left out");
    run("echo x > .env").expect(1).says(".env is private");
    assert!(["../diary", ".env"].iter().all(|it| world.read(it).unwrap() == "CANARY"));
    world.settings("commands.it = { run = 'echo > half; sleep 100', seconds = 0.2 }");
    world.call("command_it", json!({})).expect(1).says("time limit");
    assert_eq!(world.read("half"), None);
}

const RESHAPE: &str = r#"
[commands.reshape]
run = '''printf %s $text > new; chmod +x new; echo more >> kept; rm gone; mv from to; rm -r again; mkdir again; echo > again/fresh
mkdir __pycache__; echo > __pycache__/x'''
arguments.text = "What to write."
"#;

fn reshapes(world: &World, ask: bool) {
    for file in ["kept", "same", "gone", "from/a", "again/old", "again/.env"] {
        world.file(file, "old\n");
    }
    world
        .settings(RESHAPE)
        .call("command_reshape", json!({ "text": "--force" }))
        .expect(1)
        .says("Invalid");
    let (before, text) = (world.snapshot(), "a * b; $(touch c) 'd'");
    world.call("command_reshape", json!({ "text": text })).expect(if ask { 3 } else { 0 });
    if ask {
        assert_eq!(world.snapshot(), before);
        world.run(&["approve", "last"]).expect(0);
    }
    let after = world.snapshot();
    let names: Vec<_> = after.keys().map(|it| it.to_str().unwrap()).collect();
    assert_eq!(names, ["again", "again/.env", "again/fresh", "kept", "new", "same", "to", "to/a"]);
    assert_eq!(
        (world.read("new").unwrap(), world.read("kept").unwrap()),
        (text.into(), "old\nmore\n".into())
    );
    assert_has(&after[std::path::Path::new("new")], "100755");
    world.run(&["undo", "last"]).expect(0);
    assert_eq!(world.snapshot(), before);
}

#[test]
fn a_declared_commands_changes_enter_the_layer_and_its_arguments_stay_text() {
    reshapes(&World::with_tools(), false);
}

#[test]
fn with_no_sandbox_each_execution_asks_and_works_on_a_copy() {
    let mut world = World::new();
    world
        .shell("mkdir ../bin; cd ../bin; for it in chmod rm mv mkdir; do ln -s $(which $it); done")
        .expect(0);
    world.environment.push(("PATH".into(), world.outside("bin").display().to_string()));
    reshapes(&world, true);
}

#[test]
fn a_command_with_no_sandbox_dies_with_the_host() {
    let mut world = World::new();
    world.shell("mkfifo ../pulse").expect(0);
    world.environment.push(("PATH".into(), String::new()));
    let pulse = world.outside("pulse");
    world.settings(&format!(
        "tools.command_it = 'allow'\ncommands.it.run = '/bin/sleep 600 > {}'",
        pulse.display()
    ));
    let child = world.command(&["call", "command_it"]).spawn().unwrap();
    let open_in_the_command = std::fs::File::open(pulse).unwrap();
    crate::recovery::kill(child);
    let (ended, end) = std::sync::mpsc::channel();
    std::thread::spawn(move || ended.send(std::io::read_to_string(open_in_the_command).is_ok()));
    assert_eq!(end.recv_timeout(std::time::Duration::from_secs(30)), Ok(true));
}

#[test]
fn other_folders_and_cargos_configuration_show_nothing_private() {
    let mut world = World::with_tools();
    let path = format!("{}:/usr/bin:/bin", world.outside("bin").display());
    world.environment.extend([
        ("PATH".into(), path),
        ("CARGO_HOME".into(), world.outside("cargo").display().to_string()),
    ]);
    let config = "env.PASSWORD = 'CANARY'\nregistries.a = { token = 'CANARY', index = 'ssh://git@index' }\nsource.b.registry = 'https://a:CANARY@b'";
    world
        .file("../cargo/config.toml", config)
        .file("../bin/.env", "CANARY")
        .file("../sibling/deep/.ssh/key", "CANARY");
    world
        .file("../sibling/code", "visible")
        .file(".env/pyvenv.cfg", "an environment")
        .file("ca.pem", "CANARY");
    world.settings("commands.it = { run = 'grep -r . $(ls -d $HOME/*); false', read_folders = ['../sibling'] }");
    let seen =
        world.call("command_it", json!({})).expect(1).says("visible").says("ssh://git@index");
    assert_lacks(&seen.says("an environment").says("private files (ca.pem)").all(), "CANARY");
}

#[test]
fn a_folder_with_private_files_is_not_replaced_and_dead_scratch_is_swept() {
    let world = World::with_tools();
    world.file("k/server.key", "").settings("commands.it.run = 'rm -r k; echo > k'");
    world
        .shell("cd ../home; mkdir -p tmp/tackroom-command-dead; touch -d yesterday tmp/*")
        .expect(0);
    world.call("command_it", json!({})).expect(1).says("k holds private files");
    assert_eq!(world.home.join("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_command_sees_staged_removals_revealed_files_and_a_skills_scripts() {
    let world = World::with_tools();
    world.file("../tidy/SKILL.md", "Tidies.").file("../tidy/hi.sh", "uname").file("old/a", "");
    world.shell("git init -q; git -c user.name=a -c user.email=a@b commit -qm Begin --allow-empty; \"$TACKROOM\" skill add ../tidy --yes").expect(0);
    world.settings("commands.look = { run = 'ls; git log --format=%s; sh /skills/tidy/hi.sh', reveal = ['.git'], skills = ['tidy'] }");
    let model = calling(&[
        ("shell_run", json!({ "command": "rm -r old; echo > new" })),
        ("command_look", json!({})),
    ]);
    world.go(&model, &[]).expect(0);
    assert_eq!(results(&model)[1], "new\nBegin\nLinux\n");
}
