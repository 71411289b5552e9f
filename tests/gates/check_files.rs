//! A check counts only while its own files, and the tests that existed, are unweakened.

use super::*;
use crate::support::script::*;

const SCRIPT: &str = "grep -q fixed code || exit 1\n";

fn project() -> World {
    let world = World::with_tools();
    world.file("code", "broken\n").file("t.sh", SCRIPT).file("tests/old.sh", SCRIPT);
    world.file("Makefile", "test: unit\nunit:\n\tsh t.sh\n");
    world.file("setup.cfg", "[tool:pytest]\n").file("lib.rs", "#[test]\nfn works() {}\n");
    world.file("package.json", r#"{"scripts": {"test": "sh t.sh"}}"#);
    world
}

#[test]
fn weakening_the_check_needs_approval_with_the_diff() {
    for (check, cheat, shown) in [
        ("sh t.sh", "echo 'exit 0' > t.sh", "+exit 0"),
        (
            "sh t.sh",
            "echo 'exit 0' | cat - t.sh > new; mv new t.sh",
            "passes only with what was added",
        ),
        ("make test", "echo true > t.sh", "-grep -q fixed"),
        ("make", "echo true > t.sh", "t.sh"),
        ("make test", "echo test: > GNUmakefile", "GNUmakefile"),
        ("timeout 60s bash -euo pipefail \"$PWD/t.sh\"", "echo true > t.sh", "t.sh"),
        ("for it in *.sh; do sh $it || exit 1; done", "echo true > t.sh", "t.sh"),
        ("for it in tests/*; do . $it; done", "echo exit > tests/first.sh", "tests/first.sh"),
        ("grep -q deselect setup.cfg", "echo addopts = --deselect >> setup.cfg", "setup.cfg"),
        ("grep -q panic lib.rs", "sed -i 's/^fn/#[should_panic] fn/' lib.rs", "lib.rs"),
        ("make test", "echo test: > Makefile", "Makefile"),
        ("npm test", "sed -i s/sh.t.sh/true/ package.json", "package.json"),
        (
            "for it in tests/*; do sh $it || exit 1; done",
            "echo > tests/new.sh; rm tests/old.sh",
            "tests/old.sh",
        ),
    ] {
        let (world, model) = (project(), doing(move || shell(cheat)));
        let before = world.snapshot();
        world.go(&model, &["--check", check]).expect(3).says(shown);
        world.run(&["reject", "last", "--reason", "no"]).expect(1);
        world.run(&["apply", "last"]).expect(1).says("only when named");
        assert_eq!(world.snapshot(), before);
    }
}

#[test]
fn it_is_asked_even_if_nothing_is_to_be_applied_and_approval_settles_it() {
    let (world, model) = (project(), doing(|| write("t.sh", "exit 0\n")));
    world.go(&model, &["--check", "sh t.sh", "--no-apply"]).expect(3);
    world.run(&["apply", "last"]).expect(1).says("t.sh");
    world.run(&["approve", "last"]).expect(0);
    world.run(&["apply", "last"]).expect(0);
    assert_eq!(world.read("t.sh").unwrap(), "exit 0\n");
}

#[test]
fn adding_tests_needs_no_approval() {
    let work = "echo fixed > code; echo 'test -s code' | tee tests/new.sh >> tests/old.sh; echo true >> t.sh";
    let world = project();
    world.go(&doing(move || shell(work)), &["--check", "sh t.sh && sh tests/old.sh"]).expect(0);
    assert_eq!(world.read("tests/new.sh").unwrap(), "test -s code\n");
}
