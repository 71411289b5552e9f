//! Sources of tools that are not components, and so are not sandboxed.

mod mcp;

pub use mcp::{McpServer, RemoteTool, ServerSettings};
