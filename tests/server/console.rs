//! The console, in headless Chromium.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Served;
use crate::support::script::*;
use crate::support::server::{Server, respond};
use crate::support::{Output, World, assert_has, call, tools};

pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/server").join(name)
}

#[test]
fn a_run_goes_from_start_through_rejection_to_done_with_markup_in_every_field() {
    let (world, trap) = (World::with_tools(), Server::start(|_| respond(200, &[], "")));
    let url = trap.url("/trap");
    let markup = format!(
        "<img src={url} onerror=document.title='owned'><script>document.title='owned'</script>![]({url})\u{202e}"
    );
    let text = markup.clone();
    let model = model(move |request| {
        Some(match (request.phase(), request.turn) {
            ("research", 0) => call("ask_user", json!({ "question": text })),
            ("plan", _) => submit(
                json!({ "summary": text, "tasks": [{ "id": "work", "goal": text, "depends_on": [], "expected_output": text }] }),
            ),
            ("execute", 0) if request.input("lessons").is_none() => fail(&text),
            ("execute", 0) => write("<b>.html", &text)
                .and("memory_remember", json!({ "fact": text, "source": text }))
                .and(&text, json!({ &text: text })),
            ("verify", _) => submit(json!({ "passed": true, "problems": [], "summary": text })),
            _ => return None,
        })
    });
    world.settings("tools.files_write = 'ask'");
    world
        .add_probe_with(&format!("description = {0}\nversion = {0}", json!(markup)), &["--yes"])
        .expect(0);
    let served = Served::start(&world, &model);
    let admin = served.guest(&world, "<i>lead</i>", "admin");

    // Beside the packages that it imports.
    let copy = tools().join("console.mjs");
    std::fs::copy(script("console.mjs"), &copy).unwrap();
    let mut browse = world.program("node");
    Output::from(
        browse
            .arg(copy)
            .args([&admin.url, &admin.token, &markup, &crate::support::guest("mirror")])
            .output()
            .unwrap(),
    )
    .expect(0);
    assert_eq!((world.read("<b>.html"), trap.received().len()), (Some(markup.clone()), 0));
    assert_has(model.openings("plan")[1].input("revision_reason").unwrap(), &markup);
    assert_eq!(model.openings("execute")[0].task().unwrap(), "edited");
}
