//! How storage grows, and `gc`.

use super::costs::cost;
use crate::memory::conversations::{labour, labourer};
use crate::support::script::*;
use crate::support::{World, guest};

#[test]
fn storage_grows_in_step_with_a_runs_content() {
    let bytes = |turns| {
        let world = World::new();
        labour(world.settings("agents.assistant.max_turns = 200"), &labourer(turns, |_| None))
            .expect(0);
        world.run(&["show", "last", "--jsonl"]).stdout.len()
    };
    assert!(bytes(120) < 3 * bytes(40) + 5000);
}

#[test]
fn gc_says_what_it_will_do_then_reduces_only_old_successes() {
    let world = World::with_own_cache();
    let run = |content: &'static str, flags: &[&str], code| {
        let report = world.goal(&doing(move || write(content, content)), flags).expect(code).json();
        report["id"].as_str().unwrap().to_owned()
    };
    world.install("mirror", &[]);
    let done = run("done", &["--approve-plan"], 0);
    world.run(&["skill", "remove", "mirror"]).expect(0);
    let (staged, bad) =
        (run("staged", &["--approve-plan", "--no-apply"], 0), run("bad", &["--approve-plan"], 0));
    world.run(&["label", &bad, "bad"]).expect(0);
    let failed = run("failed", &["--on-ask", "fail"], 1);
    let model = model(|_| None);
    world.goal(&model, &[]).expect(3);

    let mirror = tackroom::Digest::of(&std::fs::read(guest("mirror")).unwrap()).hex();
    let has = |folder: &str, start: &str| {
        world
            .home
            .join(folder)
            .read_dir()
            .unwrap()
            .any(|it| it.unwrap().file_name().to_string_lossy().starts_with(start))
    };
    let (blob, costs) = (tackroom::Digest::of(b"done").hex(), cost(&world, &["--by", "agent"]));
    world.run(&["gc", "--yes"]).expect(0).says("reduce 0 successful");
    world.run(&["gc", "--days", "0"]).expect(0).says(&done).says("Nothing was removed");
    assert!(has("blobs", &blob) && has("cache", &mirror));
    assert_eq!(
        world.run(&["gc", "--days", "0", "--yes", "--json"]).expect(0).json()["runs"],
        serde_json::json!([done])
    );
    assert!(!has("blobs", &blob) && !has("blobs", &mirror) && !has("cache", &mirror));

    assert_eq!(cost(&world, &["--by", "agent"]), costs);
    world.run(&["show", &done]).expect(0).says("The work passed verification").says("600 in");
    world.run(&["undo", &done]).expect(2).says("has reduced run");
    for whole in [&staged, &bad, &failed] {
        world.run(&["replay", whole]).expect(0);
    }
    crate::support::assert_lacks(&world.run(&["approve", "last"]).expect(0).stderr, "Compiling");
    world.run(&["apply", &staged]).expect(0);
    assert_eq!(world.read("staged").unwrap(), "staged");
}
