//! A well-behaved tool that takes and returns every kind of WIT value.

use exports::test::mirror::values::{self, Counter, GuestCounter, Sample};

wit_bindgen::generate!("mirror");
tackroom_sdk::describe!("../skill.toml", "../wit/mirror.wit");

struct Mirror;
export!(Mirror);

impl Guest for Mirror {
    fn echo(input: String) -> String {
        input
    }

    fn repeat(word: String, times: Option<u8>) -> Result<String, String> {
        match times.unwrap_or(2) {
            0 => Err("nothing to say".into()),
            times => Ok(word.repeat(times.into())),
        }
    }
}

impl GuestCounter for Mirror {}

impl values::Guest for Mirror {
    type Counter = Mirror;

    fn reflect(sample: Sample) -> Sample {
        sample
    }

    fn make_counter() -> Counter {
        Counter::new(Mirror)
    }
}
