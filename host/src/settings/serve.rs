//! The server's settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

/// The `[serve]` table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServeSettings {
    /// The folders that callers may choose, by name. Default: the server's workspace.
    pub workspaces: BTreeMap<String, PathBuf>,
    /// The workflows that they may choose, by name: built-in ones or files. Default: all built-in ones.
    pub workflows: BTreeMap<String, String>,
    /// Told of each run that waits or ends.
    pub webhook: Option<url::Url>,
    /// The variable that holds the webhook's bearer token.
    pub webhook_token_env: Option<String>,
    /// Other names that clients use for the server, as in their Host header.
    pub hosts: Vec<String>,
    /// Where browsers find the console, if a proxy in front changes the Host header.
    pub origins: Vec<String>,
    /// For each token. Bursts may be five times this.
    pub requests_per_second: NonZeroU32,
    /// Runs that advance at once. The rest queue.
    pub at_once: NonZeroU32,
    /// How long runs get to stop by themselves after SIGTERM.
    pub drain_seconds: u32,
}

impl Default for ServeSettings {
    fn default() -> Self {
        let (workspaces, workflows, webhook, webhook_token_env, hosts, origins) =
            Default::default();
        let [requests_per_second, at_once] =
            [100, 1000].map(|it| NonZeroU32::new(it).expect("not zero"));
        Self {
            workspaces,
            workflows,
            webhook,
            webhook_token_env,
            hosts,
            origins,
            requests_per_second,
            at_once,
            drain_seconds: 25,
        }
    }
}
