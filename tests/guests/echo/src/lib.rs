//! The least that a tool can be, for benchmarks.

wit_bindgen::generate!("echo");

struct Echo;
export!(Echo);

impl Guest for Echo {
    fn echo(input: String) -> String {
        input
    }
}
