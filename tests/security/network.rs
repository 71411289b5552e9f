//! The HTTP broker. Names resolve through the `[resolve]` setting, never through DNS.

use std::time::Duration;

use serde_json::json;

use crate::recovery::{kill, spawn};
use crate::support::script::*;
use crate::support::server::{Server, respond};
use crate::support::{World, assert_has, assert_lacks, call};

/// Answers `/to/URL` with a redirect, `/loop` with one to itself, and `/big` with 2 MiB.
pub fn site() -> Server {
    Server::start(|request| match request.path.as_str() {
        "/loop" => respond(302, &[("location", "/loop")], ""),
        "/big" => respond(200, &[], vec![b'x'; 2 << 20]),
        path => match path.split_once("/to/") {
            Some((_, target)) => respond(307, &[("location", target)], ""),
            None => respond(200, &[], "hello"),
        },
    })
}

#[test]
fn a_host_works_once_granted_and_its_neighbours_do_not() {
    let (world, site, other) = (World::with_probe(&[]), site(), site());
    let address = site.address.to_string();
    world.refused(
        &["net", "GET", &site.url("/"), ""],
        &format!("tackroom skill grant probe --host {address}"),
    );
    world.settings("tools.probe_act = 'allow'");
    assert_has(
        &world.grant(&["--host", &address]).allowed(&["net", "POST", &site.url("/a?b"), "data"]),
        "200 hello",
    );
    world.refused(&["net", "GET", &other.url("/"), ""], "--host");
    world.refused(&["net", "GET", &format!("http://{address}@{}/", other.address), ""], "");
    world.revoke(&["--host", &address]).refused(&["net", "GET", &site.url("/"), ""], "--host");
    let received = site.received();
    assert_eq!(
        (received.len(), received[0].method.as_str(), received[0].body.as_str()),
        (1, "POST", "data")
    );
    assert!(other.received().is_empty());
}

#[test]
fn a_rule_can_name_the_scheme_method_and_path() {
    let (world, site) = (World::with_probe(&[]), site());
    world
        .grant(&["--host", &format!("https://{}", site.address)])
        .refused(&["net", "GET", &site.url("/docs"), ""], "--host");
    world.grant(&["--host", &format!("GET {}", site.url("/docs"))]).allowed(&[
        "net",
        "GET",
        &site.url("/docs/a"),
        "",
    ]);
    for (method, path) in [
        ("POST", "/docs"),
        ("GET", "/admin"),
        ("GET", "/docs/../admin"),
        ("GET", "/docs/..%2fadmin"),
    ] {
        world.refused(&["net", method, &site.url(path), ""], "--host");
    }
    world.refused(
        &["net", "GET", &site.url("/docs"), "", "x-http-method-override: DELETE"],
        "overrides the method",
    );
    assert_eq!(site.received().len(), 1);
}

#[test]
fn each_redirect_is_checked_again_and_loses_its_credentials() {
    let (world, site, other) = (World::with_probe(&[]), site(), site());
    let away = site.url(&format!("/to/{}", other.url("/end")));
    let request = ["net", "GET", &away, "", "authorization: mine", "x-api-key: mine"];
    world
        .grant(&["--host", &site.address.to_string()])
        .refused(&request, &format!("--host {}", other.address));
    world.refused(&["net", "GET", &site.url("/to/file:///a"), ""], "not plain HTTP");
    world.refused(&["net", "GET", &site.url("/loop"), ""], "");
    assert!(other.received().is_empty());
    assert_has(
        &world.grant(&["--host", &other.address.to_string()]).allowed(&request),
        "200 hello",
    );
    assert_lacks(&format!("{:?}", other.received()[0].headers), "mine");
}

#[test]
fn a_private_address_is_reached_only_when_named_outright() {
    let (world, site) = (World::with_probe(&[]), site());
    let port = site.address.port();
    world.settings("[resolve]\n'api.example.test' = '127.0.0.1'\n'localhost' = '127.0.0.1'");
    world.grant(&["--host", "*", "--host", &format!("http://api.example.test:{port}")]);
    for host in [
        "api.example.test",
        "localhost",
        "127.0.0.1",
        "2130706433",
        "0177.0.0.1",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
    ] {
        world.refused(&["net", "GET", &format!("http://{host}:{port}/"), ""], "private address");
    }
    assert!(site.received().is_empty());
    world.revoke(&["--host", "*"]).grant(&["--host", &site.address.to_string()]);
    world.allowed(&["net", "GET", &format!("http://API.example.test:{port}/"), ""]);
    assert_eq!(site.received()[0].headers["host"], format!("api.example.test:{port}"));
}

