//! The built-in `files` and `shell` tools.

use serde_json::json;

use crate::support::{World, assert_has, assert_lacks};

#[test]
fn reading_is_ranged_and_long_output_points_to_the_rest() {
    let world = World::new();
    let lines: String =
        (1..=30_000).map(|n| format!("line {n} {}\n", "é".repeat(n % 40))).collect();
    let whole = format!("{lines}{}\nend", "ü".repeat(50_000));
    world.file("big", &whole).file("binary", b"a\0b").file("small", "a\nb\nc\n");
    let read = |arguments| world.call("files_read", arguments);
    assert_eq!(
        read(json!({ "path": "small", "offset": 2, "limit": 1 })).text(),
        "b\n[Lines 2-2. Read on with offset 3.]"
    );
    assert_eq!(read(json!({ "path": world.workspace.join("small") })).text(), "a\nb\nc\n");
    assert_eq!(
        read(json!({ "path": "small", "offset": 2, "numbered": true })).text(),
        "2\tb\n3\tc\n"
    );
    read(json!({ "path": "small", "offset": 4 })).expect(1).says("ends at line 3");
    read(json!({ "path": "binary" })).expect(1).says("binary file");

    let (mut rebuilt, mut place) = (String::new(), vec![29_000]);
    loop {
        let text =
            read(json!({ "path": "big", "offset": place[0], "column": place.get(1) })).text();
        let Some((page, pointer)) = text.rsplit_once('[') else { break rebuilt += &text };
        rebuilt += if pointer.starts_with("Cut") { page.trim_end_matches('\n') } else { page };
        let numbers = pointer.split_once("offset").unwrap().1.split(|c: char| !c.is_ascii_digit());
        place = numbers.filter_map(|it| it.parse().ok()).collect();
    }
    assert!(rebuilt.starts_with("line 29000 ") && whole.ends_with(&rebuilt));
}

#[test]
fn an_edit_must_be_exact_and_unique() {
    let world = World::new();
    world.file("a", "one two two aaa");
    let edit = |old: &str, all: bool| {
        world.call("files_edit", json!({ "path": "a", "old": old, "new": "2", "all": all }))
    };
    edit("three", false).expect(1).says("does not occur");
    edit("two", false).expect(1).says("occurs 2 times");
    edit("aa", false).expect(1).says("occurs 2 times");
    edit("two", true).expect(0);
    assert_eq!(world.read("a").unwrap(), "one 2 2 aaa");
}

#[test]
fn edits_and_rewrites_keep_encodings_and_line_endings() {
    let world = World::new();
    let utf16 = |text: &str| {
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
    };
    type Form<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let forms: [Form; 3] = [
        &|text| text.replace('\n', "\r\n").into(),
        &|text| format!("\u{feff}{text}").into(),
        &|text| utf16(&text.replace('\n', "\r\n")),
    ];
    for form in forms {
        let saved = || std::fs::read(world.workspace.join("a")).unwrap();
        world.file("a", form("café\nb\nc\n"));
        assert_eq!(
            world.call("files_read", json!({ "path": "a" })).text().replace('\r', ""),
            "café\nb\nc\n"
        );
        assert_eq!(world.call("files_search", json!({ "pattern": "^café$" })).text(), "a:1:café\n");
        world.call("files_edit", json!({ "path": "a", "old": "é\nb", "new": "e\nü\nb" })).expect(0);
        assert_eq!(saved(), form("cafe\nü\nb\nc\n"));
        world.call("files_write", json!({ "path": "a", "content": "x\ny\n" })).expect(0);
        assert_eq!(saved(), form("x\ny\n"));
        world
            .call("files_write", json!({ "path": "a", "content": "x\n", "exact": true }))
            .expect(0);
        assert_eq!(saved(), b"x\n");
    }
    world.file("latin", b"caf\xe9 one\n");
    world
        .call("files_edit", json!({ "path": "latin", "old": "one", "new": "twö" }))
        .expect(1)
        .says("not UTF-8");
    let lossy = world.call("files_read", json!({ "path": "latin" })).says("not UTF-8").text();
    world.call("files_write", json!({ "path": "latin", "content": lossy })).expect(1);
    world.call("shell_run", json!({ "command": "sort latin > sorted" })).expect(1).says("iconv");
    let converted = json!({ "command": "iconv -f latin1 -t utf-8 latin | sort" });
    assert_eq!(world.call("shell_run", converted).text(), "café one\n");
    world.call("files_edit", json!({ "path": "latin", "old": "one", "new": "two" })).expect(0);
    assert_eq!(std::fs::read(world.workspace.join("latin")).unwrap(), b"caf\xe9 two\n");
}

