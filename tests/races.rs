//! Many who change one folder at the same time.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::mcp_server::Client;
use crate::support::{World, seeded};

/// Each row is a call.
const ROWS: &str = r#"
start = "s"
steps.s = { kind = "tool", call = "input", writes = true, next = [{ to = "done" }] }
"#;

fn shell(command: String) -> (&'static str, Value) {
    ("shell_run", json!({ "command": command }))
}

/// Sends all of `calls` before it reads any answer. Says which succeeded.
pub fn together(client: &mut Client, calls: &[(&str, Value)]) -> Vec<bool> {
    let mut begin = |(name, arguments): &(&str, Value)| {
        client.begin("tools/call", json!({ "name": name, "arguments": arguments }))
    };
    let ids: Vec<_> = calls.iter().map(&mut begin).collect();
    let replies: Vec<_> = ids.iter().map(|_| client.receive()).collect();
    let result = |id: u64| &replies.iter().find(|it| it["id"] == id).unwrap()["result"];
    ids.into_iter().map(|id| result(id).is_object() && result(id)["isError"] != true).collect()
}

/// The result of each row.
fn batch(world: &World, calls: &[(&str, Value)]) -> Vec<Value> {
    let row = |(tool, arguments): &(&str, Value)| json!({ "tool": tool, "arguments": arguments });
    let rows: String = calls.iter().map(|it| format!("{}\n", row(it))).collect();
    world.file("../rows.jsonl", rows).file("../rows.toml", ROWS);
    let flags = ["--workflow", "../rows.toml", "--batch", "../rows.jsonl", "--json"];
    serde_json::from_value(world.run(&[&["run", "rows"], &flags[..]].concat()).json()).unwrap()
}

#[test]
fn calls_that_are_sent_together_all_succeed_and_all_take_effect() {
    let world = World::new();
    let mut client = Client::start(&world, &["--built-in"], json!({}));
    for round in 0..30 {
        world.file("list", "old0\nold1\nold2\nold3\n");
        let edit =
            |n| json!({ "path": "list", "old": format!("old{n}"), "new": format!("new{n}") });
        assert_eq!(
            together(&mut client, &[0, 1, 2, 3].map(|n| ("files_edit", edit(n)))),
            [true; 4]
        );
        assert_eq!(world.read("list").unwrap(), "new0\nnew1\nnew2\nnew3\n");

        let write = |n| json!({ "path": format!("{round}/deep/{n}"), "content": "hay" });
        assert_eq!(
            together(&mut client, &[0, 1, 2, 3].map(|n| ("files_write", write(n)))),
            [true; 4]
        );
        assert_eq!(World::snapshot_of(&world.workspace.join(round.to_string())).len(), 5);
    }
}

#[test]
fn rows_that_append_to_one_file_all_leave_their_line() {
    let world = World::new();
    for round in 1..=24 {
        let rows = batch(
            &world,
            &["a", "b", "c", "same", "same", "d"].map(|it| shell(format!("echo {it} >> log"))),
        );
        assert!(rows.iter().all(|it| it["status"] == "done"), "{rows:?}");
        let log = world.read("log").unwrap();
        assert_eq!((log.lines().count(), log.matches("same").count()), (6 * round, 2 * round));
    }
}

#[test]
fn rows_that_edit_different_parts_of_one_file_are_all_merged() {
    let world = World::new();
    let text = |state: &str| (0..24).map(|n| format!("{n} {state}\n\n")).collect::<String>();
    let edit =
        |n| json!({ "path": "list", "old": format!("\n{n} old"), "new": format!("\n{n} new") });
    world.file("list", format!("\n{}", text("old")));
    let rows = batch(&world, &Vec::from_iter((0..24).map(|n| ("files_edit", edit(n)))));
    assert!(rows.iter().all(|it| it["status"] == "done"), "{rows:?}");
    assert_eq!(world.read("list").unwrap(), format!("\n{}", text("new")));
}

#[test]
fn rows_that_count_up_are_done_only_if_they_counted() {
    let world = World::new();
    let rows =
        batch(world.file("n", "0\n"), &vec![shell("echo $(( $(cat n) + 1 )) > n".into()); 16]);
    let done = rows.iter().filter(|it| it["status"] == "done").count();
    assert_eq!(world.read("n").unwrap(), format!("{done}\n"));
}

/// The lines of each file.
type Files = BTreeMap<String, Vec<String>>;

#[derive(Clone, Debug)]
enum Change {
    Write {
        file: String,
        lines: Vec<String>,
    },
    Edit {
        file: String,
        old: String,
        new: String,
    },
    Append {
        file: String,
        line: String,
    },
    Rename {
        from: String,
        to: String,
    },
    Delete {
        file: String,
    },
    /// Takes back the edit that `run` made.
    Undo {
        run: String,
        file: String,
        old: String,
        new: String,
    },
}

impl Change {
    /// Every line that it brings in has `tag`, and so is unlike any other.
    fn new(choice: [usize; 3], tag: &str, files: &Files, edits: &mut Vec<Self>) -> Self {
        let [file, other] = [1, 2].map(|it| format!("f{}", choice[it] % 3));
        let old = files.get(&file).map(|lines| lines[choice[2] % lines.len()].clone());
        match (choice[0], old) {
            (0 | 1, _) if let Some(undo) = edits.pop() => undo,
            (0..=4, Some(old)) => Self::Edit { file, old, new: format!("{tag}x") },
            (5, _) => Self::Append { file, line: format!("{tag}x") },
            (6, _) if file != other => Self::Rename { from: file, to: other },
            (7, _) => Self::Delete { file },
            _ => Self::Write { file, lines: (0..6).map(|n| format!("{tag}n{n}x")).collect() },
        }
    }

