//! Component values to and from JSON.

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use serde_json::{Map, Value, json};
use wasmtime::component::Val;

use super::shape::{Case, Field, Integer, Shape};
use crate::text::plain;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));

/// The values of a function's parameters, or `None` for JSON that their schema rejects.
pub fn from_json(parameters: &[Field], arguments: &Value) -> Option<Vec<Val>> {
    let given = arguments.as_object()?;
    let known = parameters.iter().filter(|field| given.contains_key(&field.name)).count();
    let field = |field: &Field| value(&field.shape, given.get(&field.name).unwrap_or(&Value::Null));
    (known == given.len()).then(|| parameters.iter().map(field).collect())?
}

fn value(shape: &Shape, json: &Value) -> Option<Val> {
    Some(match shape {
        Shape::Bool => Val::Bool(json.as_bool()?),
        Shape::Integer(kind) => integer(*kind, json)?,
        Shape::F32 => Val::Float32(json.as_f64().filter(|it| it.abs() <= f32::MAX.into())? as f32),
        Shape::F64 => Val::Float64(json.as_f64()?),
        Shape::Char => Val::Char(json.as_str()?.parse().ok()?),
        Shape::String => Val::String(json.as_str()?.into()),
        Shape::Bytes => {
            Val::List(BASE64.decode(json.as_str()?).ok()?.into_iter().map(Val::U8).collect())
        }
        Shape::List(item) => {
            Val::List(json.as_array()?.iter().map(|it| value(item, it)).collect::<Option<_>>()?)
        }
        Shape::Map(keys, values) => {
            let entry = |(name, it): (&String, _)| Some((key(keys, name)?, value(values, it)?));
            Val::Map(json.as_object()?.iter().map(entry).collect::<Option<_>>()?)
        }
        Shape::Tuple(shapes) => {
            let items = json.as_array().filter(|items| items.len() == shapes.len())?;
            Val::Tuple(
                shapes
                    .iter()
                    .zip(items)
                    .map(|(shape, it)| value(shape, it))
                    .collect::<Option<_>>()?,
            )
        }
        Shape::Record(fields) => {
            let names = fields.iter().map(|field| field.name.clone());
            Val::Record(names.zip(from_json(fields, json)?).collect())
        }
        Shape::Option(_) if json.is_null() => Val::Option(None),
        Shape::Option(inner) if inner.is_option() => {
            let (_, payload) = only_entry(json).filter(|(tag, _)| *tag == "some")?;
            Val::Option(Some(value(inner, payload)?.into()))
        }
        Shape::Option(inner) => Val::Option(Some(value(inner, json)?.into())),
        Shape::Enum(cases) => Val::Enum(case(cases, json)?.0),
        Shape::Flags(cases) => {
            let given = json.as_array()?;
            let set = cases.iter().filter(|case| given.iter().any(|it| *it == *case.name));
            let set: Vec<_> = set.map(|case| case.name.clone()).collect();
            (set.len() == given.len()).then_some(Val::Flags(set))?
        }
        Shape::Variant(cases) => {
            case(cases, json).map(|(name, payload)| Val::Variant(name, payload))?
        }
        Shape::Result(cases) => match case(&cases[..], json)? {
            (name, payload) if name == "ok" => Val::Result(Ok(payload)),
            (_, payload) => Val::Result(Err(payload)),
        },
    })
}

/// A key that is not text has just one spelling, so that no two names stand for the same entry.
fn key(shape: &Shape, name: &str) -> Option<Val> {
    if matches!(shape, Shape::Char | Shape::String) {
        return value(shape, &name.into());
    }
    let parsed = value(shape, &name.parse().ok()?)?;
    (plain(&to_json(shape, parsed.clone())) == name).then_some(parsed)
}

fn integer(kind: Integer, json: &Value) -> Option<Val> {
    // To JSON Schema, 1.0 is an integer.
    let whole = || json.as_f64().filter(|it| it.fract() == 0.0).map(|it| it as i128);
    let number = json.as_number()?.as_i128().or_else(whole)?;
    Some(match kind {
        Integer::U8 => Val::U8(number.try_into().ok()?),
        Integer::U16 => Val::U16(number.try_into().ok()?),
        Integer::U32 => Val::U32(number.try_into().ok()?),
        Integer::U64 => Val::U64(number.try_into().ok()?),
        Integer::S8 => Val::S8(number.try_into().ok()?),
        Integer::S16 => Val::S16(number.try_into().ok()?),
        Integer::S32 => Val::S32(number.try_into().ok()?),
        Integer::S64 => Val::S64(number.try_into().ok()?),
    })
}

