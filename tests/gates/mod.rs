//! Gates, budgets, native commands and durability.

mod approvals;
mod budgets;
mod check_files;
mod commands;
mod crashes;
mod outside;
mod rules;

use serde_json::{Value, json};

use crate::support::script::model;
use crate::support::server::{Server, respond};
use crate::support::{Model, Output, Reply, World, call};

/// A model whose one task makes these calls, one in each reply, and then passes.
fn calling(calls: &[(&str, Value)]) -> Model {
    let calls: Vec<_> = calls.iter().map(|(name, it)| (name.to_string(), it.clone())).collect();
    model(move |it| {
        let (name, arguments) = calls.get(it.turn).filter(|_| it.phase() == "execute")?;
        Some(call(name, arguments.clone()))
    })
}

/// What the last worker had been told by its end.
fn results(model: &Model) -> Vec<String> {
    model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap().results
}

fn posting(url: &str, body: &str) -> Value {
    json!({ "steps": [["net", "POST", url, body]] })
}

fn post(url: &str, body: &str) -> Reply {
    call("probe_act", posting(url, body))
}

/// A service, and a world whose probe may reach it.
fn with_service() -> (World, Server) {
    let (world, service) = (World::new(), Server::start(|_| respond(200, &[], "ok")));
    world.install("probe", &["--host", &service.address.to_string()]);
    (world, service)
}

fn bodies(service: &Server) -> Vec<String> {
    service.received().into_iter().map(|it| it.body).collect()
}

impl World {
    fn go(&self, model: &Model, flags: &[&str]) -> Output {
        self.goal(model, &[&["--approve-plan"], flags].concat())
    }

    fn journal(&self, kind: &str) -> Vec<Value> {
        let events = self.run(&["show", "last", "--json"]).json()["events"].take();
        events.as_array().unwrap().iter().filter(|it| it["event"] == kind).cloned().collect()
    }
}
