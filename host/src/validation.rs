//! JSON Schemas, with errors written for whoever must repair the value.

use std::sync::OnceLock;

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::text::excerpt;

const MOST_PROBLEMS: usize = 10;

/// Compiled on first use, since most of a run's tools are never called.
pub struct Schema {
    pub json: Value,
    validator: OnceLock<Result<Validator, String>>,
}

impl Schema {
    pub fn new(json: Value) -> Self {
        Self { json, validator: OnceLock::new() }
    }

    pub fn compile(&self) -> Result<&Validator, String> {
        // Skills write patterns, so these get an engine that cannot be made to backtrack.
        let options = || jsonschema::options().with_pattern_options(PatternOptions::regex());
        let built =
            self.validator.get_or_init(|| options().build(&self.json).map_err(|it| it.to_string()));
        built.as_ref().map_err(String::clone)
    }

    /// The error lists what is wrong, and where.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let validator = self.compile()?;
        if validator.is_valid(value) {
            return Ok(());
        }
        let problems = validator.iter_errors(value).take(MOST_PROBLEMS).map(|error| {
            let shown = excerpt(&error.instance().to_string(), 100).into_owned();
            match (error.instance_path().as_str(), error.masked_with(shown)) {
                ("", problem) => problem.to_string(),
                (place, problem) => format!("at {place}: {problem}"),
            }
        });
        Err(excerpt(&problems.collect::<Vec<_>>().join("; "), 4000).into())
    }
}
