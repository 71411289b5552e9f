//! Typed messages between agents. They are one key of the run's log, so a version is an id.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::definition::Workflow;
use crate::effects::{Entries, HostTool, Invocation, Toolbox, parameters};
use crate::gates::ToolKind;

pub const MESSAGES: &str = "@messages";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Request,
    Response,
    Error,
    Timeout,
    Escalation,
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    pub id: u64,
    pub kind: Kind,
    pub from: String,
    pub to: String,
    /// The stream of the context that it serves.
    pub task: String,
    /// The message that it answers, or that led to it.
    pub parent: Option<u64>,
    /// It is part of a call to an agent, and not a peer's message.
    pub call: bool,
    pub body: Value,
}

pub fn all(entries: &Entries) -> impl Iterator<Item = Message> {
    entries.of(MESSAGES).iter().filter_map(|entry| Message::deserialize(&entry.value).ok())
}

/// Posts the `nth` message of `call`, if `allow` has no objection. The result is its id.
pub fn send(
    call: &Invocation,
    nth: usize,
    message: Message,
    allow: impl FnOnce(&Entries) -> Result<(), String>,
) -> Result<Result<u64, String>> {
    let posted = call.log().post(call, nth, |entries| {
        let id = entries.of(MESSAGES).len() as u64 + 1;
        allow(entries).map(|()| (MESSAGES.into(), json!(Message { id, ..message })))
    })?;
    Ok(posted.map(|entry| entry.version))
}

/// An agent can send only to its `peers`, and can read only if some agent may send to it.
pub fn toolbox(file: &Workflow, agent: &str) -> Toolbox {
    let (peers, most) = (&file.agents[agent].peers, file.team.exchanges.get());
    let mut tools = Toolbox::new();
    if !peers.is_empty() {
        let schema = parameters(json!({
            "to": { "type": "string", "enum": peers },
            "kind": { "type": "string", "enum": ["request", "response", "error", "escalation"] },
            "body": { "type": "string", "minLength": 1, "maxLength": 20_000 },
            "parent": { "type": ["integer", "null"], "minimum": 1, "description": "The id of the message that this answers." },
        }));
        let about = "Leaves a message for a peer, who reads it when next at work. It does not wait for an answer.";
        tools.insert(
            "message_send".into(),
            HostTool::new(ToolKind::Team, about, schema, move |call| send_to_peer(call, most)),
        );
    }
    if file.agents.values().any(|other| other.peers.iter().any(|it| it == agent)) {
        let schema = parameters(json!({
            "after": { "type": ["integer", "null"], "minimum": 0, "description": "The id of the last one that you have read." },
        }));
        tools.insert(
            "message_read".into(),
            HostTool::new(
                ToolKind::Team,
                "Reads the messages that peers have sent you.",
                schema,
                read,
            ),
        );
    }
    tools
}

fn send_to_peer(call: &Invocation, most: usize) -> Result<Result<Value, String>> {
    let (from, to, parent) = (call.agent, call.text("to"), call.arguments["parent"].as_u64());
    let message = Message {
        id: 0,
        kind: Kind::deserialize(&call.arguments["kind"])?,
        from: from.into(),
        to: to.into(),
        task: call.stream.name.clone(),
        parent,
        call: false,
        body: call.arguments["body"].clone(),
    };
    let sent = send(call, 0, message, |entries| {
        let is_theirs =
            |it: &Message| !it.call && [(from, to), (to, from)].contains(&(&it.from, &it.to));
        let exchanged: Vec<_> = all(entries).filter(is_theirs).collect();
        if exchanged.len() >= most {
            Err(format!(
                "You and `{to}` have exchanged {most} messages, which is the limit (team.exchanges). Submit your own result."
            ))
        } else if let Some(id) = parent.filter(|id| exchanged.iter().all(|it| it.id != *id)) {
            Err(format!("No message {id} has passed between you and `{to}`."))
        } else {
            Ok(())
        }
    })?;
    Ok(sent.map(|id| json!({ "id": id })))
}

fn read(call: &Invocation) -> Result<Result<Value, String>> {
    let after = call.arguments["after"].as_u64().unwrap_or(0);
    let entries = call.log().entries();
    let unread = all(&entries).filter(|it| !it.call && it.to == call.agent && it.id > after);
    let describe = |it: Message| json!({ "id": it.id, "kind": it.kind, "from": it.from, "parent": it.parent, "body": it.body });
    Ok(Ok(unread.map(describe).collect()))
}
