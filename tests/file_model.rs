//! Under random operations the layers behave like a real folder, with the system as the oracle.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, symlink};
use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};
use tackroom::{Answer, RunRequest, Status};

use crate::support::{World, seeded};

type Step = Vec<String>;

/// Each item is a call in a step of its own, so operations meet both their own layer and lower ones.
const WORKFLOW: &str = r#"
    start = "act"
    [steps.act]
    kind = "tool"
    tool = "probe_act"
    input.steps = "input.calls[visits.act]"
    writes = true
    max_visits = 10
    next = [
      { when = "visits.act < size(input.calls)", to = "act" },
      { to = "done", output = "history.act.map(call, call.output).flatten()" },
    ]
"#;

fn step() -> impl Strategy<Value = Step> {
    let path = prop_oneof![3 => "[abc]", 4 => "[abc]/[abc]", 1 => "[ab]/[ab]/[ab]", 1 => "[ab]/\\.\\./[abc]", 1 => "\\./[ab]//[ab]"];
    let with = |verb: &'static str, rest: Vec<BoxedStrategy<String>>| {
        (verb, path.clone(), rest).prop_map(|(verb, path, rest)| [vec![verb, path], rest].concat())
    };
    prop_oneof![
        4 => with("mkdir", vec![]),
        6 => with("read|list|stat|readlink|rmdir|unlink|create", vec![]),
        4 => with("write|append", vec!["[x-z]{0,3}".boxed()]),
        1 => with("write-at", vec!["[0-5]".boxed(), "[x-z]{1,2}".boxed()]),
        1 => with("resize", vec!["[0-5]".boxed()]),
        4 => with("rename", vec![path.clone().boxed()]),
        // Links that only lead down cannot leave the folder, wherever they are moved.
        1 => with("symlink", vec!["[abc](/[abc])?".boxed()]),
    ]
}

fn on_real_folder(root: &Path, step: &Step) -> io::Result<String> {
    let words: Vec<&str> = step.iter().map(String::as_str).collect();
    let path = root.join(words[1]);
    let open = |options: &mut OpenOptions| options.write(true).open(&path);
    match (words[0], &words[2..]) {
        ("read", _) => return fs::read_to_string(path),
        ("readlink", _) => return Ok(fs::read_link(path)?.display().to_string()),
        ("stat", _) => {
            return path
                .metadata()
                .map(|it| if it.is_dir() { "folder".into() } else { it.len().to_string() });
        }
        ("list", _) => {
            let mut names: Vec<_> = fs::read_dir(path)?
                .map(|it| it.unwrap().file_name().into_string().unwrap())
                .collect();
            names.sort();
            return Ok(names.join(" "));
        }
        ("mkdir", _) => fs::create_dir(path),
        ("rmdir", _) => fs::remove_dir(path),
        ("unlink", _) => fs::remove_file(path),
        ("create", _) => open(OpenOptions::new().create_new(true)).map(drop),
        ("write", [text]) => fs::write(path, text),
        ("append", [text]) => {
            open(OpenOptions::new().create(true).append(true))?.write_all(text.as_bytes())
        }
        ("write-at", [at, text]) => open(OpenOptions::new().create(true))?
            .write_all_at(text.as_bytes(), at.parse().unwrap()),
        ("resize", [size]) => open(&mut OpenOptions::new())?.set_len(size.parse().unwrap()),
        ("rename", [to]) => fs::rename(path, root.join(to)),
        ("symlink", [target]) => symlink(target, path),
        _ => unreachable!("{step:?}"),
    }
    .map(|()| String::new())
}

#[test]
fn the_layers_behave_like_a_real_folder() {
    let world = World::new();
    world.install("probe", &["--write"]).file(world.outside("flow.toml"), WORKFLOW);
    let (host, runtime, oracle) =
        (world.host(), tackroom::runtime().build().unwrap(), world.outside("oracle"));
    let steps = |most| prop::collection::vec(step(), 1..most);

    let property = |(setup, calls): (Vec<Step>, Vec<Vec<Step>>)| {
        for root in [&world.workspace, &oracle] {
            _ = fs::remove_dir_all(root);
            fs::create_dir_all(root.join("a")).unwrap();
            setup.iter().for_each(|step| _ = on_real_folder(root, step));
        }
        let before = world.snapshot();
        let request = RunRequest {
            goal: "act".into(),
            input: json!({ "calls": calls }),
            workspace: Some(world.workspace.clone()),
            workflow: Some(world.outside("flow.toml").display().to_string()),
            ..RunRequest::default()
        };
        let mut report = runtime.block_on(host.runs().start(request)).unwrap();
        if let Some(new_links) = report.waiting.first() {
            prop_assert_eq!(&world.snapshot(), &before);
            report = runtime
                .block_on(host.runs().answer(&report.run.id, new_links, Answer::Approve))
                .unwrap();
        }
        prop_assert_eq!(report.run.status, Status::Done, "{:?}", report);

        for (step, got) in calls.concat().iter().zip(report.output.as_array().unwrap()) {
            let got = Some(got).filter(|it| !it.as_str().unwrap().starts_with("error: "));
            let expected = on_real_folder(&oracle, step).ok().map(Value::from);
            prop_assert_eq!(got, expected.as_ref(), "{:?}", step);
        }
        prop_assert_eq!(world.snapshot(), World::snapshot_of(&oracle));
        host.runs().undo(&report.run.id).unwrap();
        prop_assert_eq!(world.snapshot(), before);
        Ok(())
    };
    seeded(200).run(&(steps(25), prop::collection::vec(steps(12), 1..5)), property).unwrap();
}

#[test]
fn a_descriptor_keeps_to_its_flags_and_its_folder() {
    let world = World::with_probe(&["--write"]);
    world.file("inner/b.txt", "").shell("ln -s ../a.txt inner/link").expect(0);
    assert_eq!(world.allowed(&["flags-as-writer", "a.txt"]), "true");
    world.allowed(&["read-from", "inner", "link"]);
    for (step, error) in [
        (&["read-as-writer", "a.txt"][..], "bad-descriptor"),
        (&["read-from", "inner", "../a.txt"], "not-permitted"),
        (&["read", "/a.txt"], "not-permitted"),
    ] {
        crate::support::assert_has(&world.probe(&[step]).results[0], error);
    }
}

#[test]
fn a_time_that_is_set_holds_until_the_file_is_written() {
    let world = World::with_probe(&["--write"]);
    world.shell("ln -s a.txt link").expect(0);
    let steps: [&[&str]; _] = [
        &["set-time", "a.txt", "1000"],
        &["set-time", "link", "2000"],
        &["time", "a.txt"],
        &["time", "link"],
        &["append", "a.txt", "more"],
        &["time", "a.txt"],
    ];
    let results = world.probe(&steps).results;
    assert_eq!(results[2..4], ["1000", "2000"]);
    assert!(results[5].parse::<u64>().unwrap() > 1_700_000_000);
}
