//! JSON Schemas for the TOML files that people write, for their editors.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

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
}

impl Format {
    /// In draft 7, which is what TOML editors read.
    pub fn schema(self) -> Value {
        fn of<T: JsonSchema>() -> Value {
            SchemaSettings::draft07().into_generator().into_root_schema_for::<T>().into()
        }
        match self {
            Self::Settings => of::<crate::settings::Settings>(),
            Self::Workflow => of::<crate::workflow::Workflow>(),
            Self::Manifest => of::<crate::skills::Manifest>(),
            Self::Tests => of::<crate::authoring::Cases>(),
        }
    }
}
