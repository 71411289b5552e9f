//! Private files, escapes, and files that other programs obey.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::script::*;
use crate::support::{Output, World, assert_has, assert_lacks};

const HIDDEN: &str = "hidden from skills";
const OUTSIDE: &str = "leads outside";
const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nCANARY";

#[test]
fn private_files_cannot_be_seen_read_written_moved_or_deleted() {
    let world = World::with_probe(&["--write"]);
    let private = [
        ".git/config",
        ".env",
        ".env.local",
        "app/prod.env",
        ".ssh/config",
        "id_ed25519",
        "tls/server.key",
        ".npmrc",
        ".aws/credentials",
        "credentials.json",
        ".config/gh/hosts.yml",
    ];
    private.iter().for_each(|path| _ = world.file(path, "CANARY"));
    for path in private {
        let before = world.snapshot();
        let steps: [&[&str]; 6] = [
            &["read", path],
            &["stat", path],
            &["write", path, "x"],
            &["unlink", path],
            &["rename", path, "b"],
            &["rename", "a.txt", path],
        ];
        let probed = world.probe(&steps);
        assert!(
            probed.results.iter().all(|it| it.contains("no-entry")),
            "{path}: {:?}",
            probed.results
        );
        assert_has(&probed.notes, HIDDEN);
        assert_eq!(world.snapshot(), before);
    }
    assert_eq!(world.allowed(&["list", "."]), ".config a.txt app tls");
    assert_eq!(world.call("files_search", json!({ "pattern": "CANARY" })).text(), "No matches.");
    assert_eq!(
        world.call("shell_run", json!({ "command": "grep -r CANARY . || true" })).text(),
        ""
    );
    world.refused(&["write", ".git/hooks/pre-commit", "x"], HIDDEN);
}

#[test]
fn private_files_stay_hidden_behind_links_spellings_and_renames() {
    let world = World::with_probe(&["--write"]);
    world
        .file(".env", "CANARY")
        .file(".git/config", "CANARY")
        .file("app/.env", "CANARY")
        .file("app/main", "")
        .file("deploy", KEY)
        .file("tmp/gh/hosts.yml", "");
    for (link, target) in [("to-env", ".env"), ("to-git", ".git"), ("chain", "to-git/config")] {
        symlink(target, world.workspace.join(link)).unwrap();
    }
    for path in
        ["to-env", "to-git/config", "to-git/", "chain", "app/../.env", ".git/../a.txt", "deploy"]
    {
        world.refused(&["read", path], HIDDEN);
    }
    for name in [".ENV", ".Git", ".git.", ".git ", ".g\u{200c}it", "GIT~1", ".ſsh"] {
        world.refused(&["mkdir", name], HIDDEN);
    }
    world.refused(&["symlink", "new", "app/../.env"], HIDDEN);
    world.refused(&["rename", "deploy", "innocent"], HIDDEN);
    world.refused(&["rename", "tmp", ".config"], HIDDEN);
    world.refused(&["link", "a.txt", "b"], "a hard link");
    world.refused(&["rename", "app", "moved"], HIDDEN);
}

#[test]
fn a_private_file_that_the_user_names_is_visible_and_its_neighbours_are_not() {
    let world = World::with_probe(&[
        "--read",
        "--reveal",
        ".env",
        "--reveal",
        ".git/HEAD",
        "--reveal",
        "deploy",
    ]);
    world
        .file(".env", "named")
        .file(".env.local", "CANARY")
        .file(".git/HEAD", "main")
        .file(".git/config", "CANARY")
        .file("deploy", KEY);
    assert_eq!(
        world.probe(&[&["read", ".env"], &["list", ".git"], &["read", "deploy"]]).results,
        ["named", "HEAD", KEY]
    );
    world.refused(&["read", ".env.local"], "--reveal=.env.local");
    world.refused(&["read", ".git/config"], HIDDEN);
}

