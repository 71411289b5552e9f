//! The JSON Schema of a shape. It accepts exactly what the codec does.

use serde_json::{Map, Value, json};

use super::shape::{Case, Field, Integer, Shape};

const BASE64: &str = "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$";

pub fn schema(shape: &Shape) -> Value {
    match shape {
        Shape::Bool => json!({ "type": "boolean" }),
        Shape::Integer(integer) => {
            let (minimum, maximum) = integer.bounds();
            json!({ "type": "integer", "minimum": minimum, "maximum": maximum })
        }
        Shape::F32 => json!({ "type": "number", "minimum": f32::MIN, "maximum": f32::MAX }),
        Shape::F64 => json!({ "type": "number" }),
        Shape::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
        Shape::String => json!({ "type": "string" }),
        Shape::Bytes => json!({ "type": "string", "contentEncoding": "base64", "pattern": BASE64 }),
        Shape::List(item) => json!({ "type": "array", "items": schema(item) }),
        Shape::Map(keys, values) => map(keys, values),
        Shape::Tuple(items) => {
            let schemas: Vec<_> = items.iter().map(schema).collect();
            // `items` adds nothing here, but some providers reject an array without it.
            let length = items.len();
            json!({ "type": "array", "prefixItems": schemas, "items": {}, "minItems": length, "maxItems": length })
        }
        Shape::Record(fields) => object(fields),
        // A bare null could not say which of two options is empty.
        Shape::Option(inner) if inner.is_option() => nullable(tagged("some", schema(inner))),
        Shape::Option(inner) => nullable(schema(inner)),
        Shape::Enum(cases) => names(cases),
        Shape::Flags(cases) => {
            json!({ "type": "array", "items": names(cases), "uniqueItems": true })
        }
        Shape::Variant(cases) => one_of(cases),
        Shape::Result(cases) => one_of(&cases[..]),
    }
}

/// As [`schema`], but a float may also be one of the words for numbers that JSON lacks.
pub fn for_results(shape: &Shape) -> Value {
    fn widen(schema: &mut Value) {
        match schema {
            Value::Object(keywords) => {
                match keywords.get_mut("type") {
                    Some(kind) if *kind == "number" => *kind = json!(["number", "string"]),
                    Some(Value::Array(kinds)) if kinds[0] == "number" => {
                        kinds.push("string".into())
                    }
                    _ => {}
                }
                keywords.values_mut().for_each(widen);
            }
            Value::Array(items) => items.iter_mut().for_each(widen),
            _ => {}
        }
    }
    let mut schema = schema(shape);
    widen(&mut schema);
    schema
}

pub fn object(fields: &[Field]) -> Value {
    let properties: Map<_, _> =
        fields.iter().map(|it| (it.name.clone(), described(schema(&it.shape), &it.docs))).collect();
    let required: Vec<_> =
        fields.iter().filter(|it| !it.shape.is_option()).map(|it| &it.name).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn map(keys: &Shape, values: &Shape) -> Value {
    let mut map = json!({ "type": "object", "additionalProperties": schema(values) });
    map["propertyNames"] = match keys {
        Shape::String => return map,
        Shape::Bool => json!({ "enum": ["true", "false"] }),
        Shape::Integer(integer) => decimal_names(*integer),
        character => schema(character),
    };
    map
}

/// A key is a string, so only a pattern can hold it to the bounds of an integer.
fn decimal_names(integer: Integer) -> Value {
    let (minimum, maximum) = integer.bounds();
    let mut choices = format!("0|{}", from_one_to(maximum));
    if minimum < 0 {
        choices += &format!("|-(?:{})", from_one_to(minimum.unsigned_abs()));
    }
    let description = format!("An integer from {minimum} to {maximum}.");
    json!({ "pattern": format!("^(?:{choices})$"), "description": description })
}

/// A pattern for the numbers up to `limit`, which has several digits: the shorter ones, those that
/// first differ from it by a lower digit, and itself.
fn from_one_to(limit: u64) -> String {
    let digits = limit.to_string();
    let mut choices = vec![format!("[1-9][0-9]{{0,{}}}", digits.len() - 2)];
    for (place, digit) in digits.bytes().map(|it| it - b'0').enumerate() {
        let (lowest, remaining) = (u8::from(place == 0), digits.len() - place - 1);
        if digit > lowest {
            let same = &digits[..place];
            choices.push(format!("{same}[{lowest}-{}][0-9]{{{remaining}}}", digit - 1));
        }
    }
    choices.push(digits);
    choices.join("|")
}

fn names(cases: &[Case]) -> Value {
    let documented = cases.iter().filter(|case| !case.docs.is_empty());
    let docs: Vec<_> = documented.map(|case| format!("{}: {}", case.name, case.docs)).collect();
    let names: Vec<_> = cases.iter().map(|case| &case.name).collect();
    described(json!({ "type": "string", "enum": names }), &docs.join("\n"))
}

fn one_of(cases: &[Case]) -> Value {
    let choice = |case: &Case| match &case.payload {
        Some(payload) => described(tagged(&case.name, schema(payload)), &case.docs),
        None => names(std::slice::from_ref(case)),
    };
    json!({ "anyOf": cases.iter().map(choice).collect::<Vec<_>>() })
}

fn tagged(tag: &str, payload: Value) -> Value {
    json!({ "type": "object", "properties": { tag: payload }, "required": [tag], "additionalProperties": false })
}

fn nullable(mut schema: Value) -> Value {
    if let Some(choices) = schema.get_mut("anyOf").and_then(Value::as_array_mut) {
        choices.push(json!({ "type": "null" }));
        return schema;
    }
    if let Some(names) = schema.get_mut("enum").and_then(Value::as_array_mut) {
        names.push(Value::Null);
    }
    schema["type"] = json!([schema["type"], "null"]);
    schema
}

fn described(mut schema: Value, docs: &str) -> Value {
    if !docs.is_empty() {
        let own = schema["description"].as_str().map_or_default(|own| format!("\n{own}"));
        schema["description"] = format!("{docs}{own}").into();
    }
    schema
}
