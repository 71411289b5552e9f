//! `SKILL.md` skills.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{Output, World, assert_has, assert_lacks, call};

fn add(world: &World, files: &[(&str, &str)]) -> Output {
    let folder = world.outside("collection");
    files.iter().for_each(|(path, text)| _ = world.file(folder.join(path), text));
    world.run(&["skill", "add", folder.to_str().unwrap(), "--yes"])
}

fn guide(world: &World, name: &str) -> Value {
    world.run(&["skill", "inspect", name, "--json"]).expect(0).json()["guide"].take()
}

#[test]
fn files_as_found_in_the_wild_load_wherever_their_meaning_is_clear() {
    let world = World::new();
    let files = [
        ("bom/SKILL.md", "\u{feff}--- \r\nname: bom\r\ndescription: Does it.\r\n---\t\r\nBody"),
        (
            "colon/SKILL.md",
            "---\nname: colon\ndescription: Use when: it rains\nargument-hint: [a] [b]\n---\n",
        ),
        (
            "deep/er/folded/skill.md",
            "---\ndescription: >\n  Does\n  it.\nversion: 1.0\nmetadata: {\"a\": {\"b\": 1}, \"triggers\": \"X, y z\"}\n---",
        ),
        (
            "folder/SKILL.md",
            "---\nname: My Skill!\ndescription: Does it.\nallowed-tools: [Bash, Write]\n---\n",
        ),
        ("mac/SKILL.md", "---\rname: mac\rdescription: Does it.\r---\rBody"),
        ("pasted/SKILL.md", "---\nname: pasted\ndescription:\u{a0}Does it.\n---\n"),
        ("folder/nested/SKILL.md", "# Nested\n\nDoes it.\n"),
        ("research/SKILL.md", "---\nname: research\ndescription: Does it.\n---\n"),
        ("empty/SKILL.md", ""),
        ("hopeless/SKILL.md", "---\n- [\n---\n"),
        ("node_modules/x/SKILL.md", "Not a skill of this collection."),
    ];
    world
        .file(world.outside("elsewhere/linked/SKILL.md"), "Does it.")
        .file(world.outside("collection/README.md"), "");
    symlink(world.outside("elsewhere/linked"), world.outside("collection/linked")).unwrap();
    symlink(".", world.outside("collection/loop")).unwrap();
    let added = add(&world, &files)
        .expect(0)
        .says("Installed 9 skills")
        .says("`allowed-tools` grants nothing");
    added
        .says("skipped: cannot add empty")
        .says("skipped: cannot add hopeless")
        .says("it is called `research-guide`");

    for name in ["bom", "mac", "pasted", "folded", "my-skill", "nested", "research-guide", "linked"]
    {
        assert_eq!(guide(&world, name)["description"], "Does it.", "{name}");
    }
    assert_eq!(guide(&world, "colon")["description"], "Use when: it rains");
    assert_eq!(guide(&world, "folded")["triggers"], json!(["x", "y z"]));
    assert_eq!(
        world.run(&["skill", "inspect", "my-skill", "--json"]).json()["grant"]["write"],
        json!([])
    );
    add(&world, &[]).expect(0).says("installed already");
}

#[test]
fn disclosure_has_three_levels_and_a_body_is_gone_in_the_next_context() {
    let world = World::new();
    world.file("CLAUDE.md", "IDENTITY-TEXT");
    let files = [
        ("pdf/SKILL.md", "---\nname: pdf\ndescription: PDF-DESCRIPTION\n---\nPDF-BODY"),
        ("pdf/references/forms.md", "PDF-REFERENCE"),
        (
            "eager/SKILL.md",
            "---\nname: eager\ndescription: x\ntriggers: [do work]\n---\nEAGER-BODY",
        ),
        ("shy/SKILL.md", "---\nname: shy\ndescription: x\ntriggers: [goa]\n---\nSHY-BODY"),
        (
            "manual/SKILL.md",
            "---\nname: manual\ndescription: MANUAL-DESCRIPTION\ndisable-model-invocation: true\n---\nMANUAL-BODY",
        ),
    ];
    add(&world, &files).expect(0);
    let model = model(|request| match (request.phase(), request.turn) {
        ("research", 0) => Some(
            call("skill_activate", json!({ "name": "pdf" }))
                .and("skill_activate", json!({ "name": "manual" })),
        ),
        ("research", 1) => {
            Some(call("skill_read", json!({ "name": "pdf", "path": "references/forms.md" })))
        }
        _ => None,
    });
    world.goal(&model, &["--approve-plan"]).expect(0);

    let requests = model.requests();
    for request in &requests {
        assert!(
            request.system.contains("IDENTITY-TEXT")
                && request.system.contains("- pdf: PDF-DESCRIPTION")
        );
        assert!(!request.raw.contains("SHY-BODY") && !request.raw.contains("MANUAL-"));
        assert_eq!(
            request.raw.contains("PDF-BODY"),
            request.phase() == "research" && request.turn > 0
        );
        assert_eq!(
            request.raw.contains("PDF-REFERENCE"),
            request.phase() == "research" && request.turn > 1
        );
        assert_eq!(request.system.contains("EAGER-BODY"), request.task().is_some());
    }
    assert_has(&requests[1].results[0], "references/forms.md");
    Output::from(world.goal_command(&model, "use /manual now", &[]).output().unwrap()).expect(3);
    assert_has(&model.requests().pop().unwrap().system, "MANUAL-BODY");
}