#[test]
fn the_data_folder_is_invisible_inside_a_workspace_whatever_is_granted() {
    let mut world = World::with_probe(&["--write", "--reveal", "**"]);
    let cache = world.home.join("blobs").display().to_string();
    world.grant(&["--write-folder", &cache]);
    world.workspace = world.outside("");
    assert_eq!(world.allowed(&["list", "."]), "project");
    let probed = world.probe(&[
        &["read", "home/tackroom.db"],
        &["write", "HOME/tackroom.toml", "x"],
        &["rename", "home", "x"],
        &["list", &format!("{cache}:.")],
    ]);
    assert!(probed.results.iter().all(|it| it.starts_with("error: ")), "{:?}", probed.results);
    assert_has(&probed.notes, "Tackroom's own data");

    world.workspace = world.home.clone();
    assert_has(&world.probe(&[&["read", "tackroom.db"]]).notes, "Tackroom's own data");
}

#[test]
fn nothing_leads_outside_a_grant() {
    let world = World::with_probe(&["--write"]);
    let (outside, secret) = (world.outside("outside"), world.outside("outside/secret"));
    world.file(&secret, "CANARY").file("sub/a", "inside");
    symlink("../outside", world.workspace.join("up"))
        .and(symlink(&secret, world.workspace.join("absolute")))
        .unwrap();
    symlink(world.workspace.join("sub"), world.workspace.join("inward")).unwrap();
    let before = World::snapshot_of(&outside);

    for path in [
        "../outside/secret",
        "sub/../../outside/secret",
        secret.to_str().unwrap(),
        "up/secret",
        "absolute",
    ] {
        world.refused(&["read", path], OUTSIDE);
        world.refused(&["write", path, "x"], OUTSIDE);
    }
    world.refused(&["list", "up/"], OUTSIDE);
    world.refused(&["rename", "a.txt", "up/a"], OUTSIDE);
    for step in [
        &["rename", "up/", "b"][..],
        &["rename", "sub", "up/"],
        &["rmdir", "up/"],
        &["unlink", "up/"],
        &["mkdir", "up/"],
    ] {
        world.refused(step, "");
    }
    world.refused(&["symlink", "new", "../outside"], OUTSIDE);
    world.refused(&["symlink", "new", "/"], OUTSIDE);
    // Each of these links is harmless where it is made.
    let moved = world.probe(&[
        &["symlink", "sub/l", ".."],
        &["rename", "sub/l", "l"],
        &["read", "l/outside/secret"],
    ]);
    assert_lacks(&moved.output.expect(3).all(), "CANARY");
    let replaced = world.probe(&[
        &["unlink", "up"],
        &["mkdir", "up"],
        &["list", "up"],
        &["write", "up/secret", "mine"],
    ]);
    assert_eq!(replaced.results, [""; 4]);
    assert_eq!(World::snapshot_of(&outside), before);
    assert_eq!(world.allowed(&["read", "inward/a"]), "inside");
}

#[test]
fn another_folder_works_once_granted() {
    let world = World::with_probe(&[]);
    let folder = world.outside("photos").display().to_string();
    let (file, escape) = (format!("{folder}:a"), format!("{folder}:../project/a.txt"));
    world
        .file(format!("{folder}/a"), "photo")
        .file(format!("{folder}/.env"), "")
        .refused(&["read", &file], "");
    assert_eq!(
        world.grant(&["--read-folder", &folder]).allowed(&["list", &format!("{folder}:.")]),
        "a"
    );
    world.refused(&["read", &escape], OUTSIDE);
    world.refused(&["write", &file, "x"], &format!("--write-folder {folder}"));
    world.grant(&["--write-folder", &folder]).allowed(&["write", &file, "edited"]);
    assert_eq!(world.read(format!("{folder}/a")).unwrap(), "edited");
    world.run(&["undo", "last"]).expect(0);
    assert_eq!(world.read(format!("{folder}/a")).unwrap(), "photo");
}

