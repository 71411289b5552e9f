//! Runs that are killed, cancelled or interrupted.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::recovery::{kill, spawn, stalling};
use crate::support::script::*;

/// Parallel tasks that append to files and pay, one after the others, and many files to apply.
fn busy(service: &Server) -> Model {
    let url = service.url("/pay");
    model(move |it| match (it.phase(), it.turn) {
        ("plan", _) => Some(plan([
            task("a", &[], Some("true")),
            task("b", &[], None),
            task("c", &["a", "b"], Some("true")),
        ])),
        ("execute", 0 | 2) => Some(shell(&format!(
            "for n in $(seq 12); do echo {} >> {}$n; done",
            it.turn,
            it.task()?
        ))),
        ("execute", 1) => Some(post(&url, &it.task()?)),
        _ => None,
    })
}

/// Runs `command`, and kills it `delay` after its stderr has had `lines` lines, or a tenth of that
/// after it has begun to apply. Says whether it did.
fn strike(mut command: Command, (lines, delay): (usize, Duration)) -> bool {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    let applies = progress.by_ref().take(lines).any(|line| line.unwrap().contains("applying"));
    if lines < usize::MAX {
        std::thread::sleep(if applies { delay / 10 } else { delay });
        child.kill().unwrap();
    }
    child.wait().unwrap().code().is_none()
}

/// Sees a run through as a careful user would, and returns its files, how often it was killed,
/// and whether that happened while it was applying.
fn see_through(mut moment: impl FnMut() -> (usize, Duration)) -> (Vec<String>, usize, bool) {
    let (world, service) = with_service();
    world.file("a1", "first\n");
    let (model, mut kills) = (busy(&service), 0);
    let (mut recorded, mut torn) = (HashSet::new(), false);
    loop {
        let run = world.run(&["show", "last", "--json"]).json();
        let waiting = &run["waiting"][0];
        torn |= run["events"]
            .as_array()
            .and_then(|it| it.last())
            .is_some_and(|it| it["event"] == "applying");
        let has_happened =
            || bodies(&service).iter().any(|it| waiting["arguments"]["steps"][0][2] == **it);
        let command = match run["status"].as_str() {
            None => world.goal_command(&model, "the goal", &[]),
            Some("done") => break,
            Some("running") => world.command(&["resume", "last"]),
            Some("waiting") if waiting["kind"] == "unknown" && has_happened() => {
                world.command(&["reject", "last", "--reason", "it went through"])
            }
            Some("waiting") => world.command(&["approve", "last"]),
            Some(_) => panic!("{}", run["error"]),
        };
        let before = model.requests().len();
        kills += usize::from(strike(command, moment()));
        // What was on its way when the process died has time to arrive.
        std::thread::sleep(Duration::from_millis(30));
        for request in model.requests()[before..].iter().filter(|it| it.phase() == "execute") {
            assert!(
                !recorded.contains(&(request.task(), request.turn as u64)),
                "a reply was bought twice"
            );
        }
        for reply in
            world.run(&["show", "last", "--json"]).json()["events"].as_array().into_iter().flatten()
        {
            if reply["event"] == "replied" && reply["agent"] == "execute" {
                let task = reply["stream"].as_str().unwrap().split('/').nth(1).map(String::from);
                recorded.insert((task, reply["effect"].as_u64().unwrap() / 2));
            }
        }
    }
    let mut paid = bodies(&service);
    paid.sort();
    assert_eq!(paid, ["a", "b", "c"]);
    (world.snapshot().iter().map(|it| format!("{it:?}")).collect(), kills, torn)
}

/// `make crash` raises CRASH_POINTS to 200.
#[test]
fn a_run_that_is_killed_at_seeded_points_ends_as_an_undisturbed_one() {
    let wanted = std::env::var("CRASH_POINTS").map_or(20, |it| it.parse().unwrap());
    let (undisturbed, disturbances, _) = see_through(|| (usize::MAX, Duration::ZERO));
    assert_eq!((undisturbed.len(), disturbances), (36, 0));
    let (mut random, mut kills, mut has_torn_an_apply) = (fastrand::Rng::with_seed(1), 0, false);
    while kills < wanted || !has_torn_an_apply {
        assert!(kills < wanted + 500, "no kill fell within an apply");
        let (files, more, torn) =
            see_through(|| (random.usize(1..9), Duration::from_micros(random.u64(..6000))));
        assert_eq!(files, undisturbed);
        (kills, has_torn_an_apply) = (kills + more, has_torn_an_apply || torn);
    }
}

