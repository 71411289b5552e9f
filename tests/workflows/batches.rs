//! `run --batch`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use super::{go, say};
use crate::support::{Model, Reply, World, assert_has};

const WORKFLOW: &str = r#"
start = "work"
accepts = "row"
agents.a = {}
schemas.row = { type = "object", required = ["name", "hands"], properties = { name.type = "string", hands.type = "number", shod.type = "boolean" } }
steps.work = { kind = "agent", agent = "a", input.name = "input.name", next = [{ to = "done", output = "output.summary" }] }
"#;

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn rows_overlap_within_the_bound_and_come_out_in_order() {
    let (world, now, most) = (World::new(), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let model = Model::start(move |request| {
        let name = request.input("name").unwrap();
        seen.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(if name == "0" { 1500 } else { 100 }));
        now.fetch_sub(1, SeqCst);
        say(name)
    });
    let rows: String =
        (0..8).map(|it| format!("{}\n", json!({ "name": it.to_string(), "hands": 1 }))).collect();
    world.file("rows.jsonl", rows);
    let output = go(&world, &model, WORKFLOW, &["--batch", "rows.jsonl", "--at-once", "3"])
        .expect(0)
        .says("[8/8]");
    assert_eq!(column(&output.json(), "output"), json!(["0", "1", "2", "3", "4", "5", "6", "7"]));
    assert!((2..=3).contains(&most.load(SeqCst)));
}

#[test]
fn a_bad_row_fails_alone_and_the_same_command_carries_on() {
    let (world, down) = (World::new(), Arc::new(AtomicBool::new(true)));
    let is_down = down.clone();
    let model = Model::start(move |request| match request.input("name").unwrap() {
        "Dun" if is_down.load(SeqCst) => Reply::error(400, &[], "not today"),
        name => say(name),
    });
    let batch = |rows: &str, flags: &[&str]| {
        go(
            world.file("rows.csv", rows),
            &model,
            WORKFLOW,
            &[&["--batch", "rows.csv"], flags].concat(),
        )
    };
    let rows = "name,hands\nBay,15\n\nRoan,tall\nDun,14\nGrey,1,2\nBay,15\n";
    let first = batch(rows, &[]).expect(1).json();
    assert_eq!(column(&first, "status"), json!(["done", "failed", "failed", "failed", "done"]));
    assert_eq!(column(&first, "line"), json!([2, 4, 5, 6, 7]));
    assert_has(first[1]["error"].as_str().unwrap(), "`hands` must be \"number\"");

    down.store(false, SeqCst);
    let mended = rows.replace("tall", "17").replace("1,2", "12");
    let second =
        batch(&mended, &[]).expect(0).says("2 of these were begun by an earlier batch").json();
    assert_eq!((&second[2]["id"], model.requests().len()), (&first[2]["id"], 6));
    assert_eq!(column(&second, "reused"), json!([true, false, false, false, true]));
    batch(&mended, &["--idempotency-key", "again"]).expect(0);
    assert_eq!(model.requests().len(), 11);
}

#[test]
fn a_batch_that_had_ended_runs_afresh_unless_it_is_asked_to_reuse_rows() {
    let world = World::new();
    let flow = "start = 's'\nsteps.s = { kind = 'tool', tool = 'shell_run', input.command = 'input.command', next = [{ to = 'done', output = 'output' }] }";
    let batch = |content: &str, flags: &[&str]| {
        world.file("notes", content).file("rows.csv", "command\ncat notes\n");
        let flags = [&["--batch", "rows.csv"], flags].concat();
        let mut rows = go(&world, &Model::start(|_| say("")), flow, &flags).expect(0).json();
        (rows[0]["output"].take(), rows[0]["reused"].take())
    };
    assert_eq!(batch("first", &[]), (json!("first"), json!(false)));
    assert_eq!(batch("second", &[]), (json!("second"), json!(false)));
    assert_eq!(batch("third", &["--reuse"]), (json!("second"), json!(true)));
}

#[test]
fn a_spreadsheets_file_reads_as_a_clean_one_or_says_why_not() {
    let (world, model) = (World::new(), Model::start(|_| say("ok")));
    let batch =
        |name: &str, rows: &[u8]| go(world.file(name, rows), &model, WORKFLOW, &["--batch", name]);
    let utf16: Vec<u8> = "\u{feff}name\thands\tshod\r\n007, Bay\t15.2\ttrue\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for rows in [
        "\u{feff}Name ; Hands;Shod;\r\n007, Bay; 15.2;TRUE;\r\n;;;\r\n".as_bytes(),
        b"name,hands,shod\r\"007, Bay\",15.2,true",
        &utf16,
    ] {
        assert_eq!(
            batch("a.CSV", rows).expect(0).json()[0]["input"],
            json!({ "name": "007, Bay", "hands": 15.2, "shod": true })
        );
    }
    batch("a.csv", b"Horses in May\nname,hands\nBay,1").expect(2).says("no title above it");
    batch("a.csv", b"name:,Horses,\nname,hands,age\nBay,1,2\nDun,3,4").expect(2).says("no title");
    batch("a.csv", b"name,name\nBay,1").expect(2).says("two columns");
    batch("a.csv", b"name,hands\n").expect(2).says("no rows");
    batch("a.csv", b"name,hands\nBay,1\n\"Roan,2\nDun,3\n")
        .expect(2)
        .says("a quote on line 3 is never closed");
    batch("a.json", b"[\n{}\n]").expect(2).says("one JSON object on each line");
    batch("a.jsonl", b"{\"name\": \"a\", \"hands\": 1}\n{oops\n")
        .expect(1)
        .says("1 done, 1 failed");
    world.run(&["run", "goal", "--batch", "a.jsonl"]).expect(2).says("no model is chosen");
}