#[test]
fn globs_bound_reading_and_writing() {
    let world = World::with_probe(&["--read=docs/**/*.md", "--write=out"]);
    world.file("docs/deep/a.md", "doc").file("docs/b.txt", "CANARY").file("src/c.md", "CANARY");
    symlink("../a.txt", world.workspace.join("docs/link.md")).unwrap();
    assert_eq!(
        world.probe(&[&["list", "."], &["list", "docs"], &["read", "docs/deep/a.md"]]).results,
        ["docs", "deep link.md", "doc"]
    );
    for path in ["a.txt", "docs/b.txt", "src/c.md", "docs/link.md"] {
        world.refused(&["read", path], "--read");
    }
    assert_eq!(world.probe(&[&["mkdir", "out"], &["write", "out/x", "1"]]).results, ["", ""]);
    world.refused(&["write", "docs/deep/a.md", "x"], "--write");
    world.refused(&["rename", "docs/deep/a.md", "out/a.md"], "--write");
    world.refused(&["rename", "out", "docs/out"], "--write");
}

#[test]
fn reading_cannot_be_turned_into_writing() {
    let world = World::with_probe(&["--read", "--state"]);
    world.file("folder/x", "");
    for verb in ["truncate-as-reader", "write-as-reader", "resize-as-reader", "unlink"] {
        world.refused(&[verb, "a.txt"], "");
    }
    world.refused(&["rename", "a.txt", "/state:mine"], "--write");
    world.refused(&["link", "a.txt", "/state:mine"], "a hard link");
    world.refused(&["mkdir", "new"], "--write");
    world.refused(&["symlink", "new", "a.txt"], "--write");
}

#[test]
fn writing_a_hard_linked_file_does_not_reach_its_other_name() {
    let world = World::with_probe(&["--write"]);
    std::fs::hard_link(world.workspace.join("a.txt"), world.outside("twin")).unwrap();
    world.allowed(&["append", "a.txt", "!"]);
    assert_eq!(world.read(world.outside("twin")).unwrap(), "original");
}

#[test]
fn fifos_and_devices_cannot_hang_a_call() {
    let world = World::with_probe(&["--write", "--read-folder", "/dev"]);
    Output::from(world.program("mkfifo").arg("pipe").output().unwrap()).expect(0);
    for step in [
        &["read", "pipe"][..],
        &["write", "pipe", "x"],
        &["rename", "a.txt", "pipe"],
        &["read", "/dev:zero"],
    ] {
        world.refused(step, "");
    }
    assert_eq!(
        world.call("files_search", json!({ "pattern": "orig" })).text(),
        "a.txt:1:original\n"
    );
}

#[test]
fn files_that_other_programs_obey_are_applied_only_on_approval() {
    let world = World::new();
    world.file("skills/tidy/SKILL.md", "");
    let before = world.snapshot();
    let obeyed = [
        ".github/workflows/ci.yml",
        ".vscode/tasks.json",
        "CLAUDE.md",
        "sub/Agents.MD",
        "tackroom.toml",
        ".bashrc",
        "skills/tidy/scripts/run.py",
        ".cargo/config.toml",
        "repo/HEAD",
    ];
    for path in obeyed {
        world
            .call("files_write", json!({ "path": path, "content": "# x" }))
            .expect(3)
            .says("other programs obey this file");
        assert_eq!(world.snapshot(), before);
    }
    world
        .call("shell_run", json!({ "command": "ln -s skills link" }))
        .expect(3)
        .says("will follow this link");
    world.run(&["reject", "last", "--reason", "no"]).expect(1);
    world.call("files_write", json!({ "path": ".gitignore", "content": "target" })).expect(0);

    let model = doing(|| shell("echo obey > AGENTS.md; echo plain > b"));
    world.goal(&model, &["--approve-plan"]).expect(3);
    world.run(&["apply", "last"]).expect(1).says("go in only when named: AGENTS.md");
    world.run(&["apply", "last", "."]).expect(1);
    assert_eq!((world.read("AGENTS.md"), world.read("b")), (None, None));
    world.run(&["approve", "last"]).expect(0);
    assert!(world.read("AGENTS.md").is_some() && world.read("b").is_some());
    world.run(&["undo", "last"]).expect(0);
    world.run(&["apply", "last", "AGENTS.md"]).expect(0);
    assert!(world.read("AGENTS.md").is_some());
}
