//! `tackroom serve`: the API, access to it, and the console.

mod access;
mod api;
mod console;

use std::io::Read;
use std::process::Command;
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{Daemon, Model, World};

pub struct Served {
    pub daemon: Daemon,
    pub url: String,
}

/// Someone with a token.
#[derive(Clone)]
pub struct Guest {
    pub url: String,
    pub token: String,
    client: Client,
}

impl Served {
    pub fn start(world: &World, model: &Model) -> Self {
        let flags = [
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--model",
            "compatible/scripted",
            "--base-url",
            &model.0.url(""),
        ];
        let daemon = Daemon::start(&mut world.command(&flags));
        Self { url: daemon.wait_for("Serving at "), daemon }
    }

    pub fn guest(&self, world: &World, principal: &str, role: &str) -> Guest {
        let token = world
            .run(&["token", "create", principal, "--role", role])
            .expect(0)
            .stdout
            .trim()
            .into();
        Guest {
            url: self.url.clone(),
            token,
            client: Client::builder().no_proxy().build().unwrap(),
        }
    }

    pub fn terminate(&mut self) {
        Command::new("kill").arg(self.daemon.child.id().to_string()).status().unwrap();
        assert!(self.daemon.child.wait().unwrap().success());
    }
}

impl Guest {
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client
            .request(method.parse().unwrap(), format!("{}{path}", self.url))
            .bearer_auth(&self.token)
    }

    pub fn send(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let response = self.request(method, &format!("api/{path}")).json(&body).send().unwrap();
        (response.status().as_u16(), response.json().unwrap())
    }

    #[track_caller]
    pub fn expect(&self, status: u16, method: &str, path: &str, body: Value) -> Value {
        let (found, body) = self.send(method, path, body);
        assert_eq!(found, status, "{method} {path}: {body}");
        body
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.expect(200, "GET", path, json!({}))
    }

    /// Starts a run, and gives its path.
    #[track_caller]
    pub fn start(&self, request: Value) -> String {
        format!("runs/{}", self.expect(202, "POST", "runs", request)["id"].as_str().unwrap())
    }

    /// The run's report, once it is no longer running.
    pub fn settled(&self, run: &str) -> Value {
        eventually(|| Some(self.get(run)).filter(|it| it["status"] != "running"))
    }

    /// A whole stream's events, with their ids.
    pub fn events(&self, request: RequestBuilder) -> Vec<(String, Value)> {
        let mut text = String::new();
        request.send().unwrap().read_to_string(&mut text).unwrap();
        let field = |event: &str, name: &str| {
            event.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
        };
        text.split("\n\n")
            .filter_map(|event| Some((field(event, "id:")?, field(event, "data:")?.parse().ok()?)))
            .collect()
    }
}

#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match look() {
            Some(found) => return found,
            None => assert!(started.elapsed() < Duration::from_secs(90), "it never happened"),
        }
        std::thread::sleep(Duration::from_millis(40));
    }
}
