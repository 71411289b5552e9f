//! What the tests share.

pub mod model;
#[path = "../../examples/support-tickets/service.rs"]
pub mod orders;
pub mod recording;
pub mod script;
pub mod server;
mod wire;
mod world;

pub use model::{Model, Reply, Request, call};
pub use world::{Daemon, Output, World, guest, tools};

/// Asserts that `text` contains `part`, and shows it if not.
#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected to find {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect to find {part:?} in:\n{text}");
}

/// A property test that makes the same cases every time, unless PROPTEST_RNG_SEED says otherwise.
pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    let defaults = Config::default();
    let rng_seed =
        if defaults.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { defaults.rng_seed };
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { defaults.cases } else { cases };
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..defaults })
}
