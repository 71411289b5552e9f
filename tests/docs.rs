//! The commands and files that the docs show.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::recording::copy_folder;
use crate::support::script::model;
use crate::support::{Output, World};

/// Stands in for the person at the terminal. C takes Python's place only because it builds fastest.
const PERSON: &str = r#"
tackroom() {
  case "$*" in
    run\ *) "$TACKROOM" "$@" --approve-plan ;;
    skill\ new*) "$TACKROOM" skill new "$3" --lang c ;;
    secret\ set*) echo made-up-value | "$TACKROOM" "$@" ;;
    # These need a registry, Go or minutes, or never return. Other tests run them.
    *oci://* | *--module* | *--dev* | skill\ add\ python* | serve*) "$TACKROOM" "$@" --help >/dev/null ;;
    skill\ add*) "$TACKROOM" "$@" --yes ;;
    *) "$TACKROOM" "$@" ;;
  esac
}
minisign() { command minisign "$@" -W; }
go() { :; }
make() { command make --dry-run --directory "$SOURCE" "$@" >/dev/null; }
"#;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = root().join("docs").read_dir().unwrap().map(|it| it.unwrap().path());
    let pages = docs
        .chain(["README.md", "CONTRIBUTING.md", "examples/README.md"].map(|it| root().join(it)));
    pages
        .filter(|it| it.extension().is_some_and(|it| it == "md"))
        .map(|it| (it.clone(), std::fs::read_to_string(it).unwrap()))
        .collect()
}

fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn every_command_in_the_docs_runs() {
    let model = model(|request| (request.phase() == "agent").then(|| crate::workflows::say("ok")));
    for (page, text) in pages().iter().filter(|(_, text)| blocks(text, "sh").next().is_some()) {
        let mut world = World::with_tools();
        let variables = [
            ("TACKROOM_MODEL", "compatible/m".into()),
            ("TACKROOM_BASE_URL", model.0.url("")),
            ("SOURCE", root().display().to_string()),
        ];
        world.environment.extend(variables.map(|(name, value)| (name.into(), value)));
        copy_folder(&root().join("examples/fix-bug"), &world.workspace.join("examples/fix-bug"));
        world.file("README.md", "one line\n").file("docs/releases.md", "We release on Tuesdays.");
        world
            .file("Cargo.toml", "package = { name = 'dates', edition = '2024' }")
            .file("src/lib.rs", "");
        // What the page takes as given.
        let mut given = "tackroom run first\n".to_owned();
        if text.contains("weather.wasm") && !text.contains("skill new") {
            given += "tackroom skill new weather; tackroom skill build weather; cp weather/weather.wasm .\n";
        }
        let again = "\nif [ -f weather.wasm ]; then tackroom skill add weather.wasm; fi\n";
        let script =
            format!("{PERSON}{given}{}", blocks(text, "sh").collect::<Vec<_>>().join(again));
        let output = Output::from(world.program("bash").args(["-exc", &script]).output().unwrap());
        assert_eq!(output.code, 0, "{}:\n{}", page.display(), output.all());
    }
}

#[test]
fn every_toml_block_in_the_docs_is_valid() {
    let world = World::new();
    let schemas = ["settings", "workflow", "manifest", "suite"].map(|name| {
        let mut schema = world.run(&["schema", name]).json();
        // A page may show part of a file.
        schema.as_object_mut().unwrap().remove("required");
        schema
    });
    for (page, text) in pages() {
        for block in blocks(&text, "toml") {
            let step = format!("[steps.shown]\nkind = 'approval'\n{block}");
            let value: Value =
                toml::from_str(if block.starts_with("next") { &step } else { block }).unwrap();
            assert!(
                schemas.iter().any(|it| jsonschema::is_valid(it, &value)),
                "{}:\n{block}",
                page.display()
            );
            if value["start"].is_string() {
                world.file("shown.toml", block).run(&["workflow", "check", "shown.toml"]).expect(0);
            }
        }
    }
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    for (page, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|it| !it.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_it = |line: &str| {
                line.starts_with('#')
                    && line
                        .trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(' ', "-")
                        .replace([',', '`', '.'], "")
                        == anchor
            };
            let is_there = target.exists()
                && (anchor.is_empty()
                    || std::fs::read_to_string(&target).unwrap().lines().any(is_it));
            assert!(is_there, "{}: {link}", page.display());
        }
    }
}
