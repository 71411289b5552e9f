//! The functions that Tackroom adds to CEL.

use cel::{Context, ExecutionError, ResolveResult};
use serde_json::Value;

use super::{to_cel, to_json};
use crate::text::plain;

pub const NAMES: [&str; 2] = ["json", "fill"];

pub fn add_to(context: &mut Context) {
    let read = |value: &cel::Value| {
        to_json(value).map_err(|why| ExecutionError::function_error("json", why))
    };
    let json = move |value: cel::Value| -> ResolveResult { Ok(read(&value)?.to_string().into()) };
    let fill = move |template: cel::Value, values: cel::Value| -> ResolveResult {
        Ok(to_cel(filled(read(&template)?, &read(&values)?)))
    };
    let added = context.add_function("json", json).and(context.add_function("fill", fill));
    added.expect("CEL has neither of its own");
}

/// `template`, with each `#NAME` that `values` has put in. What is put in is not read again.
fn filled(template: Value, values: &Value) -> Value {
    match template {
        Value::Array(items) => items.into_iter().map(|it| filled(it, values)).collect(),
        Value::Object(entries) => {
            entries.into_iter().map(|(key, it)| (key, filled(it, values))).collect()
        }
        Value::String(text) => {
            let mut pieces = text.split('#');
            let start = pieces.next().unwrap_or_default().to_owned();
            let fill = |text: String, piece: &str| {
                let end = piece.find(|c: char| !c.is_alphanumeric()).unwrap_or(piece.len());
                match values.get(&piece[..end]) {
                    Some(value) => text + plain(value).trim() + &piece[end..],
                    None => text + "#" + piece,
                }
            };
            pieces.fold(start, fill).into()
        }
        other => other,
    }
}
