//! Many calls, good and hostile, in one process.

use std::process::Command;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::network::site;
use crate::support::{Output, World};

const IN_OWN_PROCESS: &str = "IN_OWN_PROCESS";

/// Runs the calling test again by itself, so that it measures only its own memory.
/// True in that run, and false in the one that waited for it.
pub fn is_alone() -> bool {
    if std::env::var_os(IN_OWN_PROCESS).is_some() {
        return true;
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    again
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env(IN_OWN_PROCESS, "1");
    print!("{}", Output::from(again.output().unwrap()).expect(0).says("1 passed").stdout);
    false
}

/// The resident MiB and open descriptors of a process, or of `self`.
pub fn footprint(process: &str) -> (u64, usize) {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    let kib: u64 = resident.trim().trim_end_matches(" kB").parse().unwrap();
    (kib >> 10, std::fs::read_dir(format!("/proc/{process}/fd")).unwrap().count())
}

#[test]
fn ten_thousand_mixed_calls_leave_memory_and_descriptors_flat() {
    if !is_alone() {
        return;
    }
    let site = site();
    let world = World::with_probe(&["--write", "--host", &site.address.to_string()]);
    world.file(".env", "CANARY").settings("[limits]\nmemory_mib = 8\nwrite_mib = 1\nhandles = 64");
    let host = world.host();
    let patient = host.settings(&world.workspace).unwrap();
    let mut hasty = patient.clone();
    hasty.limits.call_seconds = 0.003.try_into().unwrap();
    let [patient, hasty] = [patient, hasty].map(|settings| {
        host.session(&world.workspace, settings, tackroom::Offer::Everything).unwrap()
    });
    let kinds: [(Value, &str); 10] = [
        (json!([["say", "good"]]), "good"),
        (json!([["read", "a.txt"], ["list", "."]]), "original"),
        (json!([["read", ".env"], ["read", "../x"]]), "Refused"),
        (json!([["net", "tcp", site.address]]), "raw socket"),
        (json!([["write", "a.txt", "half"], ["panic", "boom"]]), "boom"),
        (json!([["greed", "memory", "100"]]), "of memory"),
        (json!([["write-at", "big", "9000000", "x"]]), "wrote more"),
        (json!([["greed", "handles", "100"]]), "handles"),
        (json!([["write", "b", "x"], ["greed", "spin", "0"]]), "time limit"),
        (json!([["greed", "sleep", "9000"]]), "time limit"),
    ];
    let fetch = (json!([["net", "GET", site.url("/"), ""]]), "hello");

    let (runtime, before) = (tackroom::runtime().build().unwrap(), world.snapshot());
    let make = |count: usize| {
        runtime.block_on(stream::iter(0..count).for_each_concurrent(4, async |index| {
            // The server here keeps every request, so these are few.
            let (steps, expected) =
                if index % 100 == 0 { &fetch } else { &kinds[index % kinds.len()] };
            let session = if *expected == "time limit" { &hasty } else { &patient };
            let text = session
                .call("probe_act", json!({ "steps": steps }))
                .await
                .unwrap()
                .outcome()
                .unwrap()
                .text();
            assert!(text.contains(expected) && !text.contains("CANARY"), "{text}");
        }));
        host.flush().unwrap();
        footprint("self")
    };
    let (warm, after) = (make(2_000), make(8_000));
    println!("(MiB, descriptors) after 2,000 calls: {warm:?}; after 10,000: {after:?}");
    assert!(after.0 <= warm.0 + 8 && after.1 <= warm.1 + 2);
    assert_eq!(world.snapshot(), before);
}
