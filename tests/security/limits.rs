//! Tools that use too much, or crash.

use serde_json::json;

use crate::skills::{add_wat, component};
use crate::support::{World, assert_has};

#[test]
fn spinning_and_sleeping_end_at_the_time_limit() {
    let world = World::with_probe(&["--write"]);
    world.settings("limits.call_seconds = 0.5");
    world.stopped(&["greed", "spin", "0"], "time limit of 0.5 s");
    world.stopped(&["greed", "sleep", "600000"], "time limit of 0.5 s");
    let nap = json!({ "steps": [["greed", "sleep", "700"]] }).to_string();
    world.run(&["call", "probe_act", &nap, "--timeout", "20"]).expect(0);
}

#[test]
fn the_default_limits_stop_greed_and_allow_ordinary_use() {
    let world = World::with_probe(&["--write"]);
    for (what, too_much, why, fine) in [
        ("memory", "3000", "more than 256 MiB of memory", "100"),
        ("result", "17", "returned more than 16 MiB", "1"),
        ("handles", "5000", "more than 512 handles", "100"),
        ("random", "64", "was stopped", "1"),
        ("recurse", "100000000", "was stopped", "100"),
    ] {
        world.stopped(&["greed", what, too_much], why);
        world.allowed(&["greed", what, fine]);
    }
    world.stopped(&["resize", "a.txt", "2000000000"], "wrote more than 512 MiB");
    world.stopped(&["write-at", "sparse", "2000000000", "x"], "wrote more than 512 MiB");
    world.stopped(&["write-at", "sparse", &u64::MAX.to_string(), "x"], "wrote more than 512 MiB");
    let flood = world.probe(&[&["greed", "headers", "1000"]]).output;
    assert!(flood.code == 1 || flood.stdout.contains("error: "), "{flood:?}");
}

#[test]
fn writing_is_limited_in_bytes_and_files_and_leaves_no_scratch() {
    let world = World::with_probe(&["--write"]);
    world.settings("[limits]\nwrite_mib = 4\nwrite_files = 50");
    world.stopped(&["greed", "disk", "2000"], "wrote more than 4 MiB");
    world.stopped(&["greed", "files", "2000"], "changed more than 50 files");
    assert_eq!(world.home.join("tmp").read_dir().unwrap().count(), 0);
    world.allowed(&["greed", "disk", "3"]);
    world.allowed(&["greed", "files", "40"]);
}

#[test]
fn a_crash_shows_its_message_and_the_end_of_a_bounded_log() {
    let world = World::with_probe(&["--write"]);
    world.stopped(&["panic", "the reason why"], "the reason why");
    world.stopped(&["exit"], "exited with status 0 instead of returning");
    let noisy = world
        .probe(&[&["greed", "log", "50"], &["panic", "last words"]])
        .output
        .expect(1)
        .says("last words");
    assert!(noisy.stdout.len() < 20_000);
    world
        .settings("limits.result_mib = 1")
        .probe(&[&["say", &"x".repeat(2 << 20)]])
        .output
        .expect(1)
        .says("larger than 1 MiB");
}

#[test]
fn memories_and_tables_are_summed() {
    let world = World::new();
    let holding = |items: &str, copies| {
        format!("(core module $big {items}){}", "(core instance (instantiate $big))".repeat(copies))
    };
    for (name, held, outcome) in [
        ("two", holding("(memory 1600)", 2), "\"ok\": true"),
        ("three", holding("(memory 1600)", 3), "more than 256 MiB"),
        ("both", holding("(memory 4090) (table 100000 funcref)", 1), "more than 256 MiB"),
        ("table", holding("(table 1000000000 funcref)", 1), "a table of more than"),
        ("many", holding("(memory 1)", 5), "resource limit exceeded"),
        ("endless", holding("(func $f (loop br 0)) (start $f)", 1), "time limit"),
    ] {
        add_wat(&world, name, &component(&held)).expect(0);
        world.run(&["call", &format!("{name}_run"), "--json", "--timeout", "1"]).says(outcome);
    }
}

