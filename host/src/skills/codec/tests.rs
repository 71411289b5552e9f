//! The codec and the schema agree, for random types.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use wasmtime::component::Val;

use super::{to_json, value};
use crate::skills::schema::schema;
use crate::skills::shape::{Case, Field, Integer, Shape};
use crate::validation::Schema;

const NAMES: [&str; 4] = ["a", "some", "ok", "err"];
const INTEGERS: [Integer; 8] = {
    use Integer::*;
    [U8, U16, U32, U64, S8, S16, S32, S64]
};

fn cases(payloads: Vec<Option<Shape>>, names: &[&str]) -> Vec<Case> {
    let case =
        |(payload, name): (_, &&str)| Case { name: name.to_string(), docs: String::new(), payload };
    payloads.into_iter().zip(names).map(case).collect()
}

fn shapes() -> impl Strategy<Value = Shape> {
    let plain = [Shape::Bool, Shape::F32, Shape::F64, Shape::Char, Shape::String, Shape::Bytes];
    let named = [Shape::Enum, Shape::Flags].map(|kind| kind(cases(vec![None; 3], &NAMES)));
    let leaves = [&plain[..], &named, &INTEGERS.map(Shape::Integer)].concat();
    let keys =
        [&[Shape::Bool, Shape::Char, Shape::String][..], &INTEGERS.map(Shape::Integer)].concat();
    prop::sample::select(leaves).prop_recursive(4, 16, 3, move |inner| {
        let field =
            |(shape, name): (_, &str)| Field { name: name.into(), docs: String::new(), shape };
        let payloads = |count| prop::collection::vec(prop::option::of(inner.clone()), count);
        prop_oneof![
            inner.clone().prop_map(|it| Shape::List(it.into())),
            (prop::sample::select(keys.clone()), inner.clone())
                .prop_map(|(key, it)| Shape::Map(key.into(), it.into())),
            inner.clone().prop_map(|it| Shape::Option(it.into())),
            inner.clone().prop_map(|it| Shape::Option(Shape::Option(it.into()).into())),
            prop::collection::vec(inner.clone(), 1..4).prop_map(Shape::Tuple),
            prop::collection::vec(inner.clone(), 1..4)
                .prop_map(move |it| Shape::Record(it.into_iter().zip(NAMES).map(field).collect())),
            payloads(1..4).prop_map(|it| Shape::Variant(cases(it, &NAMES))),
            payloads(2..3).prop_map(|it| Shape::Result(cases(it, &NAMES[2..]).try_into().unwrap())),
        ]
    })
}

fn values(shape: &Shape) -> BoxedStrategy<Val> {
    let names = |cases: &[Case]| cases.iter().map(|case| case.name.clone()).collect::<Vec<_>>();
    let one_of = |cases: &[Case]| {
        let case = |case: &Case| match &case.payload {
            Some(shape) => {
                (Just(case.name.clone()), values(shape).prop_map(|it| Some(Box::new(it))).boxed())
            }
            None => (Just(case.name.clone()), Just(None).boxed()),
        };
        prop::strategy::Union::new(cases.iter().map(case))
    };
    match shape {
        Shape::Bool => any::<bool>().prop_map(Val::Bool).boxed(),
        Shape::Integer(Integer::U8) => any::<u8>().prop_map(Val::U8).boxed(),
        Shape::Integer(Integer::U16) => any::<u16>().prop_map(Val::U16).boxed(),
        Shape::Integer(Integer::U32) => any::<u32>().prop_map(Val::U32).boxed(),
        Shape::Integer(Integer::U64) => any::<u64>().prop_map(Val::U64).boxed(),
        Shape::Integer(Integer::S8) => any::<i8>().prop_map(Val::S8).boxed(),
        Shape::Integer(Integer::S16) => any::<i16>().prop_map(Val::S16).boxed(),
        Shape::Integer(Integer::S32) => any::<i32>().prop_map(Val::S32).boxed(),
        Shape::Integer(Integer::S64) => any::<i64>().prop_map(Val::S64).boxed(),
        Shape::F32 => {
            prop_oneof![any::<f32>(), Just(f32::MAX), Just(f32::MIN)].prop_map(Val::Float32).boxed()
        }
        Shape::F64 => any::<f64>().prop_map(Val::Float64).boxed(),
        Shape::Char => any::<char>().prop_map(Val::Char).boxed(),
        Shape::String => any::<String>().prop_map(Val::String).boxed(),
        Shape::Bytes => {
            prop::collection::vec(any::<u8>().prop_map(Val::U8), 0..8).prop_map(Val::List).boxed()
        }
        Shape::List(item) => prop::collection::vec(values(item), 0..3).prop_map(Val::List).boxed(),
        Shape::Map(key, item) => prop::collection::vec((values(key), values(item)), 0..3)
            .prop_map(|mut entries| {
                entries.dedup_by(|one, other| one.0 == other.0);
                Val::Map(entries)
            })
            .boxed(),
        Shape::Tuple(items) => {
            items.iter().map(values).collect::<Vec<_>>().prop_map(Val::Tuple).boxed()
        }
        Shape::Record(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|it| (Just(it.name.clone()), values(&it.shape))).collect();
            fields.prop_map(Val::Record).boxed()
        }
        Shape::Option(inner) => {
            prop::option::of(values(inner).prop_map(Box::new)).prop_map(Val::Option).boxed()
        }
        Shape::Enum(cases) => prop::sample::select(names(cases)).prop_map(Val::Enum).boxed(),
        Shape::Flags(cases) => {
            prop::sample::subsequence(names(cases), 0..=cases.len()).prop_map(Val::Flags).boxed()
        }
        Shape::Variant(cases) => {
            one_of(cases).prop_map(|(name, payload)| Val::Variant(name, payload)).boxed()
        }
        Shape::Result(cases) => one_of(&cases[..])
            .prop_map(|(name, it)| Val::Result(if name == "ok" { Ok(it) } else { Err(it) }))
            .boxed(),
    }
}

