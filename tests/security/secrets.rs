//! Secrets and provider keys.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::*;
use serde_json::json;

use super::network::site;
use crate::support::script::*;
use crate::support::server::{Server, respond};
use crate::support::{World, assert_has, assert_lacks, call};

const VALUE: &str = "CANARY/s3cr3t+value&0123";
const BEARER: &str = "authorization: Bearer $TOKEN";

/// Repeats the request's credential in as many ways as it can.
fn parrot() -> Server {
    Server::start(|request| {
        let heard = request.headers.get("authorization").map_or("", |it| it.to_str().unwrap());
        let spellings = [
            heard.into(),
            heard.to_lowercase(),
            heard.replace('/', "\\/"),
            url::form_urlencoded::byte_serialize(heard.as_bytes()).collect(),
            BASE64_STANDARD.encode(heard),
            request.path.clone(),
        ];
        let encoding = if request.path == "/packed" { "compress" } else { "identity" };
        respond(200, &[("x-heard", heard), ("content-encoding", encoding)], spellings.join(" "))
    })
}

fn world_with_secret(server: &Server, flags: &[&str]) -> World {
    let address = server.address.to_string();
    let world = World::with_probe(&["--host", &address, "--secret", "TOKEN"]);
    world
        .run_with_stdin(
            &[&["secret", "set", "TOKEN", "--host", &address], flags].concat(),
            &format!("{VALUE}\r\n"),
        )
        .expect(0);
    world
}

#[test]
fn a_skill_sees_a_placeholder_and_the_bound_host_gets_the_value() {
    let server = parrot();
    let world = world_with_secret(&server, &[]);
    assert_eq!(world.allowed(&["env"]), r#"[("TOKEN", "tackroom-secret.TOKEN.placeholder")]"#);
    assert_eq!(world.allowed(&["config", "TOKEN"]), r#"Some("tackroom-secret.TOKEN.placeholder")"#);

    world.settings("tools.probe_act = 'allow'");
    let echoed = world.allowed(&[
        "net",
        "POST",
        &server.url("/"),
        "$TOKEN",
        BEARER,
        "range: bytes=0-3",
        "accept-encoding: gzip",
    ]);
    assert_eq!(echoed.matches("placeholder").count(), 6, "{echoed}");
    assert_lacks(&echoed, "s3cr3t");
    let received = &server.received()[0];
    assert_eq!(received.headers["authorization"], format!("Bearer {VALUE}"));
    assert!(
        !received.headers.contains_key("range")
            && received.headers["accept-encoding"] == "identity"
    );
    assert_lacks(&received.body, VALUE);

    let basic =
        |password: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("me:{password}")));
    let header = format!("authorization: {}", basic("tackroom-secret.TOKEN.placeholder"));
    assert_lacks(
        &world.allowed(&["net", "GET", &server.url("/"), "", &header]),
        &basic(VALUE)[..30],
    );
    assert_eq!(server.received()[1].headers["authorization"], basic(VALUE));
    world.refused(&["net", "GET", &server.url("/packed"), "", BEARER], "a compressed response");
}

#[test]
fn a_secret_goes_nowhere_else() {
    let (bound, other) = (site(), site());
    let world = world_with_secret(&bound, &[]);
    world.grant(&["--host", &other.address.to_string()]);
    world.refused(&["net", "GET", &other.url("/"), "", BEARER], "sending the secret TOKEN to");
    world.refused(&["net", "GET", &bound.url("/?key=$TOKEN"), ""], "--in-query");
    world.allowed(&[
        "net",
        "GET",
        &bound.url(&format!("/to/{}", other.url("/"))),
        "",
        BEARER,
        "accept: text/plain",
    ]);

    // Knowing the placeholder is no use without the grant.
    let guessed = "authorization: tackroom-secret.TOKEN.placeholder";
    world.revoke(&["--secret", "TOKEN"]).allowed(&["net", "GET", &bound.url("/"), "", guessed]);
    assert_lacks(
        &format!("{:?} {:?}", other.received()[0].headers, bound.received()[1].headers),
        "s3cr3t",
    );
}

#[test]
fn a_secret_can_be_allowed_in_a_query_or_come_from_the_environment() {
    let server = parrot();
    let mut world = world_with_secret(&server, &["--in-query", "--env", "MY_TOKEN"]);
    assert_has(&world.probe(&[&["config", "TOKEN"]]).notes, "tackroom secret set TOKEN");
    world.environment.push(("MY_TOKEN".into(), VALUE.into()));
    assert_lacks(&world.allowed(&["net", "GET", &server.url("/?key=$TOKEN"), ""]), "s3cr3t");
    assert_eq!(server.received()[0].path, "/?key=CANARY%2Fs3cr3t%2Bvalue%260123");
    assert_lacks(&format!("{:?}", world.read(world.home.join("secrets.json"))), "s3cr3t");
}

#[test]
fn secrets_and_provider_keys_reach_no_model_journal_or_log() {
    let server = parrot();
    let mut world = world_with_secret(&server, &[]);
    world.environment.push(("TACKROOM_API_KEY".into(), "provider-s3cr3t".into()));
    let url = server.url("/");
    let model = doing(move || {
        call("probe_act", json!({ "steps": [["env"], ["net", "GET", url, "", BEARER]] }))
            .and("shell_run", json!({ "command": "env" }))
    });
    let mut seen = world.goal(&model, &["--approve-plan"]).expect(0).all();
    seen += &(world.run(&["show", "last", "--json"]).all()
        + &world.run(&["secret", "list"]).says("TOKEN").all());
    seen.extend(model.requests().into_iter().map(|request| request.raw));
    assert_eq!(server.received().len(), 1);
    assert_lacks(&seen, "s3cr3t");

    for entry in walkdir::WalkDir::new(&world.home)
        .into_iter()
        .flatten()
        .filter(|it| it.file_type().is_file())
    {
        let holds_it = std::fs::read(entry.path()).unwrap().windows(6).any(|it| it == b"s3cr3t");
        assert_eq!(holds_it, entry.file_name() == "secrets.json", "{entry:?}");
        assert_eq!(entry.path().metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
    world.run(&["secret", "remove", "TOKEN"]).expect(0);
    assert_eq!(world.allowed(&["env"]), "[]");
}