#[test]
fn a_cut_off_call_is_repeated_unasked_only_if_it_is_idempotent() {
    for (is_idempotent, code, sent) in [(false, 3, 1), (true, 0, 2)] {
        let (arrived, arrival) = std::sync::mpsc::channel();
        let first = std::sync::Mutex::new(Some(arrived));
        let service = Server::start(move |_| {
            let first = first.lock().unwrap().take();
            first.inspect(|it| (it.send(()), std::thread::sleep(Duration::from_secs(60))).1);
            respond(200, &[], "ok")
        });
        let (world, model) =
            (World::new(), calling(&[("probe_act", posting(&service.url("/"), "x"))]));
        world.install("probe", &["--host", &service.address.to_string()]);
        world.settings(&format!(
            "tools.probe_act = {{ verdict = 'allow', idempotent = {is_idempotent} }}"
        ));
        let child = spawn(&world, &model);
        arrival.recv_timeout(Duration::from_secs(60)).unwrap();
        kill(child);
        world.run(&["resume", "last"]).expect(code);
        assert_eq!(service.received().len(), sent);
    }
}

#[test]
fn cancel_and_ctrl_c_stop_a_run_in_the_middle_of_a_request_and_keep_its_work() {
    for by_signal in [false, true] {
        let world = World::new();
        let (model, moment) = stalling(
            |it| it.task().as_deref() == Some("b"),
            |it| {
                (it.phase() == "plan")
                    .then(|| plan([task("a", &[], None), task("b", &["a"], None)]))
            },
        );
        let mut child = spawn(&world, &model);
        moment.recv_timeout(Duration::from_secs(60)).unwrap();
        if by_signal {
            kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        } else {
            world.run(&["cancel", "last"]).expect(0).says("was cancelled").says("out.txt");
        }
        assert!(!child.wait().unwrap().success() && world.snapshot().is_empty());
        world.run(&["resume", "last"]).expect(0);
        world.run(&["cancel", "last"]).expect(2).says("is done");
        world.goal(&model, &[]).expect(3);
        world.run(&["cancel", "last"]).expect(0);
        world.run(&["approve", "last"]).expect(2).says("waits for nothing");
    }
}

#[test]
fn a_full_disk_stops_a_run_clearly_and_loses_nothing_that_was_recorded() {
    let world = World::with_tools();
    let large = |turn: usize| write(&format!("f{turn}"), &turn.to_string().repeat(300_000));
    let model = model(move |it| (it.phase() == "execute" && it.turn < 8).then(|| large(it.turn)));
    let script = format!(
        r#"cache=$(readlink $TACKROOM_HOME/cache)
        mount -t tmpfs -o size=64m disk $TACKROOM_HOME; ln -s $cache $TACKROOM_HOME/cache
        echo 'context_tokens = 10_000_000' >$TACKROOM_HOME/tackroom.toml
        $TACKROOM run goal --model compatible/x --base-url {} || true
        mount -o remount,size=$(( $(du -sk $TACKROOM_HOME | cut -f1) + 3000 ))k $TACKROOM_HOME
        if $TACKROOM approve last; then exit 9; fi
        mount -o remount,size=64m $TACKROOM_HOME
        $TACKROOM resume last"#,
        model.0.url("")
    );
    let output = world.program("unshare").args(["-Urm", "sh", "-ec", &script]).output().unwrap();
    Output::from(output).expect(0).says("disk is full");
    assert!(
        (0..8).all(|turn| world.read(format!("f{turn}")).is_some_and(|it| it.len() == 300_000))
    );
    assert!(
        model.requests().len() <= 14,
        "at most the reply that could not be recorded is bought again"
    );
}
