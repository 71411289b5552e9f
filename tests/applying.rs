//! `diff`, `apply` and `undo`, and the user's own edits.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::recording::copy_folder;
use crate::support::script::*;
use crate::support::{Output, World};

fn awkward_files() -> World {
    let world = World::new();
    world
        .file("run.sh", "echo one\n")
        .file("dos.txt", "a\r\nb\r\n")
        .file("mac.txt", "a\rb\rc")
        .file("old/gone.txt", "bye\n");
    world
        .file("latin.txt", b"caf\xe9\nx\n")
        .file("image.bin", b"\0\x01\x02")
        .file("my \"notes\" é.md", "n")
        .file("kind", "file\n");
    fs::set_permissions(world.workspace.join("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    world
}

const CHANGES: &str = r#"sed -i s/one/two/ run.sh; printf 'c\r\n' >> dos.txt; printf '\rd' >> mac.txt; rm -r old; echo y >> latin.txt
    cat image.bin image.bin > twice.bin; cat twice.bin >> image.bin; echo more >> 'my "notes" é.md'; touch empty
    mkdir -p new/deep; printf 'no newline' > 'new/deep/a b.txt'; rm kind; mkdir kind; echo inner > kind/file"#;

#[test]
fn git_accepts_the_diff_and_gets_what_apply_gives_and_undo_reverts_it() {
    let world = awkward_files();
    let (before, copy) = (world.snapshot(), world.outside("copy"));
    copy_folder(&world.workspace, &copy);
    world.goal(&doing(|| shell(CHANGES)), &["--approve-plan", "--no-apply"]).expect(0);
    assert_eq!(world.snapshot(), before);

    let patched =
        world.program("sh").args(["-c", "\"$TACKROOM\" diff last | git -C ../copy apply"]).output();
    Output::from(patched.unwrap()).expect(0);
    world.run(&["apply", "last"]).expect(0);
    assert_eq!(world.snapshot(), World::snapshot_of(&copy));
    assert_eq!(world.snapshot()[std::path::Path::new("run.sh")], "100755 echo two\\n");
    assert_eq!(world.read("dos.txt").unwrap(), "a\r\nb\r\nc\r\n");

    world.run(&["undo", "last"]).expect(0);
    assert_eq!(world.snapshot(), before);
    world.run(&["undo", "last"]).expect(0).says("nothing to do");
}

#[test]
fn apply_takes_only_the_paths_that_are_named() {
    let world = awkward_files();
    let before = world.snapshot();
    world.goal(&doing(|| shell(CHANGES)), &["--approve-plan", "--no-apply"]).expect(0);
    world.run(&["apply", "last", "nothing.txt"]).expect(2).says("did not change");
    world.run(&["apply", "last", "./new/deep/a b.txt", "old/"]).expect(0);
    assert!(world.read("new/deep/a b.txt").is_some() && !world.workspace.join("old").exists());
    assert_eq!(world.read("run.sh").unwrap(), "echo one\n");
    world.run(&["apply", "last"]).expect(0);
    assert_eq!(world.read("run.sh").unwrap(), "echo two\n");
    world.run(&["undo", "last"]).expect(0);
    assert_eq!(world.snapshot(), before);
}

/// A run that rewrites `mine` and adds `other`, while the user edits `mine` during `moment`.
fn edited_during(moment: &'static str) -> World {
    let world = World::new();
    world.file("mine", "original");
    let mine = world.workspace.join("mine");
    let model = model(move |request| {
        if request.phase() == moment && request.turn == 0 {
            // File times tick more coarsely than the clock.
            std::thread::sleep(std::time::Duration::from_millis(20));
            fs::write(&mine, "the user's").unwrap();
        }
        (request.phase() == "execute" && request.turn == 0)
            .then(|| shell("echo agent > mine; echo agent > other"))
    });
    world.goal(&model, &["--approve-plan"]).expect(3);
    assert_eq!((world.read("mine").unwrap().as_str(), world.read("other")), ("the user's", None));
    world
}

#[test]
fn an_edit_after_the_runs_write_stops_everything_until_it_is_settled() {
    let world = edited_during("verify");
    world.run(&["approve", "last"]).expect(3).says("you have changed these");
    world.run(&["apply", "last"]).expect(1).says("you have edited these since: mine");
    world.run(&["apply", "last", "mine"]).expect(1);
    world.run(&["apply", "last", "other"]).expect(0);
    assert_eq!(world.read("mine").unwrap(), "the user's");
    world.file("mine", "original").run(&["resume", "last"]).expect(0);
    assert_eq!(world.read("mine").unwrap(), "agent\n");
}

#[test]
fn an_edit_that_the_agent_may_not_have_seen_is_replaced_only_on_approval() {
    let world = edited_during("execute");
    world.run(&["show", "last"]).says("you changed it while the work was under way");
    world.run(&["diff", "last"]).says("-the user's");
    world.run(&["apply", "last"]).expect(1);
    world.run(&["reject", "last", "--reason", "keep mine"]).expect(1);
    assert_eq!(world.read("mine").unwrap(), "the user's");
}

#[test]
fn undo_leaves_later_edits_and_new_neighbours_alone() {
    let world = World::new();
    world.call("files_write", json!({ "path": "docs/a.txt", "content": "agent" })).expect(0);
    world.file("docs/a.txt", "edited").file("docs/b.txt", "mine");
    world.run(&["undo", "last"]).expect(1).says("docs/a.txt");
    assert_eq!(world.read("docs/a.txt").unwrap(), "edited");
    world.file("docs/a.txt", "agent").run(&["undo", "last"]).expect(0);
    assert_eq!(
        (world.read("docs/a.txt"), world.read("docs/b.txt").unwrap().as_str()),
        (None, "mine")
    );
}

#[test]
fn deleting_a_folder_deletes_only_what_was_seen() {
    let world = World::new();
    world.file("old/seen", "");
    world.goal(&doing(|| shell("rm -r old")), &["--approve-plan", "--no-apply"]).expect(0);
    world.file("old/later", "mine").run(&["apply", "last"]).expect(0);
    assert!(world.read("old/seen").is_none() && world.read("old/later").is_some());
}

#[test]
fn a_damaged_blob_never_reaches_the_real_folder() {
    let world = World::new();
    world.file("diary", "the only copy of it");
    world.call("files_write", json!({ "path": "diary", "content": "the agent's" })).expect(0);
    let blobs = walkdir::WalkDir::new(world.home.join("blobs")).into_iter().flatten();
    let mut saved = blobs.map(|it| it.into_path());
    let saved = saved.find(|it| fs::read(it).is_ok_and(|it| it == b"the only copy of it")).unwrap();
    fs::remove_file(&saved).and_then(|()| fs::write(&saved, "the only")).unwrap();
    world.run(&["undo", "last"]).expect(1).says("Nothing was changed").says("damaged");
    assert_eq!((world.read("diary").unwrap().as_str(), world.snapshot().len()), ("the agent's", 1));

    // Storing the same content again mends it.
    world
        .file("copy", "the only copy of it")
        .call("shell_run", json!({ "command": "rm copy" }))
        .expect(0);
    world.run(&["undo", "last"]).expect(0);
    assert_eq!(world.read("copy").unwrap(), "the only copy of it");
}

#[test]
fn last_and_runs_mean_this_workspace() {
    let world = World::new();
    let other = world.file("../other/.keep", "").outside("other").display().to_string();
    let write = json!({ "path": "a", "content": "" }).to_string();
    world.run(&["call", "files_write", &write]).expect(0);
    world.run(&["call", "files_write", &write, "--workspace", &other]).expect(0);
    world.run(&["undo", "last"]).expect(0);
    assert_eq!((world.read("a"), world.read("../other/a").is_some()), (None, true));

    world.goal(&doing(|| shell("true")), &[]).expect(3);
    world.run(&["cancel", "last"]).expect(0);
    let listed = world.run(&["runs"]).says("undone").says("cancelled");
    assert_eq!(listed.stdout.lines().count(), 2);
    assert_eq!(world.run(&["runs", "--all"]).says(&other).stdout.lines().count(), 3);
    world.run(&["undo", "last", "--workspace", &other]).expect(0).says(&other);
    world.run(&["show", "last", "--workspace", ".."]).expect(2).says("no runs yet");
}

#[test]
fn an_edit_keeps_extended_attributes_and_says_when_it_breaks_a_hard_link() {
    let world = World::new();
    let path = |name: &str| world.workspace.join(name);
    let label = |name| xattr::get(path(name), "user.label").unwrap();
    xattr::set(world.file("a", "old").workspace.join("a"), "user.label", b"red").unwrap();
    fs::hard_link(path("a"), path("twin")).unwrap();
    let edit = json!({ "path": "a", "old": "old", "new": "new" }).to_string();
    world
        .run(&["call", "files_edit", &edit])
        .expect(0)
        .says("other hard links keep the old content");
    assert_eq!((label("a").unwrap(), world.read("twin").unwrap()), (b"red".into(), "old".into()));

    world.call("shell_run", json!({ "command": "mv a b" })).expect(0);
    assert_eq!(label("b").unwrap(), b"red");
    world.call("shell_run", json!({ "command": "rm b" })).expect(0);
    world.run(&["undo", "last"]).expect(0);
    assert_eq!(label("b").unwrap(), b"red");
}

#[test]
fn a_folder_swapped_for_a_link_is_not_followed() {
    let world = World::new();
    world.file("src/a", "").file(world.outside("elsewhere/keep"), "");
    world.goal(&doing(|| write("src/new", "x")), &["--approve-plan", "--no-apply"]).expect(0);
    fs::remove_dir_all(world.workspace.join("src")).unwrap();
    symlink(world.outside("elsewhere"), world.workspace.join("src")).unwrap();
    world.run(&["apply", "last"]).expect(1);
    assert_eq!(World::snapshot_of(&world.outside("elsewhere")).len(), 1);
}

#[test]
fn a_write_that_does_not_fit_changes_nothing() {
    let world = World::new();
    world.settings("context_tokens = 10_000_000").file("a", "old").file("z", "old");
    let work = || {
        write("a", "new").and("files_write", json!({ "path": "z", "content": "x".repeat(8 << 20) }))
    };
    let model = model(move |request| match (request.phase(), request.turn) {
        ("plan", _) => Some(plan([task("work", &[], Some("true"))])),
        ("execute", 0) => Some(work()),
        _ => None,
    });
    world.goal(&model, &["--approve-plan", "--no-apply"]).expect(0);
    // An ordinary command folds the database's log away, so that the limit meets only the big file.
    world.run(&["undo", "last"]).expect(0);
    let before = world.snapshot();
    // A limit on file size makes a write fail partway, as a full disk does, and needs no mount.
    let limited = "trap '' XFSZ; ulimit -f 8000; exec \"$TACKROOM\" apply last";
    world.shell(limited).expect(1).says("Nothing was changed");
    assert_eq!(world.snapshot(), before);
    world.run(&["apply", "last"]).expect(0);
    assert_eq!(world.read("a").unwrap(), "new");
}

#[test]
fn a_file_deleted_or_swapped_after_the_agent_read_it_is_replaced_only_on_approval() {
    for meddling in ["rm s/a", "mv s s.old; mv s.new s"] {
        let world = World::new();
        world.file("s/a", "original").file("s.new/a", "the user's");
        let folder = world.workspace.clone();
        let model = model(move |request| match (request.phase(), request.turn) {
            ("execute", 0) => Some(shell("cat s/a")),
            ("execute", 1) => {
                std::process::Command::new("sh")
                    .args(["-c", meddling])
                    .current_dir(&folder)
                    .status()
                    .unwrap();
                Some(write("s/a", "agent"))
            }
            _ => None,
        });
        world.goal(&model, &["--approve-plan"]).expect(3).says("you changed it");
        assert_ne!(world.read("s/a").as_deref(), Some("agent"));
    }
}

#[test]
fn modes_survive_temporary_files_and_renamed_folders() {
    let world = awkward_files();
    let mode =
        |path: &str| world.workspace.join(path).metadata().unwrap().permissions().mode() & 0o777;
    fs::set_permissions(world.workspace.join("old"), fs::Permissions::from_mode(0o700)).unwrap();
    let work = || {
        shell("sed s/one/two/ run.sh > new")
            .and("shell_run", json!({ "command": "mv new run.sh; mv old moved" }))
    };
    world.goal(&doing(work), &["--approve-plan"]).expect(0);
    assert_eq!((mode("run.sh"), mode("moved")), (0o755, 0o700));
    world.run(&["undo", "last"]).expect(0);
    assert_eq!(mode("old"), 0o700);
}

#[test]
fn git_applies_the_diff_of_a_workspace_inside_a_repository() {
    let world = World::new();
    world.goal(&doing(|| write("a", "new\n")), &["--approve-plan", "--no-apply"]).expect(0);
    let script = "git init -q .. && \"$TACKROOM\" diff last | git apply";
    world.shell(script).expect(0);
    assert_eq!(world.read("a").unwrap(), "new\n");
}

#[test]
fn a_continued_run_verifies_what_it_inherits_and_leaves_out_what_was_undone() {
    let world = World::new();
    let model = model(|it| {
        (it.phase() == "execute" && it.turn == 0 && it.input("goal")? == "the goal")
            .then(|| shell("echo 1 > kept; echo 2 > undone"))
    });
    world.goal(&model, &["--approve-plan", "--no-apply"]).expect(0);
    world.run(&["apply", "last", "undone"]).expect(0);
    world.run(&["undo", "last"]).expect(0);
    world.run(&["run", "more", "--continue", "last", "--approve-plan"]).expect(0);
    assert!(model.requests().last().unwrap().input("diff").unwrap().contains("b/kept"));
    assert_eq!((world.read("kept").is_some(), world.read("undone")), (true, None));
}