#[test]
fn malformed_values_fail_the_call_and_not_the_host() {
    let world = World::new();
    let returning = |pointer: &str, length: &str| {
        format!(
            r#"(component
                (core module $m
                    (memory (export "memory") 1)
                    (data (i32.const 0) "{pointer}{length}\ff\fe")
                    (func (export "run") (result i32) i32.const 0))
                (core instance $i (instantiate $m))
                (func (export "run") (result string) (canon lift (core func $i "run") (memory (core memory $i "memory")))))"#
        )
    };
    for (name, wat) in [
        ("not-utf8", returning(r"\08\00\00\00", r"\02\00\00\00")),
        ("wild", returning(r"\f0\ff\ff\ff", r"\00\01\00\00")),
    ] {
        add_wat(&world, name, &wat).expect(0);
        world.call(&format!("{name}_run"), json!({})).expect(1).says("was stopped");
    }

    let stray_flags = r#"(component
        (type $f (flags "a" "b")) (import "set" (type $g (eq $f)))
        (core module $m (func (export "run") (result i32) i32.const -1))
        (core instance $i (instantiate $m))
        (func (export "run") (result $g) (canon lift (core func $i "run"))))"#;
    add_wat(&world, "flags", stray_flags).expect(0);
    assert_eq!(world.call("flags_run", json!({})).expect(0).json()["output"], json!(["a", "b"]));
}

#[test]
fn an_instance_made_ahead_is_fresh_and_under_the_policy_of_its_call() {
    // It is as large as an interpreter, counts its calls, and tries the network in `run` or as it starts.
    let large = |start: &str, run: &str| {
        format!(
            r#"(component $c
            (import "wasi:sockets/network@0.2.0" (instance $types (export "network" (type (sub resource)))))
            (alias export $types "network" (type $network))
            (import "wasi:sockets/instance-network@0.2.0" (instance $sockets
                (alias outer $c $network (type $outer)) (export "network" (type $own (eq $outer)))
                (export "instance-network" (func (result (own $own))))))
            (core func $connect (canon lower (func $sockets "instance-network")))
            (core module $m (import "" "connect" (func $connect (result i32))) (memory 100)
                (func $try (drop (call $connect))) {start}
                (func (export "run") (result i32) {run}
                    (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
                    (i32.load (i32.const 0))))
            (core instance $i (instantiate $m (with "" (instance (export "connect" (func $connect))))))
            (func (export "run") (result u32) (canon lift (core func $i "run"))))"#
        )
    };
    let world = World::new();
    add_wat(&world, "late", &large("", "(call $try)")).expect(0);
    add_wat(&world, "early", &large("(start $try)", "")).expect(0);
    let (host, runtime) = (world.host(), tackroom::runtime().build().unwrap());
    let [roomy, tight] = [256, 5].map(|memory_mib| {
        let mut settings = tackroom::Settings::default();
        settings.limits.memory_mib = memory_mib;
        host.session(&world.workspace, settings, tackroom::Offer::Everything).unwrap()
    });
    for tool in ["late_run", "early_run"].repeat(3) {
        let [first, second, third] = [&roomy, &roomy, &tight].map(|session| {
            runtime.block_on(session.call(tool, json!({}))).unwrap().outcome().unwrap().clone()
        });
        for outcome in [first, second] {
            assert_eq!(outcome.value, 1);
            assert_has(&outcome.notes.concat(), "raw socket");
        }
        assert_has(&third.text(), "more than 5 MiB");
    }
}

#[test]
fn a_full_pool_queues_and_no_call_sees_anothers_memory() {
    let world = World::with_probe(&[]);
    let host = world.host();
    let session =
        host.session(&world.workspace, Default::default(), tackroom::Offer::Everything).unwrap();
    let steps = json!({ "steps": [["greed", "residue", "12345"], ["greed", "sleep", "50"]] });
    tackroom::runtime().build().unwrap().block_on(async {
        // Calls that are dropped midway must give their slots back.
        let dropped = (0..400).map(|_| {
            tokio::time::timeout(
                std::time::Duration::from_millis(10),
                session.call("probe_act", steps.clone()),
            )
        });
        futures::future::join_all(dropped).await;
        for report in
            futures::future::join_all((0..400).map(|_| session.call("probe_act", steps.clone())))
                .await
        {
            assert_eq!(report.unwrap().outcome().unwrap().value, json!(["0", ""]));
        }
    });
}
