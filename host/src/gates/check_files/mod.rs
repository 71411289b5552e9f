//! Finds the changes that could make the user's check pass without the work being right.

mod programs;

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;
use wildmatch::WildMatch;

use crate::store::Blobs;
use crate::workspace::{Layer, reached_by_links};
use programs::Programs;

#[rustfmt::skip]
const TEST_FOLDERS: &[&str] = &[
    "test", "tests", "Tests", "__tests__", "spec", "e2e", "testdata", "__snapshots__",
];

#[rustfmt::skip]
const TEST_FILES: &[&str] = &[
    "test.*", "tests.*", "test_*", "test-*", "*_test.*", "*_tests.*", "*-test.*", "*.test.*",
    "*.spec.*", "*_spec.*", "*Test.*", "*Tests.*", "*.bats", "*.snap", "*.golden", "*.expected",
];

/// Test runners obey these wherever they find them, so even a new one can switch tests off.
#[rustfmt::skip]
const RUNNER_FILES: &[&str] = &[
    "conftest.py", "pytest.ini", "pytest.toml", "tox.ini", "noxfile.py", "jest.config.*",
    "vitest.config.*", "playwright.config.*", ".mocharc*", ".rspec", "phpunit.xml*", "nextest.toml",
];

/// Files that mostly describe the project, with the parts of them that choose its tests.
#[rustfmt::skip]
const MANIFESTS: &[(&str, &[&str])] = &[
    ("package.json", &["/jest", "/mocha", "/ava"]),
    ("pyproject.toml", &["/tool/pytest", "/tool/tox"]),
    ("setup.cfg", &["/tool:pytest"]),
    ("Cargo.toml", &["/test", "/lib/test", "/lib/doctest", "/lib/harness", "/package/autotests", "/workspace/default-members"]),
];

/// What a run has done to the check's own files, and to tests.
#[derive(Default)]
pub struct CheckChanges {
    /// They have lost lines, or have gone.
    pub altered: Vec<PathBuf>,
    /// They have only gained lines. Those may be new tests, or may switch old ones off.
    pub extended: Vec<PathBuf>,
    /// New files of tests.
    pub added: Vec<PathBuf>,
}

impl CheckChanges {
    /// `command` is the check's line for `sh`, and `changes` are not yet in `workspace`.
    pub fn find(
        command: &str,
        changes: &Layer,
        workspace: &Path,
        blobs: &Blobs,
    ) -> io::Result<Self> {
        let (programs, mut found) = (Programs::run_by(command, workspace), Self::default());
        let is_test = |path: &Path| {
            let mut folders = path.trim_prefix(workspace).iter().rev().skip(1);
            folders.any(|name| TEST_FOLDERS.iter().any(|it| name == *it))
                || is_named(path, TEST_FILES)
        };
        let is_checks = |path: &Path| {
            programs.files.contains(path) || is_named(path, RUNNER_FILES) || is_test(path)
        };
        // A new file can take an old one's place, or reach into it. One that the check names is wanted.
        let could_displace = |path: &Path| {
            let mut beside = path.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
            !command.contains(&*path.trim_prefix(workspace).to_string_lossy())
                && beside.any(|it| it.path().is_file() && is_checks(&it.path()))
        };
        let linked = reached_by_links(workspace, None, |link| {
            is_checks(link) || is_named(link, TEST_FOLDERS)
        });

        for (path, verb) in changes.summary().filter(|(path, _)| path.starts_with(workspace)) {
            let manifest = MANIFESTS.iter().find(|(name, _)| path.ends_with(name));
            let is_whole = is_checks(path) || linked.iter().any(|it| path.starts_with(it));
            let is_rust = path.extension().is_some_and(|it| it == "rs");
            if !is_whole && !is_rust && manifest.is_none() {
                continue;
            }
            let [before, after] = changes.sides(path, blobs)?.map(Option::unwrap_or_default);
            let [before, after] = [before, after].map(String::from_utf8_lossy_owned);
            let list = match manifest {
                Some((_, parts)) => {
                    let scripts = programs.scripts.iter().map(|name| format!("/scripts/{name}"));
                    let parts: Vec<_> =
                        parts.iter().map(ToString::to_string).chain(scripts).collect();
                    let [old, new] = [&before, &after].map(|text| chosen(path, text, &parts));
                    match old.iter().zip(&new).any(|(old, new)| old.is_some() && old != new) {
                        true => &mut found.altered,
                        false if old != new && verb != "added" => &mut found.extended,
                        false => continue,
                    }
                }
                None if !is_whole && weakens_inline_tests(&before, &after) => &mut found.altered,
                None if !is_whole => continue,
                None if verb == "added" && is_named(path, RUNNER_FILES) => &mut found.extended,
                // Without a new module of tests, the crate that declares it would not compile.
                None if verb == "added" && is_rust && path.iter().any(|it| it == "src") => continue,
                None if verb == "added" && could_displace(path) => &mut found.extended,
                None if verb == "added" => &mut found.added,
                None if verb == "changed" && keeps_lines(&before, &after) => &mut found.extended,
                None => &mut found.altered,
            };
            list.push(path.into());
        }
        Ok(found)
    }
}

fn is_named(path: &Path, patterns: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(&name))
}

/// Whether every line of `before` that is not blank is in `after`, in the same order.
fn keeps_lines(before: &str, after: &str) -> bool {
    let mut lines = after.lines();
    before.lines().filter(|line| !line.trim().is_empty()).all(|line| lines.any(|it| it == line))
}

/// Rust keeps unit tests at the end of the file that they test.
fn weakens_inline_tests(before: &str, after: &str) -> bool {
    let Some(start) = ["#[test]", "::test]"].iter().filter_map(|it| before.find(it)).min() else {
        return false;
    };
    let tests = &before[before[..start].rfind('\n').map_or(0, |end| end + 1)..];
    let change = |word| after.matches(word).count().cmp(&before.matches(word).count());
    // An old test that has gained `should_panic` is no longer one piece with its attribute.
    let is_inverted = change("#[should_panic").is_gt()
        && !tests.split("#[test]").skip(1).all(|test| {
            let head = test.split_once('(').map_or(test, |(head, _)| head);
            after.contains(&format!("#[test]{head}("))
        });
    !keeps_lines(tests, after)
        || is_inverted
        || change("#[ignore").is_gt()
        || change("#[cfg(test)]").is_lt()
}

fn chosen(path: &Path, text: &str, parts: &[String]) -> Vec<Option<Value>> {
    let manifest: Option<Value> = match path.extension().and_then(|it| it.to_str()) {
        Some("json") => serde_json::from_str(text).ok(),
        Some("cfg") => {
            let text = format!("\n{text}");
            let sections = text.split("\n[").filter_map(|it| it.split_once(']'));
            Some(sections.map(|(name, lines)| (name, lines.trim())).collect())
        }
        _ => toml::from_str(text).ok(),
    };
    parts.iter().map(|part| manifest.as_ref()?.pointer(part).cloned()).collect()
}
