//! Data folders that releases wrote. Each must open, whole, in every later one.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::script::*;
use crate::support::{Model, Output, World, call, guest};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored")
}

/// Runs hold absolute paths, so the world is mounted in the same place each time.
fn run(world: &World, arguments: &[&str]) -> Output {
    let mut command = world.program("bwrap");
    command.args(["--dev-bind", "/", "/", "--bind"]).arg(world.outside("")).args([
        "/mnt",
        "--chdir",
        "/mnt/project",
    ]);
    command
        .env("TACKROOM_HOME", "/mnt/home")
        .arg(env!("CARGO_BIN_EXE_tackroom"))
        .args(arguments)
        .output()
        .unwrap()
        .into()
}

fn unpack(archive: &Path) -> World {
    let world = World::with_own_cache();
    let mut tar = world.program("tar");
    tar.arg("-xzf").arg(archive).args(["--no-same-owner", "-C", ".."]);
    Output::from(tar.output().unwrap()).expect(0);
    world
}

/// Writes a file, asks a question, and then uses the skill and memory.
fn script() -> Model {
    model(|request| match (request.phase(), request.input("goal"), request.turn) {
        ("execute", Some("ask"), 0) => Some(
            write("before.txt", "staged").and("ask_user", json!({ "question": "Which horse?" })),
        ),
        ("execute", Some("ask"), 1) => Some(
            call("echo_echo", json!({ "input": "neigh" }))
                .and("memory_recall", json!({ "query": "oats" })),
        ),
        ("execute", Some("ask"), 2) => Some(write("after.txt", &request.results[1..].join(" "))),
        _ => None,
    })
}

#[test]
fn each_releases_folder_opens_and_its_waiting_run_finishes() {
    let archives: Vec<_> = folder()
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| it.extension().unwrap() == "gz")
        .collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let (world, model) = (unpack(&archive), script());
        run(&world, &["call", "echo_echo", r#"{"input": "whinny"}"#]).expect(0).says("whinny");
        run(&world, &["gc", "--yes"]).expect(0);
        let runs = run(&world, &["runs", "--json"]).expect(0).json();
        let [waiting, done] = [0, 1].map(|it| runs[it]["id"].as_str().unwrap());
        run(&world, &["replay", done]).expect(0);
        run(&world, &["undo", done]).expect(0);
        run(&world, &["experience", "cases"]).says("succeeded");
        run(&world, &["resume", waiting, "--base-url", &model.0.url("")])
            .expect(3)
            .says("Which horse?");
        run(&world, &["answer", waiting, "the grey"]).expect(0);

        let after = world.read("after.txt").unwrap();
        assert!(after.starts_with("the grey neigh") && after.contains("two scoops"), "{after}");
        assert_eq!(
            (world.read("before.txt").as_deref(), world.read("out.txt")),
            (Some("staged"), None)
        );
        assert_eq!(
            (
                model.requests()[0].turn,
                &run(&world, &["cost", "--json"]).json()["total"]["requests"]
            ),
            (1, &json!(14))
        );
        let events = run(&world, &["show", waiting, "--json"]).expect(0).json()["events"].take();
        let count = |key: &str, value: &str| {
            events.as_array().unwrap().iter().filter(|it| it[key] == value).count()
        };
        assert_eq!((count("tool", "files_write"), count("event", "restarted")), (2, 0));
    }
}

#[test]
fn native_code_from_an_earlier_wasmtime_is_never_loaded() {
    let world = unpack(&folder().join("0.1.0-with-cache.tar.gz"));
    let cached = || World::snapshot_of(&world.home.join("cache")).into_keys();
    let echo = || run(&world, &["call", "echo_echo", r#"{"input": "whinny"}"#]).expect(0);
    let stale: Vec<_> = cached().collect();
    echo().says("Compiling the skill").says("whinny");
    let fresh = cached().find(|it| !stale.contains(it)).unwrap();

    // Not even under the name that this build gives its own code for that component.
    let digest = |entry: &Path| entry.to_str().unwrap()[..64].to_owned();
    let planted = stale.iter().find(|it| digest(it) == digest(&fresh)).unwrap();
    let [planted, entry] = [planted, &fresh].map(|it| world.home.join("cache").join(it));
    let compiled = std::fs::read(&entry).unwrap();
    std::fs::copy(planted, &entry).unwrap();
    echo().says("Compiling the skill").says("whinny");
    assert!(std::fs::read(&entry).unwrap() == compiled);
}

#[test]
#[ignore = "it writes into the source tree. CONTRIBUTING.md says when"]
fn write_this_releases_folder() {
    let (world, model) = (World::with_own_cache(), script());
    std::fs::copy(guest("echo"), world.outside("echo.wasm")).unwrap();
    // In the place of the two largest built-in skills too, which runs would otherwise pin.
    for name in ["echo", "shell", "web"] {
        run(&world, &["skill", "add", "/mnt/echo.wasm", "--name", name, "--yes"]).expect(0);
    }
    run(&world, &["memory", "add", "--fact", "The grey gets two scoops of oats."]).expect(0);
    for (goal, code) in [("write", 0), ("ask", 3)] {
        run(
            &world,
            &[
                "run",
                goal,
                "--approve-plan",
                "--model",
                "compatible/scripted",
                "--base-url",
                &model.0.url(""),
            ],
        )
        .expect(code);
    }
    run(&world, &["gc", "--yes"]).expect(0);
    let archive = folder().join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"));
    let flags = ["--numeric-owner", "--exclude=*-shm", "-C", "..", "home", "project"];
    assert!(!archive.exists(), "a released folder is never written again");
    Output::from(world.program("tar").arg("-czf").arg(archive).args(flags).output().unwrap())
        .expect(0);
}
