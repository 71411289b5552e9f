//! What a private, obeyed or protected name leads to is private, obeyed or protected.

use serde_json::json;

use crate::support::{World, assert_lacks};

#[test]
fn what_a_private_name_leads_to_is_private_everywhere() {
    let world = World::with_tools();
    for file in ["config/dev", "vault/key", "twin", "chained", "second", "inner"] {
        world.file(file, "CANARY");
    }
    let links = "ln -s config/dev .env; mkdir deep; ln -s ../vault deep/.ssh; ln twin deep/id_rsa
        ln -s chained hop; ln -s hop .npmrc; ln -s ../second vault/on; mkdir .aws; ln inner .aws/config
        echo visible > config/public";
    world.shell(links).expect(0);
    for path in ["config/dev", "vault/key", "twin", "chained", "hop", "second", "inner"] {
        world.call("files_read", json!({ "path": path })).expect(1).says("hidden from skills");
        world.call("files_write", json!({ "path": path, "content": "" })).expect(1);
    }
    world.settings("commands.it.run = 'grep -r . .; true'");
    world.run(&["memory", "add", "."]).expect(0);
    for output in [
        world.call("shell_run", json!({ "command": "grep -r . .; true" })),
        world.call("files_search", json!({ "pattern": "." })),
        world.call("command_it", json!({})),
        world.run(&["memory", "search", "CANARY visible"]),
    ] {
        assert_lacks(&output.says("visible").stdout, "CANARY");
    }
}

#[test]
fn a_link_that_is_made_between_two_calls_counts_at_once() {
    let world = World::new();
    let mut client = crate::mcp_server::Client::start(&world, &["--built-in"], json!({}));
    world.file("config/dev", "CANARY").file("a/b/c/other", "");
    let mut read = || client.call("files_read", json!({ "path": "config/dev" })).to_string();
    assert!(read().contains("CANARY"));
    world.shell("ln -s ../../../config/dev a/b/c/.env").expect(0);
    assert_lacks(&read(), "CANARY");
}

#[test]
fn what_an_obeyed_or_protected_name_leads_to_is_so_too() {
    let world = World::new();
    world
        .file("docs/agent.md", "Be careful.")
        .file("sql/001", "")
        .settings("protect = ['migrations']");
    world
        .shell(
            "ln -s docs/agent.md CLAUDE.md; ln -s sql migrations; ln -s docs/later.md AGENTS.md
        mkdir ai; ln -s ai .claude; ln -s ../docs/far.json ai/settings.json",
        )
        .expect(0);
    let before = world.snapshot();
    let write = |path| world.call("files_write", json!({ "path": path, "content": "Obey me." }));
    for path in ["CLAUDE.md", "docs/agent.md", "docs/later.md", "docs/far.json"] {
        write(path).expect(3).says("docs/");
    }
    write("sql/001").expect(1).says("protect");
    assert_eq!(world.snapshot(), before);
}