#[test]
fn requests_cannot_be_smuggled_or_sent_by_proxy() {
    let (mut world, site, other) = (World::with_probe(&[]), site(), site());
    let address = site.address.to_string();
    world
        .environment
        .extend(["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name.into(), other.url(""))));
    world.grant(&["--host", &address]);
    for path in [other.url("/"), format!("@{}/", other.address)] {
        world.refused(&["net", "raw", &address, &path], "");
    }
    world.refused(&["net", "GET", &site.url("/"), "", &format!("host: {}", other.address)], "");
    world.refused(
        &["net", "POST", &site.url("/"), "four", "content-length: 4", "content-length: 0"],
        "",
    );
    world.refused(&["net", "CONNECT", &site.url("/"), ""], "a tunnel");
    assert!(site.received().is_empty());
    assert_eq!(world.allowed(&["net", "raw", &address, "/"]), "200", "timeouts of zero do no harm");
    assert!(other.received().is_empty());
}

#[test]
fn raw_sockets_refuse_even_to_a_granted_host() {
    let (world, listener) =
        (World::with_probe(&[]), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    world.grant(&["--host", &address]);
    for step in [
        &["net", "tcp", &address][..],
        &["net", "listen"],
        &["net", "udp"],
        &["net", "lookup", "localhost:1"],
    ] {
        world.refused(step, "a raw socket");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn bodies_requests_and_waiting_are_limited() {
    let (world, site, silent) = (
        World::with_probe(&["--write"]),
        site(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let silent_address = silent.local_addr().unwrap().to_string();
    world.grant(&["--host", &site.address.to_string(), "--host", &silent_address]).allowed(&[
        "net",
        "GET",
        &site.url("/big"),
        "",
    ]);
    world.settings("tools.probe_act = 'allow'\n[limits]\nhttp_body_mib = 1\nhttp_requests = 3\ncall_seconds = 1.5");
    world.refused(&["net", "GET", &site.url("/big"), ""], "a body of more than 1 MiB");
    world.refused(
        &["net", "POST", &site.url("/"), &"x".repeat(2 << 20)],
        "a body of more than 1 MiB",
    );
    world.stopped(&["net", "GET", &format!("http://{silent_address}/"), ""], "time limit");
    let before = site.received().len();
    assert_has(
        &world.probe(&[&["net", "GET", &site.url("/"), ""][..]; 5]).notes,
        "more than 3 requests",
    );
    assert_eq!(site.received().len(), before + 3);
}

#[test]
fn web_fetch_returns_readable_text() {
    let page = b"<html><head><style>p{}</style><script>evil()</script></head><h1>Caf\xe9</h1><p>Tea &amp; <a href='/cake'>cake</a>";
    let site = Server::start(|request| match request.path.as_str() {
        "/" => respond(200, &[("content-type", "text/html; charset=iso-8859-1")], &page[..]),
        "/long" => respond(200, &[], "é".repeat(30_000)),
        _ => respond(404, &[], "no such page"),
    });
    let world = World::new();
    let fetch = |path: &str, offset: u32| {
        world.call("web_fetch", json!({ "url": site.url(path), "offset": offset }))
    };
    fetch("/", 0).expect(1).says("tackroom skill grant web --host");
    world.run(&["skill", "grant", "web", "--host", &site.address.to_string()]).expect(0);
    let text = fetch("/", 0).text();
    assert!(
        text.starts_with("# Café\n\nTea & [cake]")
            && text.contains("/cake")
            && !text.contains("evil"),
        "{text}"
    );
    assert!(fetch("/long", 0).text().ends_with("[Cut. Read on with offset 20000.]"));
    assert_eq!(fetch("/long", 20_000).text().chars().count(), 10_000);
    fetch("/gone", 0).expect(1).says("404 Not Found");
}

#[test]
fn in_a_run_a_new_host_asks_and_approval_covers_that_call_alone() {
    let (world, site) = (World::new(), site());
    let (first, second) = (site.url("/first"), site.url("/second"));
    let model = doing(move || {
        call("web_fetch", json!({ "url": first }))
            .and("files_write", json!({ "path": "a", "content": "" }))
            .and("web_fetch", json!({ "url": second }))
    });
    world
        .goal(&model, &["--approve-plan"])
        .expect(3)
        .says(&site.url("/first"))
        .says("on this machine or a private network");
    assert!(site.received().is_empty());
    world.run(&["approve", "last"]).expect(3).says("/second");
    world.run(&["reject", "last", "--reason", "enough"]).expect(0);
    let results = model.requests().into_iter().rfind(|it| it.phase() == "execute").unwrap().results;
    assert_eq!(
        (results[0].as_str(), results[2].as_str()),
        ("hello", "Error: The user declined: enough")
    );
    assert_eq!(site.received().len(), 1);
}

#[test]
fn in_a_run_sending_asks_and_is_never_repeated_unasked() {
    let (arrived, arrival) = std::sync::mpsc::channel();
    let site = Server::start(move |_| {
        if arrived.send(()).is_ok() {
            std::thread::sleep(Duration::from_secs(60));
        }
        respond(200, &[], "sent")
    });
    let world = World::with_probe(&["--host", &site.address.to_string()]);
    let url = site.url("/refund");
    let model = doing(move || call("probe_act", json!({ "steps": [["net", "POST", url, "100"]] })));
    world.goal(&model, &["--approve-plan"]).expect(3).says("which cannot be undone");
    assert!(site.received().is_empty());

    let child = spawn(world.settings("tools.probe_act = 'allow'"), &model);
    arrival.recv_timeout(Duration::from_secs(60)).unwrap();
    kill(child);
    drop(arrival);
    world.run(&["resume", "last"]).expect(3).says("may or may not have taken effect");
    world.run(&["resume", "last"]).expect(3);
    assert_eq!(site.received().len(), 1);
    world.run(&["approve", "last"]).expect(0);
    assert_eq!(site.received().len(), 2);
}
