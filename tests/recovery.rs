//! Crashes, leases and pinned versions.

use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::script::*;
use crate::support::{Model, Reply, Request, World, assert_has, call};

/// A model that goes silent, once, at the first request that `is_the_moment`.
pub fn stalling(
    is_the_moment: impl Fn(&Request) -> bool + Send + Sync + 'static,
    script: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> (Model, Receiver<()>) {
    let (reached, moment) = channel();
    let reached = Mutex::new(Some(reached));
    let model = model(move |request| {
        let reached = reached.lock().unwrap().take_if(|_| is_the_moment(request));
        if let Some(reached) = reached {
            reached.send(()).unwrap();
            std::thread::sleep(Duration::from_secs(60));
        }
        script(request)
    });
    (model, moment)
}

pub fn spawn(world: &World, model: &Model) -> Child {
    world
        .goal_command(model, "the goal", &["--approve-plan"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

pub fn kill(mut child: Child) {
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn a_killed_run_resumes_without_repeating_a_model_call_or_a_file_effect() {
    let world = World::new();
    let (model, moment) = stalling(
        |it| it.task().as_deref() == Some("b") && it.turn == 2,
        |request| match (request.phase(), request.turn) {
            ("plan", _) => {
                Some(plan([task("a", &[], Some("true")), task("b", &["a"], Some("true"))]))
            }
            ("execute", 0 | 1) => Some(shell(&format!("echo {} >> log", request.task()?))),
            _ => None,
        },
    );
    let child = spawn(&world, &model);
    moment.recv_timeout(Duration::from_secs(60)).unwrap();
    world.run(&["resume", "last"]).expect(1).says("another process is working on run");
    assert_eq!(world.run(&["runs", "--json"]).json()[0]["interrupted"], false);
    kill(child);
    world.run(&["runs"]).says("interrupted");

    let before = model.requests();
    world.run(&["resume", "last"]).expect(0);
    assert_eq!(world.read("log").unwrap(), "a\na\nb\nb\n");
    let after = &model.requests()[before.len()..];
    assert_eq!(after.len(), 2, "only the lost request and the final Verify");
    assert_eq!(after[0].raw, before.last().unwrap().raw, "the conversation is rebuilt exactly");
}

/// A world in which the apply of 600 files, named 100 to 699, was killed midway.
fn with_torn_apply() -> World {
    let world = World::new();
    let many = || shell("for n in $(seq 100 699); do echo $n > $n; done");
    world.goal(&doing(many), &["--approve-plan", "--no-apply"]).expect(0);
    let (first, last) = (world.workspace.join("100"), world.workspace.join("699"));
    // The renames take milliseconds, so the kill may come too late. Then it is tried again.
    let torn = (0..50).any(|_| {
        world.run(&["undo", "last"]).expect(0);
        let child = world.command(&["apply", "last"]).stdout(Stdio::null()).spawn().unwrap();
        while !first.exists() {}
        kill(child);
        !last.exists()
    });
    assert!(torn);
    world
}

#[test]
fn an_apply_that_is_killed_midway_is_finished_by_the_next_use_of_the_workspace() {
    for next_use in [["resume", "last"], ["call", "files_list"]] {
        let world = with_torn_apply();
        world.run(&next_use).expect(0);
        let files = world.snapshot();
        assert_eq!(files.len(), 600, "every file, and nothing left in transit");
        assert!(
            files.iter().all(|(name, state)| state.ends_with(&format!(" {}\\n", name.display())))
        );
    }
}

#[test]
fn an_edit_to_a_file_that_a_killed_apply_had_yet_to_reach_is_a_conflict() {
    let world = with_torn_apply();
    world.file("699", "mine").run(&["resume", "last"]).expect(1).says("conflict").says("699");
    let changes = world.run(&["show", "last", "--json"]).json()["changes"].take();
    assert_eq!((&changes[598]["applied"], &changes[599]["applied"]), (&json!(true), &json!(false)));
    assert_eq!(world.read("699").unwrap(), "mine");

    world.run(&["gc", "--yes", "--days", "0"]).expect(0);
    world.shell("rm 699; \"$TACKROOM\" apply last").expect(0);
    assert_eq!(world.read("699").unwrap(), "699\n");
}

#[test]
fn work_that_had_passed_is_there_whichever_step_the_run_stops_in() {
    type Moment = fn(&Request) -> bool;
    let moments: [Moment; 2] = [
        |it| it.phase() == "execute" && it.task().as_deref() == Some("b"),
        |it| it.phase() == "verify" && it.task().is_none(),
    ];
    for (moment, signal) in
        moments.into_iter().flat_map(|it| [(it, Signal::INT), (it, Signal::KILL)])
    {
        let world = World::new();
        let (model, reached) = stalling(moment, |it| match (it.phase(), it.turn) {
            ("execute", 0) if it.input("goal")? == "more" => Some(shell("cat a > copy")),
            ("execute", 0) => Some(write(&it.task()?, "passed")),
            ("plan", _) => Some(plan([task("a", &[], None), task("b", &["a"], None)])),
            _ => None,
        });
        let mut child = spawn(&world, &model);
        reached.recv_timeout(Duration::from_secs(60)).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        world.run(&["diff", "last"]).says("+++ b/a");
        let id = world.run(&["cancel", "last", "--json"]).expect(0).json()["id"].take();
        world.run(&["diff", "last"]).says("+++ b/a");
        world.run(&["run", "more", "--continue", "last", "--approve-plan", "--no-apply"]).expect(0);
        assert_has(&world.run(&["diff", "last"]).stdout, "+++ b/copy\n@@ -0,0 +1 @@\n+passed");
        world.run(&["apply", id.as_str().unwrap()]).expect(0);
        assert_eq!(world.read("a").unwrap(), "passed");
    }
}

#[test]
fn a_skills_state_changes_once_for_each_call_however_its_run_is_killed() {
    const CALLS: usize = 12;
    let (world, mut random) = (World::with_probe(&["--state"]), fastrand::Rng::with_seed(1));
    let step = |turn: usize| json!({ "steps": [["append", "/state:log", format!("{turn} ")]] });
    let model = model(move |it| {
        (it.phase() == "execute" && it.turn < CALLS).then(|| call("probe_act", step(it.turn)))
    });
    world.goal(&model, &[]).expect(3);
    let (mut next, log) =
        ("approve", || world.home.join("state/probe/log").metadata().map_or(0, |it| it.len()));
    while world.run(&["show", "last", "--json"]).json()["status"] != "done" {
        let (before, mut command) = (log(), world.command(&[next, "last"]));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while log() == before && child.try_wait().unwrap().is_none() {}
        std::thread::sleep(Duration::from_micros(random.u64(..2) * random.u64(..20_000)));
        kill(child);
        next = "resume";
    }
    world.run(&["replay", "last"]).expect(0);
    let expected: String = (0..CALLS).map(|turn| format!("{turn} ")).collect();
    assert_eq!(world.allowed(&["read", "/state:log"]), expected);
}

#[test]
fn a_run_keeps_the_skills_that_it_pinned() {
    let world = World::new();
    world.install("mirror", &[]);
    let model = doing(|| call("mirror_echo", json!({ "input": "still here" })));
    world.goal(&model, &[]).expect(3);
    world.run(&["skill", "remove", "mirror"]).expect(0);
    world.run(&["approve", "last"]).expect(0);
    assert!(model.requests().iter().any(|it| it.results == ["still here"]));
}

#[test]
fn a_phase_that_strays_from_its_journal_starts_afresh() {
    let world = World::new();
    let model = model(|it| {
        (it.phase() == "research" && it.turn == 0)
            .then(|| call("ask_user", json!({ "question": "Well?" })))
    });
    world.goal(&model, &[]).expect(3);
    let db = rusqlite::Connection::open(world.home.join("tackroom.db")).unwrap();
    db.execute("UPDATE events SET body = replace(body, 'Research phase', 'Other phase') WHERE kind = 'replied'", []).unwrap();
    assert_has(&world.run(&["resume", "last"]).expect(3).stderr, "starts afresh");
    assert_eq!(model.openings("research").len(), 2);
}

#[test]
fn the_store_stays_small_over_many_short_commands_with_large_results() {
    let world = World::new();
    world.install("mirror", &[]);
    for _ in 0..40 {
        world.call("mirror_echo", json!({ "input": "x".repeat(200_000) })).expect(0);
    }
    let size = |name: &str| world.home.join(name).metadata().unwrap().len();
    assert!(size("tackroom.db-wal") < 300_000 && size("tackroom.db") < 2_000_000);
}

#[test]
fn processes_that_meet_on_a_new_data_folder_all_succeed() {
    let world = World::new();
    let children: Vec<_> = (0..6)
        .map(|_| world.command(&["skill", "list"]).stdout(Stdio::null()).spawn().unwrap())
        .collect();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
}