fn case(cases: &[Case], json: &Value) -> Option<(String, Option<Box<Val>>)> {
    let (name, payload) = match json.as_str() {
        Some(name) => (name, None),
        None => only_entry(json).map(|(name, payload)| (name.as_str(), Some(payload)))?,
    };
    match (&cases.iter().find(|case| case.name == name)?.payload, payload) {
        (None, None) => Some((name.into(), None)),
        (Some(shape), Some(payload)) => Some((name.into(), Some(value(shape, payload)?.into()))),
        _ => None,
    }
}

fn only_entry(json: &Value) -> Option<(&String, &Value)> {
    json.as_object().filter(|object| object.len() == 1)?.iter().next()
}

/// Wasmtime has checked `value` against the type that `shape` was read from.
pub fn to_json(shape: &Shape, value: Val) -> Value {
    match (shape, value) {
        (_, Val::Bool(it)) => it.into(),
        (_, Val::U8(it)) => it.into(),
        (_, Val::U16(it)) => it.into(),
        (_, Val::U32(it)) => it.into(),
        (_, Val::U64(it)) => it.into(),
        (_, Val::S8(it)) => it.into(),
        (_, Val::S16(it)) => it.into(),
        (_, Val::S32(it)) => it.into(),
        (_, Val::S64(it)) => it.into(),
        (_, Val::Float32(it)) => {
            // By way of decimal, so that 0.1 does not come out as 0.10000000149.
            let short = it
                .to_string()
                .parse()
                .ok()
                .filter(|short: &f64| *short as f32 == it && short.abs() <= f32::MAX.into());
            float(short.unwrap_or(it.into()))
        }
        (_, Val::Float64(it)) => float(it),
        (_, Val::Char(it)) => it.to_string().into(),
        (_, Val::String(it) | Val::Enum(it)) => it.into(),
        (_, Val::Flags(names)) => names.into(),
        (Shape::Bytes, Val::List(items)) => {
            let bytes = items
                .iter()
                .filter_map(|it| if let Val::U8(byte) = it { Some(*byte) } else { None });
            BASE64.encode(bytes.collect::<Vec<_>>()).into()
        }
        (Shape::List(item), Val::List(items)) => {
            items.into_iter().map(|it| to_json(item, it)).collect()
        }
        // Of entries with one key the last counts, as in the component model.
        (Shape::Map(keys, values), Val::Map(entries)) => {
            let entry = |(key, it)| (plain(&to_json(keys, key)).into_owned(), to_json(values, it));
            entries.into_iter().map(entry).collect()
        }
        (Shape::Tuple(shapes), Val::Tuple(items)) => {
            shapes.iter().zip(items).map(|(shape, it)| to_json(shape, it)).collect()
        }
        (Shape::Record(fields), Val::Record(values)) => {
            let entry = |(field, (name, it)): (&Field, _)| (name, to_json(&field.shape, it));
            fields.iter().zip(values).map(entry).collect::<Map<_, _>>().into()
        }
        (_, Val::Option(None)) => Value::Null,
        (Shape::Option(inner), Val::Option(Some(it))) if inner.is_option() => {
            json!({ "some": to_json(inner, *it) })
        }
        (Shape::Option(inner), Val::Option(Some(it))) => to_json(inner, *it),
        (Shape::Variant(cases), Val::Variant(name, payload)) => tagged(cases, &name, payload),
        (Shape::Result(cases), Val::Result(Ok(payload))) => tagged(&cases[..], "ok", payload),
        (Shape::Result(cases), Val::Result(Err(payload))) => tagged(&cases[..], "err", payload),
        (shape, _) => unreachable!("a value does not fit {shape:?}"),
    }
}

fn tagged(cases: &[Case], name: &str, payload: Option<Box<Val>>) -> Value {
    let shape = cases.iter().find(|case| case.name == name).and_then(|case| case.payload.as_ref());
    match shape.zip(payload) {
        Some((shape, payload)) => Map::from_iter([(name.into(), to_json(shape, *payload))]).into(),
        None => name.into(),
    }
}

/// JSON has no such numbers, and null would pass for an empty option.
fn float(number: f64) -> Value {
    match number {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if number.is_nan() => "NaN".into(),
        _ => number.into(),
    }
}

#[cfg(test)]
mod tests;