#[test]
fn links_bring_no_private_or_outside_file_to_a_model() {
    let world = World::new();
    world
        .file(".env", "CANARY")
        .file(world.outside("secret"), "CANARY")
        .file(world.outside("collection/a/.env"), "CANARY");
    symlink(".env", world.workspace.join("AGENTS.md"))
        .and(symlink(world.outside("secret"), world.workspace.join("CLAUDE.md")))
        .unwrap();
    symlink(world.outside("secret"), world.outside("collection/a/outside"))
        .and(symlink(".env", world.outside("collection/a/inside")))
        .unwrap();
    add(&world, &[("a/SKILL.md", "Does it.")]).expect(0);
    for path in [".env", "outside", "inside", "../../secrets.json"] {
        world
            .call("skill_read", json!({ "name": "a", "path": path }))
            .expect(1)
            .says("has no file");
    }
    let model = model(|_| None);
    world.goal(&model, &[]).expect(3);
    assert_lacks(&model.requests()[0].raw, "CANARY");
}

#[test]
fn with_a_thousand_skills_the_prompt_stays_small_and_search_finds_one() {
    let world = World::new();
    for number in 0..999 {
        let text = format!(
            "---\ndescription: Helps with routine chore number {number}, and {}.\n---\nBody",
            "so on ".repeat(30)
        );
        world.file(world.outside(&format!("collection/chore-{number}/SKILL.md")), text);
    }
    add(
        &world,
        &[(
            "farrier/SKILL.md",
            "---\ndescription: Helps to fit a horseshoe. 装蹄の手順\n---\nBody",
        )],
    )
    .expect(0);
    for query in ["help with horseshoes", "装蹄について"] {
        assert!(
            world.call("skill_search", json!({ "query": query })).text().starts_with("- farrier:")
        );
    }
    let model = model(|_| None);
    Output::from(world.goal_command(&model, "replace a horseshoe", &[]).output().unwrap())
        .expect(3);
    let request = &model.requests()[0];
    assert_has(&request.system, "- farrier: Helps to fit");
    assert!(request.system.len() < 8_000 && request.tools.len() < 20, "{}", request.system.len());
}

#[test]
fn scripts_run_under_their_own_skills_grants_with_their_folder_read_only() {
    let world = World::new();
    world.file("a.txt", "hay");
    let files = [
        ("tidy/SKILL.md", "Tidies."),
        ("tidy/assets/stamp", "stamped"),
        (
            "tidy/scripts/stamp.sh",
            "set -e\ncat \"$1\" \"$(dirname \"$0\")/../assets/stamp\" > out\ncat out",
        ),
        ("tidy/scripts/vandal.sh", "echo x > /skills/tidy/SKILL.md"),
        (
            "tidy/scripts/native.sh",
            "# git is fine in a comment\nif curl -s x | jq .; then echo; fi",
        ),
        ("tidy/scripts/spawn.py", "import os, subprocess"),
        ("tidy/scripts/plain.py", "from pathlib import Path"),
        ("tidy/scripts/other.js", ""),
    ];
    let added = add(&world, &files)
        .expect(0)
        .says("native.sh cannot run: it runs curl,")
        .says("spawn.py cannot run: it imports subprocess,");
    let added = added
        .says("other.js cannot run: only Python and bash")
        .says("plain.py cannot run: Python is not installed");
    assert_lacks(&added.stdout, "stamp.sh");

    let run = |script: &str, argument: &str| {
        world.call("skill_run", json!({ "name": "tidy", "script": script, "args": [argument] }))
    };
    run("scripts/stamp.sh", "a.txt").expect(1).says("tackroom skill grant tidy --");
    world.run(&["skill", "grant", "tidy", "--write"]).expect(0);
    assert_eq!(run("scripts/stamp.sh", "a.txt").text(), "haystamped");
    assert_eq!(world.read("out").unwrap(), "haystamped");
    run("scripts/stamp.sh", "a.txt; touch injected").expect(1);
    run("scripts/vandal.sh", "").expect(1).says("changing the skill's own files");
    run("scripts/plain.py", "").expect(1).says("tackroom skill add python");
    run("../../workspace/x.sh", "").expect(1).says("Only a skill's own");
    assert_eq!(world.read("injected"), None);
}
