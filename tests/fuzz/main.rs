//! The libFuzzer entry point. FUZZ_TARGET names one of the folders beside this file, each of
//! which holds that target's seeds and every input that has found a fault.

#![no_main]

use std::sync::LazyLock;

use tackroom::fuzzing;

static CHECK: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
        Ok("manifest") => fuzzing::manifest,
        Ok("paths") => fuzzing::paths,
        Ok("url-rule") => fuzzing::url_rule,
        other => panic!("FUZZ_TARGET is {other:?}"),
    });

fuzzing::fuzz_target!(|input: &[u8]| CHECK(input));
