//! What stands behind a tool. Its name says nothing of that, since anyone can choose a name.

use serde::{Deserialize, Serialize};

/// The kind of a tool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    /// A component's function.
    Skill,
    /// An MCP server's tool.
    Mcp,
    /// A function of the program that embeds Tackroom.
    Function,
    /// A native command that the user has declared.
    Command,
    /// The user's check.
    Check,
    /// It searches, reads or runs `SKILL.md` skills.
    Guide,
    /// It recalls or remembers.
    Memory,
    /// It asks the user.
    Question,
    /// It hands in an agent's result.
    Submit,
    /// It reads on in a long result.
    Result,
    /// It sets another agent to work.
    Agent,
    /// It uses the blackboard, or messages between agents.
    Team,
}

impl ToolKind {
    /// An agent can always hand in its result and work with others, whose own calls are judged in
    /// turn. The user's check always runs.
    pub(crate) fn is_open_to_every_role(self) -> bool {
        matches!(self, Self::Submit | Self::Result | Self::Check | Self::Agent | Self::Team)
    }

    /// For reports on calls that format 1 recorded without a kind. No gate uses this.
    pub(crate) fn guessed_from(name: &str) -> Self {
        match name.split('_').next().unwrap_or_default() {
            "submit" => Self::Submit,
            "result" => Self::Result,
            "ask" => Self::Question,
            "agent" => Self::Agent,
            "board" | "message" => Self::Team,
            "skill" => Self::Guide,
            "memory" => Self::Memory,
            "command" => Self::Command,
            _ => Self::Skill,
        }
    }
}