#[test]
fn listing_and_searching_honour_ignore_rules() {
    let world = World::new();
    world
        .file(".gitignore", "target/\n*.log\n!keep.log\n")
        .file("src/.ignore", "made.rs\n")
        .file(".git/config", "needle");
    for path in ["target/a.rs", "src/x.log", "src/keep.log", "src/made.rs", "src/lib.rs"] {
        world.file(path, "hay\nneedle\nhay\n");
    }
    let search = world.call("files_search", json!({ "pattern": "(?i)NEED\\w+" })).expect(0).json();
    assert_eq!(
        (&search["output"], &search["notes"]),
        (&json!("src/keep.log:2:needle\nsrc/lib.rs:2:needle\n"), &json!([]))
    );
    let narrowed = json!({ "pattern": "needle", "path": "src", "glob": "*.rs", "context": 1 });
    assert_eq!(
        world.call("files_search", narrowed).text(),
        "src/lib.rs-1-hay\nsrc/lib.rs:2:needle\nsrc/lib.rs-3-hay\n"
    );
    assert_lacks(&world.call("files_list", json!({ "path": "src" })).text(), "x.log");
    assert_eq!(
        world.call("files_list", json!({ "depth": 1 })).text(),
        ".gitignore (24 bytes)\nsrc/\n"
    );
    world.call("files_search", json!({ "pattern": "(" })).expect(1).says("unclosed group");
    world.call("files_list", json!({ "path": "nowhere" })).expect(1);

    world.file("many", "hit\n".repeat(700));
    assert_has(
        &world.call("files_search", json!({ "pattern": "hit" })).text(),
        "many:500:hit\n[Cut. Narrow it down, or go on with offset 500.]",
    );
    assert!(
        world
            .call("files_search", json!({ "pattern": "hit", "offset": 500 }))
            .text()
            .starts_with("many:501:")
    );
}

#[test]
fn the_shell_works_on_the_same_files_and_a_failure_changes_nothing() {
    let world = World::new();
    world.file("in.csv", "b,2\na,1\n").file("greet.sh", "echo \"hello $1\"");
    let shell = |command: &str| world.call("shell_run", json!({ "command": command }));
    let pipeline = r#"sort in.csv | awk -F, '{ print "{\"n\":" $2 "}" }' > /tmp/x; jq -s 'map(.n) | add' /tmp/x > sum; ./greet.sh you"#;
    assert_eq!(shell(pipeline).text(), "hello you\n");
    assert_eq!(world.read("sum").unwrap(), "3\n");

    let before = world.snapshot();
    shell("rm sum; echo oops >&2; exit 4")
        .expect(1)
        .says("exit status 4\\n[stderr]\\noops")
        .says("changes were dropped");
    shell("mv -n sum in.csv && mkdir /tmp/d && mv sum in.csv /tmp/d && mv /tmp/d/* .").expect(0);
    shell("mv -b sum in.csv").expect(1).says("not supported");
    shell("chmod +x greet.sh").expect(1).says("modes cannot be changed");
    assert_eq!(world.snapshot(), before);
    let long = shell("seq 1 50000").text();
    assert!(
        long.starts_with("1\n") && long.ends_with("50000\n") && long.contains("sed -n"),
        "{}",
        &long[long.len() - 50..]
    );
}

#[test]
fn a_missing_or_huge_file_is_named_as_such() {
    let world = World::new();
    std::fs::File::create(world.workspace.join("huge")).unwrap().set_len(3 << 30).unwrap();
    let edit = |path| world.call("files_edit", json!({ "path": path, "old": "a", "new": "b" }));
    edit("huge").expect(1).says("huge: it is too large to change");
    let missing = edit("absent").expect(1).says("absent: No such file or directory");
    assert!(!missing.all().contains("os error"));
}
