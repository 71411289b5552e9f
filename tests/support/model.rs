//! A scripted model server that speaks every provider's wire format.

use axum::response::Response;
use serde_json::Value;

use super::server::{Received, Server, respond};
use super::wire;

/// A request, in the same terms whichever format it came in.
#[derive(Clone, Default)]
pub struct Request {
    pub system: String,
    /// What the user's role said, in order.
    pub said: Vec<String>,
    /// Tool results, in order.
    pub results: Vec<String>,
    /// How many replies the conversation holds already.
    pub turn: usize,
    pub tools: Vec<String>,
    pub raw: String,
}

impl Request {
    /// `research`, `plan`, `execute`, `verify`, or `agent` for any other.
    pub fn phase(&self) -> &'static str {
        let is = |phase: &&str| {
            self.system.to_lowercase().starts_with(&format!("you are the {phase} phase"))
        };
        ["research", "plan", "execute", "verify"].into_iter().find(is).unwrap_or("agent")
    }

    /// One section of the first message.
    pub fn input(&self, name: &str) -> Option<&str> {
        let (_, rest) = self.said.first()?.split_once(&format!("<{name}>\n"))?;
        Some(rest.split_once(&format!("\n</{name}>"))?.0)
    }

    pub fn task(&self) -> Option<String> {
        let task: Value = serde_json::from_str(self.input("task")?).ok()?;
        Some(task["id"].as_str()?.into())
    }
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    /// Names, with arguments as text so that they can be malformed.
    pub calls: Vec<(String, String)>,
    /// Sent as the provider's reasoning, with the signature `signed-TEXT`.
    pub reasoning: Option<String>,
    pub truncated: bool,
    /// The stream stops before its end.
    pub broken_off: bool,
    /// Sent instead of a reply.
    pub response: Option<Response>,
}

pub fn call(name: &str, arguments: Value) -> Reply {
    Reply::default().and(name, arguments)
}

impl Reply {
    pub fn and(mut self, name: &str, arguments: Value) -> Self {
        self.calls.push((name.into(), arguments.to_string()));
        self
    }

    pub fn error(status: u16, headers: &[(&str, &str)], message: &str) -> Self {
        let body = serde_json::json!({ "error": { "message": message } }).to_string();
        Self { response: Some(respond(status, headers, body)), ..Self::default() }
    }
}

pub struct Model(pub Server);

impl Model {
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self(Server::start(move |received: &Received| {
            let mut reply = script(&wire::read(received));
            reply.response.take().unwrap_or_else(|| wire::write(received, &reply))
        }))
    }

    pub fn requests(&self) -> Vec<Request> {
        self.0.received().iter().map(wire::read).collect()
    }

    /// The first request of each conversation that `phase` had.
    pub fn openings(&self, phase: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|it| it.phase() == phase && it.turn == 0).collect()
    }
}
