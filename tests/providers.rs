//! Each provider's wire format, and what goes wrong with models.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Model, Output, Reply, World, assert_has, assert_lacks, call};

const KEY: &str = "sk-test-0123456789";
const PROVIDERS: [(&str, &str, &str); 6] = [
    ("anthropic", "ANTHROPIC_API_KEY", "x-api-key"),
    ("openai", "OPENAI_API_KEY", "authorization"),
    ("gemini", "GEMINI_API_KEY", "x-goog-api-key"),
    ("deepseek", "DEEPSEEK_API_KEY", "authorization"),
    ("ollama", "OLLAMA_API_KEY", "authorization"),
    ("compatible", "TACKROOM_API_KEY", "authorization"),
];

fn world_with_keys() -> World {
    let mut world = World::new();
    world
        .environment
        .extend(PROVIDERS.map(|(name, variable, _)| (variable.into(), format!("{KEY}-{name}"))));
    world
}

fn run(world: &World, model: &Model, provider: &str, flags: &[&str]) -> Output {
    world.goal(model, &[&["--model", &format!("{provider}/scripted")], flags].concat())
}

#[test]
fn the_main_job_works_in_every_format_and_no_conversation_leaks_into_another() {
    let phases = ["research", "plan", "execute", "verify"];
    for (provider, _, header) in PROVIDERS {
        let world = world_with_keys();
        phases.iter().for_each(|phase| _ = world.file(phase, format!("READ-BY-{phase}")));
        let model = Model::start(|request| {
            let phase = request.phase();
            let reply = match (phase, request.turn) {
                (_, 0) => call("files_read", json!({ "path": phase })).and("files_list", json!({})),
                ("execute", 1) => write("out.txt", "done\n"),
                _ => smooth(request),
            };
            Reply {
                text: format!("SAID-BY-{phase}"),
                reasoning: Some(format!("THOUGHT-BY-{phase}")),
                ..reply
            }
        });

        run(&world, &model, provider, &[]).expect(3);
        assert!(model.openings("execute").is_empty() && world.read("out.txt").is_none());
        let report = world.run(&["approve", "last", "--json"]).expect(0).json();
        assert_eq!(world.read("out.txt").unwrap(), "done\n", "{provider}");

        let requests = model.requests();
        let count = requests.len() as u64;
        assert_eq!(
            report["usage"],
            json!({ "input": 100 * count, "output": 10 * count, "cache_read": 40 * count, "cache_write": 0 }),
            "{provider}"
        );
        for request in &requests {
            let own = request.phase();
            phases
                .iter()
                .filter(|it| **it != own)
                .for_each(|other| assert_lacks(&request.raw, &format!("-BY-{other}")));
            if request.turn == 0 {
                assert_lacks(&request.raw, "-BY-");
                continue;
            }
            assert_eq!(request.results[0], format!("READ-BY-{own}"), "{provider}");
            assert_has(&request.results[1], "verify (14 bytes)");
            let reasoning = match provider {
                "anthropic" => format!(
                    r#"{{"type":"thinking","thinking":"THOUGHT-BY-{own}","signature":"signed-THOUGHT-BY-{own}"}},{{"type":"redacted_thinking","data":"redacted-THOUGHT-BY-{own}"}}"#
                ),
                "openai" => format!(r#""encrypted_content":"signed-THOUGHT-BY-{own}""#),
                "gemini" => format!(r#""thoughtSignature":"signed-THOUGHT-BY-{own}""#),
                "ollama" => format!(r#""reasoning":"THOUGHT-BY-{own}""#),
                _ => format!(r#""reasoning_content":"THOUGHT-BY-{own}""#),
            };
            assert_eq!(
                request.raw.matches(&reasoning).count(),
                request.turn,
                "{provider}: {}",
                request.raw
            );
        }
        for received in model.0.received() {
            assert_has(received.headers[header].to_str().unwrap(), &format!("{KEY}-{provider}"));
        }
    }
}

#[test]
fn a_models_mistakes_are_put_back_to_it_in_every_format() {
    for (provider, ..) in PROVIDERS {
        let world = world_with_keys();
        let model = model(|request| match (request.phase(), request.turn) {
            ("execute", 0) => Some(Reply {
                calls: vec![("files_write".into(), r#"{"path": "a"#.into())],
                ..Reply::default()
            }),
            ("execute", 1) => Some(call("file_read", json!({}))),
            ("execute", 2) => Some(Reply { text: "All done!".into(), ..Reply::default() }),
            ("execute", 3) => Some(Reply::default()),
            ("execute", 4) => Some(Reply { truncated: true, ..write("cut-off.txt", "half") }),
            _ => None,
        });
        run(&world, &model, provider, &["--approve-plan"]).expect(0);
        let last = model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap();
        assert!(
            last.results[0].contains("valid JSON object")
                || last.results[0].contains("required property"),
            "{provider}"
        );
        assert_has(&last.results[1], "Did you mean `files_read`?");
        assert_has(&last.results[2], "hit the output limit");
        assert_eq!(
            last.said.iter().filter(|it| it.contains("called no tool")).count(),
            2,
            "{provider}"
        );
        assert!(world.snapshot().is_empty());
    }
}

#[test]
fn passing_trouble_is_retried_in_every_format() {
    for (provider, ..) in PROVIDERS {
        let (world, seen) = (world_with_keys(), AtomicUsize::new(0));
        let model = model(move |request| match seen.fetch_add(1, SeqCst) {
            0 => Some(Reply { broken_off: true, ..smooth(request) }),
            1 => Some(Reply::error(529, &[("retry-after-ms", "5")], "overloaded")),
            _ => None,
        });
        run(&world, &model, provider, &[]).expect(3).says("broke off").says("HTTP 529: overloaded");
        assert_eq!(model.openings("research").len(), 3, "{provider}");
    }
}

#[test]
fn retry_after_is_honoured() {
    let first = Mutex::new(None);
    let model = model(move |_| {
        let mut first = first.lock().unwrap();
        let Some(refused) = *first else {
            *first = Some(Instant::now());
            return Some(Reply::error(429, &[("retry-after", "1")], "slow down"));
        };
        assert!(refused.elapsed() >= Duration::from_secs(1));
        None
    });
    World::new().goal(&model, &[]).expect(3);
}

#[test]
fn lasting_trouble_gives_one_sentence_on_what_to_do() {
    let world = world_with_keys();
    for (status, wait, message, advice, tries) in [
        (401, None, "bad key sk-test-0123456789-anthropic", "check ANTHROPIC_API_KEY", 1),
        (404, None, "model: scripted", "does not know the model `scripted`", 1),
        (429, None, "insufficient_quota", "out of credit", 1),
        (429, Some("Fri, 31 Dec 2100 00:00:00 GMT"), "later", "resume the run after that", 1),
        (400, None, "prompt is too long", "larger context", 1),
        (500, Some("0"), "oops", "failed 6 times", 6),
    ] {
        let model = Model::start(move |_| {
            Reply::error(status, wait.map(|it| ("retry-after", it)).as_slice(), message)
        });
        let output = run(&world, &model, "anthropic", &[]).expect(1);
        let error = output.json()["error"].as_str().unwrap().to_owned();
        assert_has(&error, advice);
        assert!(!error.contains('\n') && !error.contains(". "), "{error}");
        assert_lacks(&(output.all() + &world.run(&["show", "last", "--json"]).all()), KEY);
        assert_eq!(model.requests().len(), tries);
    }
}

#[test]
fn a_run_whose_server_is_dead_says_so_and_can_be_resumed_elsewhere() {
    let world = World::new();
    // Bound and not listening, so connections are refused and no other test can take the port.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/v1", dead.local_addr().unwrap());
    let flags =
        ["run", "the goal", "--approve-plan", "--model", "compatible/x", "--base-url", &url];
    world
        .run(&flags)
        .expect(1)
        .says("start the server, or correct --base-url")
        .says("tackroom resume");
    let model = Model::start(smooth);
    world.run(&["resume", "last", "--base-url", &model.0.url("/v1")]).expect(0);
    assert!(model.0.received().iter().all(|it| !it.headers.contains_key("authorization")));
}

#[test]
fn the_model_is_never_guessed_and_mistakes_in_choosing_one_start_no_run() {
    world_with_keys().run(&["run", "x"]).expect(2).says("Pass --model PROVIDER/NAME");
    let world = World::new();
    world.run(&["run", "x", "--model", "anthropic/x"]).expect(2).says("Set ANTHROPIC_API_KEY");
    world.run(&["run", "x", "--model", "antropic/x"]).expect(2).says("Did you mean `anthropic`?");
    world.run(&["run", "x", "--model", "compatible/x"]).expect(2).says("Pass --base-url");
    assert_eq!(world.run(&["runs", "--json"]).json(), json!([]));
}

#[test]
fn requests_carry_what_each_provider_needs_for_caching_and_reasoning() {
    let world = world_with_keys();
    let last_execute = |name: &str| {
        let model = Model::start(smooth);
        world.goal(&model, &["--model", name, "--approve-plan"]).expect(0);
        let raw = model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap().raw;
        serde_json::from_str::<Value>(&raw).unwrap()
    };
    let anthropic = last_execute("anthropic/claude-sonnet-5");
    assert_eq!(anthropic["system"][0]["cache_control"]["type"], "ephemeral");
    assert_eq!(anthropic["messages"][2]["content"][0]["cache_control"]["type"], "ephemeral");
    assert!(last_execute("openai/gpt-5.6-terra")["prompt_cache_key"].is_string());
    assert_eq!(last_execute("deepseek/deepseek-v4-flash")["messages"][2]["reasoning_content"], "");
    let compatible = last_execute("compatible/org/coder-max");
    assert_eq!(
        (&compatible["model"], compatible.get("reasoning_effort")),
        (&json!("org/coder-max"), None)
    );
}
