//! Taking fields out of a result.

use serde_json::Value;

const MASK: &str = "[redacted]";
const WITHHELD: &str = "[redacted: this text names a hidden field, and is not JSON]";

/// Masks `fields` at any depth, and inside strings that hold JSON, as many tools return it so.
pub fn redact(value: &mut Value, fields: &[String]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, fields)),
        Value::Object(entries) => {
            for (key, value) in entries {
                match fields.iter().any(|field| field.eq_ignore_ascii_case(key)) {
                    true => *value = MASK.into(),
                    false => redact(value, fields),
                }
            }
        }
        Value::String(text) => match serde_json::from_str(text) {
            Ok(mut inner @ (Value::Array(_) | Value::Object(_))) => {
                redact(&mut inner, fields);
                *text = inner.to_string();
            }
            // Where such a field ends cannot be known, so all of the text goes.
            _ if fields.iter().any(|field| labels(text, field)) => *text = WITHHELD.into(),
            _ => {}
        },
        _ => {}
    }
}

/// Whether `field` stands in `text` as it would before a value, or in a heading row.
fn labels(text: &str, field: &str) -> bool {
    let (text, field) = (text.to_lowercase(), field.to_lowercase());
    let ends_a_label = |rest: &str| {
        rest.trim_start_matches(' ')
            .starts_with([':', '=', '"', '\'', '\\', '>', ',', '|', '\t', '\r', '\n'])
    };
    text.split(&field).skip(1).any(ends_a_label)
}