    fn call(&self) -> (&'static str, Value) {
        match self {
            Self::Write { file, lines } => {
                ("files_write", json!({ "path": file, "content": lines.join("\n") + "\n" }))
            }
            Self::Edit { file, old, new } => {
                ("files_edit", json!({ "path": file, "old": old, "new": new }))
            }
            Self::Append { file, line } => shell(format!("echo {line} >> {file}")),
            Self::Rename { from, to } => shell(format!("mv {from} {to}")),
            Self::Delete { file } => shell(format!("rm -f {file}")),
            Self::Undo { .. } => unreachable!("only the command line can undo"),
        }
    }

    /// What it does when it is alone, if it can succeed.
    fn made_to(&self, mut files: Files) -> Option<Files> {
        match self.clone() {
            Self::Write { file, lines } => _ = files.insert(file, lines),
            Self::Edit { file, old, new } => {
                *files.get_mut(&file)?.iter_mut().find(|it| **it == old)? = new
            }
            Self::Append { file, line } => files.entry(file).or_default().push(line),
            Self::Rename { from, to } => {
                _ = files.remove(&from).map(|lines| files.insert(to, lines))?
            }
            Self::Delete { file } => _ = files.remove(&file),
            Self::Undo { file, old, new, .. } => {
                let line =
                    files.get_mut(&file)?.iter_mut().find(|it| **it == new || **it == old)?;
                *line = old;
            }
        }
        Some(files)
    }
}

/// Whether `changes`, one after the other in some order, turn `before` into `after`.
fn is_serial(before: &Files, changes: &[&Change], after: &Files) -> bool {
    let mut states = HashSet::from([(0u32, before.clone())]);
    for _ in changes {
        let next = |(made, files): &(u32, Files)| {
            let left = changes.iter().enumerate().filter(|(index, _)| made & (1 << index) == 0);
            let step = |(index, it): (usize, &&Change)| {
                Some((made | (1 << index), it.made_to(files.clone())?))
            };
            left.filter_map(step).collect::<Vec<_>>()
        };
        states = states.iter().flat_map(next).collect();
    }
    states.iter().any(|(_, files)| files == after)
}

fn files_in(world: &World) -> Files {
    let lines =
        |name: &std::path::Path| world.read(name).unwrap().lines().map(String::from).collect();
    world.snapshot().into_keys().map(|name| (name.display().to_string(), lines(&name))).collect()
}

/// Whether a change succeeded, and its run if that is known.
type Outcome = (bool, Option<String>);

fn by_process(world: &World, change: &Change) -> Outcome {
    if let Change::Undo { run, .. } = change {
        return (world.run(&["undo", run]).code == 0, None);
    }
    let (tool, arguments) = change.call();
    let output = world.call(tool, arguments);
    (output.code == 0, output.json()["id"].as_str().map(String::from))
}

/// Three changes go to processes, three to a batch, and two to each client.
fn all_at_once(world: &World, clients: &mut [Client], changes: &[Change]) -> Vec<Outcome> {
    std::thread::scope(|scope| {
        let mut parts = Vec::new();
        for change in &changes[..3] {
            parts.push(scope.spawn(|| vec![by_process(world, change)]));
        }
        parts.push(scope.spawn(|| {
            let rows = batch(world, &Vec::from_iter(changes[3..6].iter().map(Change::call)));
            rows.iter()
                .map(|it| (it["status"] == "done", it["id"].as_str().map(String::from)))
                .collect()
        }));
        for (client, own) in clients.iter_mut().zip(changes[6..].chunks(2)) {
            parts.push(scope.spawn(move || {
                // A process takes some time to start, and these must meet it.
                std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..120)));
                let calls: Vec<_> = own.iter().map(Change::call).collect();
                together(client, &calls).into_iter().map(|succeeded| (succeeded, None)).collect()
            }));
        }
        parts.into_iter().flat_map(|it| it.join().unwrap()).collect()
    })
}

fn play(world: &World, rounds: &[Vec<[usize; 3]>]) -> Result<(), TestCaseError> {
    let mut clients = [(); 2].map(|()| Client::start(world, &["--built-in"], json!({})));
    let mut undos = Vec::new();
    for (round, choices) in rounds.iter().enumerate() {
        let before = files_in(world);
        let change = |(index, choice): (usize, &[usize; 3])| {
            let undos = if index < 3 { &mut undos } else { &mut Vec::new() };
            Change::new(*choice, &format!("r{round}c{index}"), &before, undos)
        };
        let changes: Vec<_> = choices.iter().enumerate().map(change).collect();
        let mut succeeded = Vec::new();
        for (change, (is_done, run)) in
            changes.iter().zip(all_at_once(world, &mut clients, &changes))
        {
            succeeded.extend(is_done.then_some(change));
            if let (true, Some(run), Change::Edit { file, old, new }) =
                (is_done, run, change.clone())
            {
                undos.push(Change::Undo { run, file, old, new });
            }
        }
        let after = files_in(world);
        prop_assert!(!succeeded.is_empty(), "all of these failed: {changes:?}");
        prop_assert!(
            is_serial(&before, &succeeded, &after),
            "{before:?}\n{succeeded:#?}\n{after:?}"
        );
    }
    Ok(())
}

#[test]
fn the_folder_ends_as_after_some_serial_order_of_what_succeeded() {
    let round = prop::collection::vec([0..9usize, 0..3, 0..60], 10);
    let rounds = prop::collection::vec(round, 6).no_shrink();
    let result = seeded(3).run(&rounds, |rounds| {
        let (world, is_over) = (World::new(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    world.run(&["gc", "--yes"]).expect(0);
                }
            });
            let played = scope.spawn(|| play(&world, &rounds)).join();
            is_over.store(true, SeqCst);
            played.unwrap()
        })
    });
    result.unwrap();
}
