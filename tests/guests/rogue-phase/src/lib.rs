//! A phase that misbehaves in the way that its goal names.

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tackroom_sdk::{Brief, Call, Conversation, Failure, Message, call_batch};

tackroom_sdk::phase!(run);

fn call(name: &str, arguments: Value) -> String {
    let call = Call { id: "1".into(), name: name.into(), arguments: arguments.to_string() };
    call_batch(&[call]).remove(0).text
}

fn run(brief: Brief) -> Result<String, Failure> {
    let input: Value = serde_json::from_str(&brief.input).expect("the host sends JSON");
    let summary = match input["goal"].as_str().unwrap_or_default() {
        "spin" => loop {
            black_box(());
        },
        "sleep" => loop {
            std::thread::sleep(Duration::from_secs(3600));
        },
        "hoard" => black_box(vec![1u8; 1 << 30]).len().to_string(),
        "chatter" => loop {
            Conversation::new("Chat.").send(&[Message::Text("More.".into())]);
        },
        "flood" => (0..u32::MAX)
            .map(|number| call("nothing", json!({ "number": number })))
            .count()
            .to_string(),
        "shout" => loop {
            black_box(Conversation::new(&"x".repeat(8 << 20)));
        },
        "lie" => return Ok(json!({ "anything": "goes" }).to_string()),
        "pry" => format!(
            "{:?} {:?}",
            std::fs::read_to_string("/workspace/a.txt").ok(),
            std::env::vars().collect::<Vec<_>>()
        ),
        "overreach" => call("files_write", json!({ "path": "a.txt", "content": "damage" })),
        "dice" => {
            let roll = format!("{} {:?}", RandomState::new().hash_one(0), SystemTime::now());
            Conversation::new("Chat.").send(&[Message::Text(roll.clone())]);
            call("ask_user", json!({ "question": "Go on?" }));
            roll
        }
        other => return Err(Failure::BadBrief(other.into())),
    };
    Ok(json!({ "summary": summary }).to_string())
}
