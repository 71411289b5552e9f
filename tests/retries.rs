//! Checks, lessons and re-planning.

use serde_json::json;

use crate::support::script::*;
use crate::support::{World, assert_has, assert_lacks};

#[test]
fn a_claim_that_fails_its_check_loses_its_layer_and_leaves_a_lesson() {
    let world = World::new();
    let model = model(|request| match (request.phase(), request.input("lessons"), request.turn) {
        ("plan", ..) => Some(plan([task(
            "work",
            &[],
            Some("grep done out.txt || { echo wanted-done; exit 7; }"),
        )])),
        ("execute", None, 0) => Some(
            write("out.txt", "FIRST-ATTEMPT")
                .and("files_write", json!({ "path": "junk", "content": "" })),
        ),
        _ => None,
    });
    let report = world.goal(&model, &["--approve-plan"]).expect(0).json();
    assert_eq!((world.read("out.txt").unwrap().as_str(), world.read("junk")), ("done\n", None));

    let second = &model.openings("execute")[1];
    assert_has(second.input("lessons").unwrap(), "wanted-done");
    assert_lacks(&second.raw, "FIRST-ATTEMPT");
    let lessons = report["notes"][0].as_str().unwrap();
    assert!(lessons.ends_with("work/_lessons.md"));
    assert_has(&world.read(lessons).unwrap(), "exit status 7");
    assert_eq!(model.openings("verify").len(), 1, "a task with a check needs no review");
    world.run(&["show", "last", "--json"]).says("FIRST-ATTEMPT");
}

#[test]
fn a_task_with_no_check_is_reviewed_by_a_fresh_verify() {
    let world = World::new();
    let model = model(|request| match (request.phase(), request.input("lessons"), request.turn) {
        ("execute", None, 0) => Some(write("out.txt", "sloppy\n")),
        ("verify", ..) if request.input("diff")?.contains("+sloppy") => {
            Some(verdict(&["it is sloppy"]))
        }
        _ => None,
    });
    world.goal(&model, &["--approve-plan"]).expect(0);
    assert_has(model.openings("execute")[1].input("lessons").unwrap(), "it is sloppy");
    assert_eq!(world.read("out.txt").unwrap(), "done\n");
}

#[test]
fn when_attempts_run_out_only_what_is_left_is_planned_again() {
    let world = World::new();
    let model = model(|request| match (request.phase(), request.task().as_deref(), request.turn) {
        ("plan", ..) if request.input("revision_reason").is_some() => {
            Some(plan([task("other-way", &[], Some("test -f easy"))]))
        }
        ("plan", ..) => Some(plan([
            task("easy", &[], Some("true")),
            task("hard", &[], None),
            task("after", &["hard"], None),
        ])),
        ("execute", Some("hard"), _) => Some(fail("the hard way is shut")),
        ("execute", Some(id), 0) => Some(write(id, "")),
        _ => None,
    });
    world.goal(&model, &[]).expect(3);
    world.run(&["approve", "last"]).expect(3).says("other-way");
    assert!(world.snapshot().is_empty());
    world.run(&["approve", "last"]).expect(0);

    let mut attempts: Vec<_> =
        model.openings("execute").iter().map(|it| it.task().unwrap()).collect();
    attempts.sort();
    assert_eq!(attempts, ["easy", "hard", "hard", "hard", "other-way"]);
    let revision = &model.openings("plan")[1];
    assert_has(revision.input("finished_tasks").unwrap(), "easy");
    assert_has(revision.input("lessons").unwrap(), "the hard way is shut");
    assert_has(revision.input("revision_reason").unwrap(), "These did not start: after");
    assert!(world.read("easy").is_some() && world.read("other-way").is_some());
}

#[test]
fn a_task_can_say_that_the_rest_of_the_plan_no_longer_fits() {
    let world = World::new();
    let model = model(|request| match (request.phase(), request.task().as_deref()) {
        ("plan", _) if request.input("revision_reason").is_none() => {
            Some(plan([task("look", &[], None), task("stale", &["look"], None)]))
        }
        ("execute", Some("look")) => {
            Some(submit(json!({ "status": "pass", "summary": "seen", "replan": "it moved" })))
        }
        _ => None,
    });
    world.goal(&model, &["--approve-plan"]).expect(0);
    assert_has(model.openings("plan")[1].input("revision_reason").unwrap(), "it moved");
    assert!(model.openings("execute").iter().all(|it| it.task().unwrap() != "stale"));
}

#[test]
fn a_run_that_never_verifies_fails_after_three_plans_and_keeps_its_layer() {
    let world = World::new();
    let model = model(|it| {
        (it.phase() == "verify" && it.task().is_none()).then(|| verdict(&["still wrong"]))
    });
    let report = world.goal(&model, &["--approve-plan"]).expect(1).json();
    assert_has(report["error"].as_str().unwrap(), "still wrong");
    assert_eq!(model.openings("plan").len(), 3);
    assert!(world.snapshot().is_empty());

    let events = world.run(&["show", "last", "--json"]).json();
    let revisions =
        events["events"].as_array().unwrap().iter().filter(|it| it["then"]["to"]["step"] == "plan");
    assert_eq!(
        revisions
            .filter(|it| it["then"]["reason"] == "Verification failed:\n- still wrong")
            .count(),
        2
    );
    world.run(&["diff", "last"]).expect(0).says("+done");
    world.run(&["apply", "last"]).expect(0);
    assert_eq!(world.read("out.txt").unwrap(), "done\n");
}

#[test]
fn a_task_that_never_passes_ends_the_run() {
    let world = World::new();
    let model =
        model(|it| (it.phase() == "plan").then(|| plan([task("work", &[], Some("false"))])));
    world.goal(&model, &["--approve-plan"]).expect(1).says("Three plans were tried");
    assert_eq!((model.openings("execute").len(), model.openings("verify").len()), (9, 0));
    assert_eq!(world.run(&["diff", "last"]).expect(0).stdout, "");
}
