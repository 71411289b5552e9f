//! TOML files that people write, with each mistake traced to its line.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{suggest, usage};
use crate::text::read_document;
use crate::validation::Schema;

pub struct Document {
    pub name: String,
    pub text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self { name: path.display().to_string(), text: read_document(path)? })
    }

    pub fn parse<T: DeserializeOwned + JsonSchema>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let schema = schemars::schema_for!(T).to_value();
            let found =
                self.quoted_mistake(&error, &schema).or_else(|| self.wrong_value(&error, schema));
            usage!("{}", found.unwrap_or_else(|| format!("{}: {error}", self.name)))
        })
    }

    /// Serde places a mistake at its table, but its message may quote the key or value.
    fn quoted_mistake(&self, error: &toml::de::Error, schema: &Value) -> Option<String> {
        let (from, message, mut words) = (error.span()?.start, error.message(), Vec::new());
        collect_words(&self.root()?, &mut words);
        let (about, _) = message.split_once(", expected").unwrap_or((message, ""));
        words.retain(|(at, word)| *at >= from && about.contains(&format!("`{word}`")));
        let (at, word) = words.into_iter().min().filter(|_| !about.starts_with("missing"))?;
        let known = keys_of(schema);
        let hint = suggest(&word, known.iter().map(String::as_str).filter(|it| *it != word));
        let has_hint = about.starts_with("unknown") && !hint.is_empty();
        Some(self.at(at, &if has_hint { format!("{about}.{hint}") } else { message.into() }))
    }

    /// The schema knows where a value of the wrong type is.
    fn wrong_value(&self, error: &toml::de::Error, schema: Value) -> Option<String> {
        let (schema, value) = (Schema::new(schema), toml::from_str(&self.text).ok()?);
        let place = schema.compile().ok()?.iter_errors(&value).next()?.instance_path().to_string();
        let keys: Vec<_> = place.split('/').skip(1).map(String::from).collect();
        let problem = format!("{}: {}", keys.join("."), error.message());
        error.message().starts_with("invalid").then(|| self.locate(&keys, &problem))
    }

    /// `problem`, with the line of the value that `keys` lead to, or as near as they get.
    pub fn locate(&self, keys: &[String], problem: &str) -> String {
        let root = self.root();
        let (mut value, mut at) = (root.as_ref(), 0);
        for key in keys {
            value = value.and_then(|it| match (it.get_ref(), key.parse::<usize>()) {
                (list @ DeValue::Array(_), Ok(index)) => list.get(index),
                (table, _) => table.get(key.as_str()),
            });
            at = value.map_or(at, |it| it.span().start);
        }
        self.at(at, problem)
    }

    fn at(&self, offset: usize, problem: &str) -> String {
        let line = self.text[..offset].matches('\n').count() + 1;
        format!("{}, line {line}: {problem}", self.name)
    }

    fn root(&self) -> Option<Spanned<DeValue<'_>>> {
        let table = DeTable::parse(&self.text).ok()?;
        Some(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
    }
}

/// Every key and string, with where it starts.
fn collect_words(value: &Spanned<DeValue>, words: &mut Vec<(usize, String)>) {
    match value.get_ref() {
        DeValue::String(text) => words.push((value.span().start, text.trim().into())),
        DeValue::Array(items) => items.iter().for_each(|item| collect_words(item, words)),
        DeValue::Table(table) => table.iter().for_each(|(key, value)| {
            words.push((key.span().start, key.get_ref().to_string()));
            collect_words(value, words);
        }),
        _ => {}
    }
}

/// The keys and fixed words that a schema knows.
fn keys_of(schema: &Value) -> Vec<String> {
    let inner: Vec<&Value> = match schema {
        Value::Array(items) => items.iter().collect(),
        Value::Object(entries) => entries.values().collect(),
        _ => return Vec::new(),
    };
    let keys = schema["properties"].as_object().into_iter().flatten().map(|(key, _)| &**key);
    let fixed = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]);
    let own = keys.chain(fixed.filter_map(Value::as_str)).map(String::from);
    own.chain(inner.into_iter().flat_map(keys_of)).collect()
}
