//! Sources of tools that are not components.

mod bubblewrap;
mod command;
mod landlock;
mod mcp;

pub use bubblewrap::has_sandbox;
pub use command::{CommandSettings, Launch};
pub use mcp::{McpServer, RemoteTool, ServerSettings};
