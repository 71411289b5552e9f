//! Two changes to one file: by two runs, or by a run and the user.

use std::fs;

use crate::support::script::*;
use crate::support::{Output, World};

const ORIGINAL: &str = "one\ntwo\nthree\nfour\nfive\n";

/// The id of a run that has staged what `command` does.
fn staged(world: &World, command: &'static str, flags: &[&str]) -> String {
    let flags = [&["--approve-plan", "--no-apply"], flags].concat();
    world.goal(&doing(move || shell(command)), &flags).expect(0).json()["id"]
        .as_str()
        .unwrap()
        .into()
}

/// A run that changes the first line, while the user saves `theirs` during its last step.
fn against_the_user(world: &World, theirs: &'static str, flags: &[&str]) -> Output {
    let list = world.file("list", ORIGINAL).workspace.join("list");
    let model = model(move |it| {
        if it.phase() == "verify" && it.input("task").is_none() {
            fs::write(&list, theirs).unwrap();
        }
        (it.phase() == "execute" && it.turn == 0).then(|| shell("sed -i s/one/ONE/ list"))
    });
    world.goal(&model, &[&["--approve-plan"], flags].concat())
}

#[test]
fn two_runs_merge_and_each_can_be_undone_alone() {
    let world = World::new();
    world.file("list", ORIGINAL);
    let [first, last, rival] =
        ["sed -i s/one/ONE/ list", "sed -i s/five/FIVE/ list", "sed -i s/one/1/ list"]
            .map(|it| staged(&world, it, &[]));
    world.run(&["apply", &first]).expect(0);
    world.run(&["apply", &last]).expect(0).says("list (merged with changes");
    world.run(&["apply", &rival]).expect(1).says("list");
    assert_eq!(world.read("list").unwrap(), "ONE\ntwo\nthree\nfour\nFIVE\n");
    world.run(&["undo", &first]).expect(0);
    assert_eq!(world.read("list").unwrap(), "one\ntwo\nthree\nfour\nFIVE\n");
    world.run(&["undo", &last]).expect(0);
    assert_eq!(world.read("list").unwrap(), ORIGINAL);
}

#[test]
fn a_run_merges_with_the_user_and_only_an_overlap_is_a_conflict() {
    let world = World::new();
    against_the_user(&world, "one\ntwo\nthree\nfour\n5\n", &[]).expect(0).says("merged");
    assert_eq!(world.read("list").unwrap(), "ONE\ntwo\nthree\nfour\n5\n");
    against_the_user(&world, "1\ntwo\nthree\nfour\nfive\n", &[]).expect(3).says("conflict");
    assert_eq!(world.read("list").unwrap(), "1\ntwo\nthree\nfour\nfive\n");
}

#[test]
fn the_check_runs_again_on_what_a_merge_gives() {
    let (world, theirs) = (World::with_tools(), "one\ntwo\nthree\nfour\nFIVE\n");
    let at_most = |count| format!("test $(grep -c '[A-Z]' list) -le {count}");
    against_the_user(&world, theirs, &["--check", &at_most(1)]).expect(1).says("fail the check");
    assert_eq!(world.read("list").unwrap(), theirs);
    world.run(&["apply", "last"]).expect(1).says("fails its check");
    against_the_user(&world, theirs, &["--check", &at_most(2)]).expect(0);
    assert_eq!(world.read("list").unwrap(), "ONE\ntwo\nthree\nfour\nFIVE\n");
}

#[test]
fn an_edit_between_the_agents_read_and_its_write_is_merged_too() {
    let world = World::new();
    let list = world.file("list", ORIGINAL).workspace.join("list");
    let model = model(move |it| match (it.phase(), it.turn) {
        ("execute", 0) => Some(shell("cat list")),
        ("execute", 1) => {
            fs::write(&list, ORIGINAL.replace("five", "5")).unwrap();
            Some(write("list", &ORIGINAL.replace("one", "ONE")))
        }
        _ => None,
    });
    world.goal(&model, &["--approve-plan"]).expect(0);
    assert_eq!(world.read("list").unwrap(), "ONE\ntwo\nthree\nfour\n5\n");
}

#[test]
fn a_run_and_then_its_continuation_are_no_conflict() {
    let world = World::new();
    let first = staged(
        world.file("list", ORIGINAL),
        "sed -i s/one/ONE/ list; echo 1 > new; echo > brief",
        &[],
    );
    let second =
        staged(&world, "sed -i s/ONE/UNO/ list; echo 2 > new; rm brief", &["--continue", &first]);
    world.run(&["apply", &first]).expect(0);
    world.run(&["apply", &second]).expect(0);
    assert_eq!(world.read("list").unwrap(), ORIGINAL.replace("one", "UNO"));
    assert_eq!((world.read("new").as_deref(), world.read("brief")), (Some("2\n"), None));
}

#[test]
fn a_file_that_was_renamed_since_is_not_renamed_again() {
    let world = World::new();
    let run = staged(world.file("list", ORIGINAL), "mv list ours", &[]);
    world.shell("mv list theirs").expect(0);
    world.run(&["apply", &run]).expect(1).says("list");
    assert_eq!(world.snapshot().len(), 1);
}

#[test]
fn what_a_run_appended_goes_in_once_in_whichever_order_its_continuation_is_applied() {
    for order in [&[0, 1][..], &[1, 0], &[1]] {
        let world = World::new();
        let first = staged(world.file("log", "start\n"), "echo done >> log", &[]);
        let second = staged(&world, "echo more >> log", &["--continue", &first]);
        world.file("log", "start\nnot done\n");
        for index in order {
            world.run(&["apply", [&first, &second][*index]]).expect(0);
        }
        assert_eq!(world.read("log").unwrap(), "start\nnot done\ndone\nmore\n", "{order:?}");
    }
}

#[test]
fn the_same_change_by_the_user_is_no_conflict() {
    let world = World::new();
    against_the_user(&world, "ONE\ntwo\nthree\nfour\nfive\n", &[]).expect(0);
    assert_eq!(world.read("list").unwrap(), ORIGINAL.replace("one", "ONE"));
}