/// Values at and around every edge that a schema or the codec draws.
fn near_misses() -> Vec<Value> {
    let edges = json!([
        null, true, 0, -1, 1.0, 1.5, 127, 128, -129, 255, 256, 65_536, 4_294_967_296_u64, i64::MIN, u64::MAX, 1e19, 2e19,
        -1e19, 3.5e38, 1e300, "", "a", "ab", "é", "ok", "QQ==", "QR==", "QQ", "QQ==\n", "Q===", [], ["a"], ["a", "a"],
        ["ok", "a"], [1, 2], {}, { "a": null }, { "some": null }, { "ok": 1 }, { "ok": 1, "err": 1 }, { "z": 1 },
        { "true": 1 }, { "1": 1 }, { "": 1 }
    ]);
    edges.as_array().unwrap().clone()
}

fn pointers(json: &Value, at: String) -> Vec<String> {
    let inner: Vec<_> = match json {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect()
        }
        Value::Object(entries) => entries
            .iter()
            .map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it))
            .collect(),
        _ => Vec::new(),
    };
    inner
        .into_iter()
        .flat_map(|(key, it)| pointers(it, format!("{at}/{key}")))
        .chain([at.clone()])
        .collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(500) })]

    #[test]
    fn values_survive_json_and_the_schema_accepts_just_what_the_codec_does(
        (shape, original) in shapes().prop_flat_map(|shape| (Just(shape.clone()), values(&shape)))
    ) {
        let schema = Schema::new(schema(&shape));
        let json: Value = serde_json::from_str(&to_json(&shape, original.clone()).to_string()).unwrap();
        prop_assert_eq!(schema.check(&json), Ok(()));
        prop_assert_eq!(value(&shape, &json), Some(original));

        for (pointer, miss) in pointers(&json, String::new()).iter().flat_map(|at| near_misses().into_iter().map(move |it| (at, it))) {
            let mut damaged = json.clone();
            *damaged.pointer_mut(pointer).unwrap() = miss;
            prop_assert_eq!(schema.compile().unwrap().is_valid(&damaged), value(&shape, &damaged).is_some(), "{}", damaged);
        }
    }
}

#[test]
fn an_integer_key_has_one_spelling_and_stays_within_its_bounds() {
    for integer in INTEGERS {
        let shape = Shape::Map(Shape::Integer(integer).into(), Shape::Bool.into());
        let schema = Schema::new(schema(&shape));
        let accepts = |name: &str| {
            let json = json!({ name: true });
            assert_eq!(schema.check(&json).is_ok(), value(&shape, &json).is_some(), "{json}");
            value(&shape, &json).is_some()
        };
        let (minimum, maximum) = integer.bounds();
        let bounds = i128::from(minimum)..=i128::from(maximum);
        let steps = (0..20).flat_map(|power| (-9..=9).map(move |it| it * 10_i128.pow(power)));
        for number in steps.flat_map(|step| [*bounds.start(), 0, *bounds.end()].map(|it| it + step))
        {
            assert_eq!(accepts(&number.to_string()), bounds.contains(&number), "{number}");
        }
        assert!(
            !["01", "+1", "-0", "1.0", "1e1", " 1", "1\n", "", "\"1\""].into_iter().any(accepts)
        );
    }
}

#[test]
fn of_a_guests_entries_with_one_key_the_last_counts() {
    let entries = [1, 2].map(|it| (Val::Bool(true), Val::U8(it)));
    let shape = Shape::Map(Shape::Bool.into(), Shape::Integer(Integer::U8).into());
    assert_eq!(to_json(&shape, Val::Map(entries.into())), json!({ "true": 2 }));
}

#[test]
fn numbers_that_json_lacks_come_out_as_words() {
    let words = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY]
        .map(|it| to_json(&Shape::F64, Val::Float64(it)));
    assert_eq!(words, ["NaN", "Infinity", "-Infinity"]);
}
