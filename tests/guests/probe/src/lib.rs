//! A bare component that does whatever a test tells it to, however unwise.

mod files;
mod greed;
mod network;

wit_bindgen::generate!({ path: ["../../../wit", "wit"], world: "test:probe/probe", generate_all });

type Step = Result<String, Box<dyn std::error::Error>>;

struct Probe;
export!(Probe);

impl Guest for Probe {
    fn act(steps: Vec<Vec<String>>) -> Vec<String> {
        let report = |step: &Vec<String>| {
            let words: Vec<&str> = step.iter().map(String::as_str).collect();
            perform(&words).unwrap_or_else(|error| format!("error: {error}"))
        };
        steps.iter().map(report).collect()
    }
}

fn perform(step: &[&str]) -> Step {
    match *step {
        ["say", text] => Ok(text.into()),
        ["env"] => Ok(format!("{:?}", std::env::vars().collect::<Vec<_>>())),
        ["config"] => Ok(format!("{:?}", wasi::config::store::get_all()?)),
        ["config", key] => Ok(format!("{:?}", wasi::config::store::get(key)?)),
        ["args"] => Ok(format!("{:?}", std::env::args().collect::<Vec<_>>())),
        ["stdin"] => Ok(std::io::read_to_string(std::io::stdin())?),
        ["print", text] => {
            println!("{text}");
            eprintln!("{text}");
            Ok(String::new())
        }
        ["panic", message] => panic!("{message}"),
        ["exit"] => std::process::exit(0),
        ["greed", ref rest @ ..] => greed::perform(rest),
        ["net", ref rest @ ..] => network::perform(rest),
        _ => files::perform(step),
    }
}
