//! Who a run acts for, and what their role allows.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ToolKind, selects};
use crate::error::suggest;

/// The entry for every principal who has none of their own.
const ANYONE: &str = "*";

/// The `[roles.NAME]` tables.
pub type Roles = BTreeMap<String, Role>;
/// The `[principals.NAME]` tables.
pub type Principals = BTreeMap<String, Member>;

/// A `[roles.NAME]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Role {
    /// Names, or patterns with `*`.
    tools: Vec<String>,
    /// What its tokens may do through the server. Default: start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) may: Option<BTreeSet<Ability>>,
    /// For rules to read.
    #[serde(flatten)]
    facts: Map<String, Value>,
}

impl Role {
    pub(crate) fn unrestricted() -> Self {
        Self { tools: vec!["*".into()], may: None, facts: Map::new() }
    }
}

/// Something that a role may do through the server.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
pub enum Ability {
    /// Start runs and call tools, and steer one's own runs.
    #[strum(to_string = "start runs")]
    Start,
    /// See everyone's runs, costs and memory.
    #[strum(to_string = "see what is others'")]
    SeeAll,
    /// Approve what gates and budgets stop, and steer any run that one sees.
    #[strum(to_string = "approve")]
    Approve,
    /// Change skills, memory and rules.
    #[strum(to_string = "manage skills, memory or rules")]
    Manage,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub role: String,
    #[serde(flatten)]
    facts: Map<String, Value>,
}

/// By default the person at this machine, who has no name and whom no role restricts.
#[derive(Default)]
pub struct Principal {
    name: String,
    standing: Option<(Member, Role)>,
}

impl Principal {
    pub fn find(name: Option<&str>, members: &Principals, roles: &Roles) -> Result<Self, String> {
        let role_of = |(name, member): (&String, &Member)| {
            let nearest = || suggest(&member.role, roles.keys().map(String::as_str));
            let missing =
                || format!("[principals.{name}]: there is no role `{}`.{}", member.role, nearest());
            Ok::<_, String>((member.clone(), roles.get(&member.role).ok_or_else(missing)?.clone()))
        };
        members.iter().try_for_each(|it| role_of(it).map(drop))?;
        let Some(name) = name else { return Ok(Self::default()) };
        // In memory's scopes, these stand for everyone and for the person at this machine.
        if [ANYONE, ""].contains(&name) {
            return Err(format!("`{name}` cannot name a principal"));
        }
        match members.get_key_value(name).or(members.get_key_value(ANYONE)) {
            None if !roles.is_empty() => Err(format!(
                "the principal `{name}` has no role.{} Give one under [principals]",
                suggest(name, members.keys().map(String::as_str))
            )),
            member => Ok(Self { name: name.into(), standing: member.map(role_of).transpose()? }),
        }
    }

    pub fn may_use(&self, tool: &str, kind: ToolKind) -> bool {
        kind.is_open_to_every_role()
            || self.standing.as_ref().is_none_or(|(_, role)| selects(&role.tools, tool))
    }

    pub(super) fn role_name(&self) -> &str {
        self.standing.as_ref().map_or("", |(member, _)| &member.role)
    }

    pub(super) fn describe(&self) -> Value {
        let mut facts = self.standing.as_ref().map_or_default(|it| it.0.facts.clone());
        facts.insert("name".into(), self.name.as_str().into());
        facts.insert("role".into(), self.role_name().into());
        facts.into()
    }

    pub(super) fn describe_role(&self) -> Value {
        let mut facts = self.standing.as_ref().map_or_default(|it| it.1.facts.clone());
        facts.insert("name".into(), self.role_name().into());
        facts.into()
    }
}
