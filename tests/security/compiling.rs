//! The compiler's limits, and the cache of native code.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::skills::{add_wat, component};
use crate::support::{World, assert_lacks, guest};

#[test]
fn compiling_is_limited_in_size_time_and_memory() {
    let world = World::with_own_cache();
    for (limit, why) in [
        ("component_mib = 1", "larger than 1 MiB"),
        ("compile_seconds = 0.05", "took more than 0.05 s"),
        ("compile_mib = 24", "limits.compile_mib"),
    ] {
        world
            .settings(&format!("limits.{limit}"))
            .run(&["skill", "add", &guest("shell"), "--name", "big", "--yes"])
            .expect(2)
            .says(why);
    }
    assert_eq!(world.home.join("cache").read_dir().unwrap().count(), 0);
    world.settings("").install("mirror", &[]);
}

#[test]
fn features_that_escape_the_limits_do_not_compile() {
    let world = World::new();
    for (name, item) in [
        ("shared", "(memory 1 1 shared)"),
        ("wide", "(memory i64 1)"),
        ("collected", "(type (struct))"),
        ("external", "(table 1 externref)"),
        ("throwing", "(tag)"),
        ("paged", "(memory 1 (pagesize 1))"),
    ] {
        add_wat(&world, name, &component(&format!("(core module {item})")))
            .expect(2)
            .says("does not compile");
    }
}

#[test]
fn the_listed_features_compile_and_newer_parts_of_the_component_model_do_not() {
    let world = World::new();
    let listed = "(core module
        (memory 1) (memory 1) (rec (type $f (sub (func))))
        (global i32 (i32.add (i32.const 1) (i32.const 2)))
        (func $tail (param (ref null $f)) (return_call_ref $f (local.get 0)))
        (func (param v128) (result v128) (i8x16.relaxed_swizzle (local.get 0) (local.get 0)))
        (func (param i64) (result i64 i64) (i64.mul_wide_u (local.get 0) (local.get 0))))";
    add_wat(&world, "listed", &component(listed)).expect(0);
    for item in ["(stream u8)", "(future)", "(func async)", "(list u8 4)", "error-context"] {
        let unlisted = component(&format!("(type {item})"));
        add_wat(&world, "unlisted", &unlisted).expect(2).says("does not compile");
    }
}

#[test]
fn a_manifest_cannot_make_the_host_fetch_a_schema() {
    let (world, server) =
        (World::new(), crate::support::server::Server::start(|_| Default::default()));
    for target in [server.url("/schema.json"), "file:///schema.json".into()] {
        world
            .add_probe_with(&format!("tools.act.schema.'$ref' = '{target}'"), &["--yes"])
            .expect(2)
            .says("the schema for `act` is wrong");
    }
    assert!(server.received().is_empty());
}

#[test]
fn native_code_comes_only_from_the_cache_and_a_damaged_entry_is_rebuilt() {
    let world = World::with_own_cache();
    world.install("mirror", &[]);
    let entry = world.home.join("cache").read_dir().unwrap().next().unwrap().unwrap().path();
    let good = fs::read(&entry).unwrap();
    let echo = || world.call("mirror_echo", json!({ "input": "fine" })).expect(0).says("\"fine\"");
    assert_lacks(&echo().stderr, "Compiling");

    let mut flipped = good.clone();
    flipped[good.len() / 3] ^= 1;
    for damaged in [&flipped[..], &good[..good.len() / 2], &[]] {
        fs::write(&entry, damaged).unwrap();
        echo().says("Compiling the skill");
        assert_eq!(fs::read(&entry).unwrap(), good);
    }
    fs::set_permissions(&entry, fs::Permissions::from_mode(0o666)).unwrap();
    echo().says("Compiling the skill");
    world
        .run(&["skill", "add", entry.to_str().unwrap(), "--yes"])
        .expect(2)
        .says("not a WebAssembly component");
}
