//! The parts of the host depend one way, as docs/architecture.md draws them.

use std::path::Path;

/// Each may use only those in later rows.
const LAYERS: [&[&str]; 14] = [
    &["access", "doctor", "formats", "fuzzing", "sourcing"],
    &["host"],
    &["authoring", "batch", "insight", "session"],
    &["workflow"],
    &["settings"],
    &["distribution"],
    &["effects"],
    &["connectors", "gates", "memory", "model", "skills"],
    &["sandbox"],
    &["workspace"],
    &["store"],
    &["amounts", "document", "expression"],
    &["validation"],
    &["text"],
];
/// The binary's, which the compiler keeps to the library's public API.
const FRONT_DOORS: [&str; 4] = ["cli", "server", "mcp", "main"];

/// Every source file, with the part that it is in.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().map(|it| it.unwrap().into_path());
    let read = |file: std::path::PathBuf| {
        let part = Path::new(file.strip_prefix(&root).unwrap().iter().next().unwrap())
            .file_stem()
            .unwrap();
        (part.to_str().unwrap().into(), std::fs::read_to_string(&file).unwrap())
    };
    files.filter(|it| it.extension().is_some_and(|it| it == "rs")).map(read).collect()
}

#[test]
fn each_part_uses_only_those_below_it() {
    let depth = |part: &str| LAYERS.iter().position(|row| row.contains(&part));
    for (part, text) in
        sources().iter().filter(|(part, _)| !FRONT_DOORS.contains(&&**part) && part != "lib")
    {
        let own = if part == "error" {
            LAYERS.len()
        } else {
            depth(part).unwrap_or_else(|| panic!("`{part}` is in no layer"))
        };
        for used in text
            .split("crate::")
            .skip(1)
            .map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap())
        {
            // Anything else is from the crate's root, which only the top may use.
            let is_below = depth(used).map_or(used == "error" || own <= 1, |depth| depth > own);
            assert!(used == part || is_below, "`{part}` uses `{used}`");
        }
    }
}

#[test]
fn each_large_library_stays_in_its_part() {
    for (part, text) in sources() {
        for (library, owners) in [
            ("rusqlite::", &["store"][..]),
            ("genai::", &["model"]),
            ("use cel::", &["expression"]),
            ("axum::", &FRONT_DOORS),
        ] {
            assert!(!text.contains(library) || owners.contains(&&*part), "`{part}` uses {library}");
        }
    }
}
