//! Plays back the model-written replies that are kept beside an example.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::model::{Model, Reply};

#[derive(Deserialize)]
pub struct Recording {
    pub goal: String,
    /// More flags for `run`. `{}` stands for the example's folder.
    #[serde(default)]
    pub flags: Vec<String>,
    conversations: Vec<Conversation>,
}

#[derive(Deserialize)]
struct Conversation {
    #[serde(default = "general")]
    phase: String,
    task: Option<String>,
    /// Text that its instructions or input must hold.
    #[serde(default)]
    when: Vec<String>,
    replies: Vec<Value>,
}

fn general() -> String {
    "agent".into()
}

impl Recording {
    pub fn of(example: &Path) -> Self {
        let text = std::fs::read(example.join("replies.json")).unwrap();
        let mut recording: Self = serde_json::from_slice(&text).unwrap();
        recording.flags.iter_mut().for_each(|it| *it = it.replace("{}", example.to_str().unwrap()));
        recording
    }

    /// Replies are found by phase, task and turn, since tasks run in no fixed order.
    pub fn play(self) -> Model {
        Model::start(move |request| {
            let mut conversations = self.conversations.iter();
            let opening = format!("{}{}", request.system, request.said[0]);
            let found = conversations.find(|it| {
                it.phase == request.phase()
                    && it.task == request.task()
                    && it.when.iter().all(|text| opening.contains(text))
            });
            let Some(recorded) = found.and_then(|it| it.replies.get(request.turn)) else {
                return Reply::error(400, &[], "the recording has no reply for this request");
            };
            let reply = Reply {
                text: recorded["text"].as_str().unwrap_or_default().into(),
                ..Reply::default()
            };
            let calls = recorded["calls"].as_array().into_iter().flatten();
            calls.fold(reply, |reply, call| {
                reply.and(call["name"].as_str().unwrap(), call["arguments"].clone())
            })
        })
    }
}

/// Copies a folder, so that a run leaves the original as it was.
pub fn copy_folder(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry.unwrap();
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        match entry.file_type().is_dir() {
            true => std::fs::create_dir_all(target).unwrap(),
            false => _ = std::fs::copy(entry.path(), target).unwrap(),
        }
    }
}
