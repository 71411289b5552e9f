//! A skill as it is shown.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Grant, Origin, Requests, Skill};
use crate::store::Digest;

/// What a skill is, where it came from, and what it may do.
#[derive(Serialize, JsonSchema)]
pub struct SkillInfo {
    /// The first part of its tools' names.
    pub name: String,
    /// The author's label.
    pub version: Option<String>,
    /// What it is for.
    pub description: Option<String>,
    /// The head of its `SKILL.md`.
    pub guide: Value,
    /// `None` if it is built in.
    pub origin: Option<Origin>,
    /// The hash of its component.
    pub digest: Digest,
    /// It came inside the binary.
    pub built_in: bool,
    /// It can run as an agent.
    pub phase: bool,
    /// Each `{name, description, parameters, read_only}`.
    pub tools: Vec<Value>,
    /// The exports that are no tools, with why.
    pub unusable: BTreeMap<String, String>,
    /// `None` for a bare component.
    pub requests: Option<Requests>,
    /// All that it is granted.
    pub grant: Grant,
    /// The same, in words.
    pub may: Vec<String>,
}

impl SkillInfo {
    /// For a skill that is installed, or only proposed.
    pub fn new(skill: &Skill, origin: Option<Origin>, grant: Grant) -> Self {
        let (about, manifest) = (&skill.description, skill.description.manifest.as_ref());
        let tools = about.functions.iter().map(|it| {
            json!({ "name": skill.tool_name(it), "description": it.description, "parameters": it.schema, "read_only": it.read_only })
        });
        Self {
            name: skill.name.clone(),
            version: manifest.and_then(|it| it.version.clone()),
            description: about
                .guide
                .as_ref()
                .map(|it| &it.description)
                .or(manifest.map(|it| &it.description))
                .cloned(),
            guide: json!(about.guide),
            digest: skill.digest,
            built_in: skill.built_in,
            phase: about.is_phase,
            tools: tools.collect(),
            unusable: about.unusable.clone().into_iter().collect(),
            requests: skill.requests().cloned(),
            may: grant.in_words(),
            origin,
            grant,
        }
    }
}
