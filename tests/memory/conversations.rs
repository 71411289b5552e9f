//! Long results, and long conversations.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::script::submit;
use crate::support::{Model, Output, Reply, Request, World, assert_has, assert_lacks, call};
use crate::workflows::{events, say};

const CONSTRAINT: &str = "Never move the grey mare";

fn is_summary(request: &Request) -> bool {
    request.system.starts_with("You write the summary")
}

fn summary() -> Reply {
    submit(
        json!({ "facts": ["the hay is counted"], "decisions": [], "open_questions": [], "dead_ends": ["the loft"] }),
    )
}

/// Writes a file in each of `turns` replies, however often its conversation starts anew.
pub fn labourer(
    turns: usize,
    refuse: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> Model {
    let done = AtomicUsize::new(0);
    Model::start(move |request| match refuse(request) {
        Some(reply) => reply,
        None if is_summary(request) => summary(),
        None => match done.fetch_add(1, SeqCst) {
            0 => call("ask_user", json!({ "question": "Which barn?" })),
            turn if turn < turns => call(
                "files_write",
                json!({ "path": "tally", "content": format!("{turn} {}", "bale ".repeat(100)) }),
            ),
            _ => say("counted"),
        },
    })
}

pub fn labour(world: &World, model: &Model) -> Output {
    Output::from(world.goal_command(model, CONSTRAINT, &["--workflow", "quick"]).output().unwrap())
        .expect(3);
    world.run(&["answer", "last", "the red one", "--json"])
}

#[test]
fn five_hundred_turns_stay_within_the_budget_and_keep_the_first_constraint() {
    let (world, model) = (World::new(), labourer(500, |_| None));
    world.settings("context_tokens = 8000\nagents.assistant.max_turns = 501");
    labour(&world, &model).expect(0);
    let (summaries, work): (Vec<_>, Vec<_>) = model.requests().into_iter().partition(is_summary);
    assert_eq!(work.len(), 501);
    // A token for every four bytes, and a third on top for the wire format.
    assert!(work.iter().chain(&summaries).all(|it| it.raw.len() < 8000 * 4 * 4 / 3));
    let last = work.last().unwrap();
    assert_eq!((&last.system, &last.said[0]), (&work[0].system, &work[0].said[0]));
    for kept in [CONSTRAINT, "the red one", "the loft"] {
        assert_has(&last.raw, kept);
    }
    let messages =
        |it: &Request| it.raw.parse::<Value>().unwrap()["messages"].as_array().unwrap().clone();
    let rewritten =
        work.windows(2).filter(|pair| !messages(&pair[1]).starts_with(&messages(&pair[0]))).count();
    assert!(rewritten > 5 && rewritten == events(&world, "compacted").len());
    assert_has(&summaries.last().unwrap().said[0], "the hay is counted");
}

#[test]
fn an_overflow_is_met_with_a_summary_that_resuming_does_not_ask_for_again() {
    let (world, outages) = (World::new(), AtomicUsize::new(0));
    let model = labourer(60, move |request| match request.raw.len() {
        20_000.. => {
            Some(Reply::error(400, &[], "This model's maximum context length is 5000 tokens"))
        }
        _ if request.raw.contains("55 bale") && outages.fetch_add(1, SeqCst) == 0 => {
            Some(Reply::error(400, &[], "not now"))
        }
        _ => None,
    });
    world.settings("agents.assistant.max_turns = 100");
    labour(&world, &model).expect(1).says("not now");
    let (before, compacted) = (model.requests(), events(&world, "compacted"));
    assert!(
        compacted.len() > 1
            && compacted[0]["overflowed"] == true
            && compacted[1]["overflowed"] == false
    );
    world.run(&["resume", "last"]).expect(0);
    assert_eq!(model.requests()[before.len()].raw, before.last().unwrap().raw);
    assert!(events(&world, "restarted").is_empty());
    world.run(&["replay", "last"]).expect(0);
}

#[test]
fn a_long_result_is_cut_and_can_be_read_on_by_its_handle() {
    let world = World::new();
    world
        .settings("context_tokens = 6000")
        .file("log", format!("START{0}MIDDLE{0}END", "é".repeat(5000)));
    let model = Model::start(|request| match request.turn {
        0 => call("files_read", json!({ "path": "log" })),
        1 => call("result_read", json!({ "handle": 1, "offset": 10_000 }))
            .and("result_read", json!({ "handle": 9, "offset": 0 })),
        _ => say("read"),
    });
    world.goal(&model, &["--workflow", "quick"]).expect(0);
    let results = &model.requests()[2].results;
    assert!(
        results[0].starts_with("START") && results[0].ends_with("END") && results[0].len() < 6000
    );
    assert_has(&results[0], "handle 1, offset 2999");
    assert_lacks(&results[0], "MIDDLE");
    assert_has(&results[1], "MIDDLE");
    assert_has(&results[2], "No result has the handle 9");

    let shown = world.run(&["show", "last", "--context", "--json"]).expect(0).json();
    let tokens = |request: usize, part: &str| shown[request][part].as_u64().unwrap();
    let parts = ["instructions", "skills", "tools", "artifacts", "memory", "history"];
    assert_eq!(parts.iter().map(|part| tokens(2, part)).sum::<u64>(), 100);
    assert!(tokens(0, "history") == 0 && tokens(0, "tools") > 30 && tokens(2, "history") > 30);
}

#[test]
fn an_input_that_cannot_fit_fails_before_anything_is_spent() {
    let (world, model) = (World::new(), Model::start(|_| say("")));
    world
        .settings("context_tokens = 100")
        .goal(&model, &["--workflow", "quick"])
        .expect(1)
        .says("may use 100 (context_tokens)");
    assert!(model.requests().is_empty());
}
