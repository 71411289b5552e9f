//! JSON Schemas for the TOML files that people write, for their editors.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

/// A kind of file.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// tackroom.toml
    Settings,
    /// A workflow
    Workflow,
    /// skill.toml
    Manifest,
    /// A skill's tests.toml
    Tests,
    /// A suite for `eval`
    Suite,
}

impl Format {
    /// In draft 7, which is what TOML editors read.
    pub fn schema(self) -> Value {
        fn of<T: JsonSchema>() -> Value {
            SchemaSettings::draft07()
                .with_transform(RecursiveTransform(close_variants))
                .into_generator()
                .into_root_schema_for::<T>()
                .into()
        }
        match self {
            Self::Settings => of::<crate::settings::Settings>(),
            Self::Workflow => of::<crate::workflow::Workflow>(),
            Self::Manifest => of::<crate::skills::Manifest>(),
            Self::Suite => of::<crate::insight::Suite>(),
            Self::Tests => of::<crate::authoring::Cases>(),
        }
    }
}

/// Where kinds share some keys, as steps do, draft 7 can refuse unknown ones only by listing the rest.
fn close_variants(schema: &mut schemars::Schema) {
    let keys = |schema: &Value| {
        Vec::from_iter(
            schema["properties"].as_object().into_iter().flatten().map(|it| it.0.clone()),
        )
    };
    let shared = keys(schema.as_value());
    let variants =
        schema.get_mut("oneOf").and_then(Value::as_array_mut).filter(|_| !shared.is_empty());
    for variant in variants.into_iter().flatten() {
        variant["propertyNames"] = json!({ "enum": ([keys(variant), shared.clone()].concat()) });
    }
}
