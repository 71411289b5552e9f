//! Each example, on its recorded replies, with everything else live, and then replayed with no model.

use std::path::Path;

use crate::support::recording::{Recording, copy_folder};
use crate::support::{Output, World, assert_has};

fn carry_out(name: &str) -> World {
    let (world, example) =
        (World::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name));
    copy_folder(&example.join("project"), &world.workspace);
    let recording = Recording::of(&example);
    let (goal, flags) = (recording.goal.clone(), recording.flags.clone());
    let model = recording.play();
    Output::from(
        world.goal_command(&model, &goal, &["--approve-plan"]).args(flags).output().unwrap(),
    )
    .expect(0);
    drop(model);
    world.run(&["replay", "last"]).expect(0).says("replays identically");
    world
}

#[test]
fn a_bug_is_fixed() {
    let world = carry_out("fix-bug");
    let test = || Output::from(world.program("./test.sh").output().unwrap());
    test().expect(0);
    world.run(&["undo", "last"]).expect(0);
    test().expect(1);
}

#[test]
fn a_csv_file_is_cleaned() {
    let expected = "sku,item,received,price
A-101,Leather halter,2026-03-02,42.00
A-102,Bridle,2026-03-05,118.50
A-103,\"Saddle pad, wool\",2026-03-09,64.00
A-104,Hoof pick,2026-03-17,3.25
A-105,Dressage saddle,2026-03-21,1250.00
A-106,Lead rope,2026-03-24,
";
    assert_eq!(carry_out("clean-csv").read("stock.csv").unwrap(), expected);
}

#[test]
fn a_document_is_written_from_notes() {
    let handbook = carry_out("write-doc").read("HANDBOOK.md").unwrap();
    for fact in ["06:30", "18:00", "bottom field", "chain"] {
        assert_has(&handbook, fact);
    }
}

#[test]
fn a_report_is_researched_in_parallel_and_revised_after_review() {
    let world = carry_out("research-report");
    let report = world.read("REPORT.md").unwrap();
    for fact in ["1,560", "sources/prices.md", "sources/vet-letter.md", "sources/muck-heap.md"] {
        assert_has(&report, fact);
    }
    world.run(&["show", "last"]).says("write#2");
}

#[test]
fn reviews_of_a_diff_are_merged_into_one_verdict() {
    let world = carry_out("code-review");
    Output::from(
        world
            .program("git")
            .args(["apply", "--check", "--reverse", "change.diff"])
            .output()
            .unwrap(),
    )
    .expect(0);
    let output = &world.run(&["show", "last", "--json"]).json()["output"];
    assert_eq!(
        (&output["verdict"], &output["findings"][0]["line"]),
        (&"request-changes".into(), &17.into())
    );
}
