//! MCP servers, over stdio or HTTP. One is started on its first call, and again after any trouble.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rmcp::model::{CallToolRequestParams, ContentBlock, ProtocolVersion};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService, ServiceError,
};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport, TokioChildProcess};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use url::Url;

use crate::sandbox::{Seconds, is_loopback, is_secure};
use crate::store::Digest;
use crate::text::visible;

/// Without these, few programs start at all. None holds a credential.
const BASIC_ENVIRONMENT: [&str; 4] = ["PATH", "HOME", "LANG", "TMPDIR"];
const MOST_TOOLS: usize = 1000;
const MOST_AT_ONCE: usize = 8;

/// An `[mcp.NAME]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    /// A program and its arguments, for a server on stdio.
    pub command: Vec<String>,
    /// Its environment. These values are stored with each run, so they are not for secrets.
    pub env: BTreeMap<String, String>,
    /// Variables to pass on from this process. Their values are scrubbed from results.
    pub pass_env: Vec<String>,
    /// In place of `command`: a Streamable HTTP endpoint.
    pub url: Option<Url>,
    /// The variable that holds its bearer token.
    pub token_env: Option<String>,
}

impl ServerSettings {
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match (&self.url, self.command.is_empty()) {
            (None, false) if self.token_env.is_none() => Ok(()),
            (Some(url), true) if self.env.is_empty() && self.pass_env.is_empty() => {
                is_secure(url).ok_or("`url` must be https://, unless it is on this machine")
            }
            _ => {
                Err("give either `command`, with `env` and `pass_env`, or `url`, with `token_env`")
            }
        }
    }

    /// Identifies the server that these settings reach.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of(
            format!("{:?} {:?}", self.command, self.url.as_ref().map(Url::as_str)).as_bytes(),
        )
    }
}

/// A server's tool, as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteTool {
    /// The server's own name for it.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

type Connection = Arc<RunningService<RoleClient, ()>>;

pub struct McpServer {
    name: String,
    settings: ServerSettings,
    folder: PathBuf,
    patience: Seconds,
    slots: Semaphore,
    /// With the tools that it listed when it was made.
    connection: Mutex<Option<(Connection, Vec<RemoteTool>)>>,
}

impl McpServer {
    /// A server on stdio runs in `folder`. `patience` is for starting it, and for each call.
    pub fn new(name: &str, settings: &ServerSettings, folder: PathBuf, patience: Seconds) -> Self {
        Self {
            name: name.into(),
            settings: settings.clone(),
            folder,
            patience,
            slots: Semaphore::new(MOST_AT_ONCE),
            connection: Mutex::default(),
        }
    }

    /// Its tools as they are now.
    pub async fn tools(&self) -> Result<Vec<RemoteTool>> {
        Ok(self.connect().await?.1)
    }

    /// Returns whether the call succeeded, and its result. `tool` is as it was pinned.
    pub async fn call(&self, tool: &RemoteTool, arguments: &Value) -> Result<(bool, Value)> {
        let _slot = self.slots.acquire().await;
        let (connection, tools) = self.connect().await?;
        let name = &self.name;
        ensure!(
            tools.contains(tool),
            "the server has changed or removed this tool since it was pinned. To review that: tackroom skill pin {name}"
        );
        let mut request = CallToolRequestParams::new(tool.name.clone());
        request.arguments = arguments.as_object().cloned();
        let trouble =
            match tokio::time::timeout(self.patience.duration(), connection.call_tool(request))
                .await
            {
                Ok(Ok(result)) => {
                    let text = result.content.iter().map(as_text).collect::<Vec<_>>().join("\n");
                    let value = result.structured_content.unwrap_or(text.into());
                    return Ok((
                        result.is_error != Some(true),
                        serde_json::from_str(&self.scrub(value.to_string()))?,
                    ));
                }
                Ok(Err(ServiceError::McpError(refusal))) => {
                    return Ok((false, self.scrub(refusal.message.into()).into()));
                }
                Ok(Err(error)) => self.scrub(error.to_string()),
                Err(_) => format!("no answer within {} (limits.call_seconds)", self.patience),
            };
        self.connection.lock().await.take_if(|(current, _)| Arc::ptr_eq(current, &connection));
        bail!(
            "the MCP server `{name}` failed, and the call may or may not have taken effect: {trouble}"
        )
    }

    async fn connect(&self) -> Result<(Connection, Vec<RemoteTool>)> {
        let mut current = self.connection.lock().await;
        if let Some(live) =
            current.as_ref().filter(|(it, _)| !it.is_closed() && !it.is_transport_closed())
        {
            return Ok(live.clone());
        }
        let connecting = async {
            let both = ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                legacy_version: None,
            };
            // Some older servers exit at a request that they do not know.
            let connection = match self.start(both).await {
                Ok(connection) => connection,
                Err(_) => self.start(ClientLifecycleMode::Initialize).await?,
            };
            let tools =
                connection.list_all_tools().await?.into_iter().take(MOST_TOOLS).map(|tool| {
                    RemoteTool {
                        name: tool.name.into(),
                        description: visible(&tool.description.unwrap_or_default()),
                        parameters: Value::Object(Arc::unwrap_or_clone(tool.input_schema)),
                    }
                });
            anyhow::Ok((connection, tools.collect()))
        };
        let late = || anyhow!("no answer within {} (limits.call_seconds)", self.patience);
        let connected = tokio::time::timeout(self.patience.duration(), connecting)
            .await
            .unwrap_or_else(|_| Err(late()));
        let connected = connected.map_err(|error| {
            anyhow!(
                "cannot reach the MCP server `{}`: {}",
                self.name,
                self.scrub(format!("{error:#}"))
            )
        })?;
        Ok(current.insert(connected).clone())
    }

    async fn start(&self, mode: ClientLifecycleMode) -> Result<Connection> {
        let ServerSettings { command, env, pass_env, url, token_env } = &self.settings;
        let variable =
            |name: &String| std::env::var(name).with_context(|| format!("{name} is not set"));
        let Some(url) = url else {
            let mut child = tokio::process::Command::new(&command[0]);
            child.args(&command[1..]).current_dir(&self.folder).kill_on_drop(true).env_clear();
            child
                .envs(
                    BASIC_ENVIRONMENT
                        .iter()
                        .filter_map(|name| Some((name, std::env::var_os(name)?))),
                )
                .envs(env);
            pass_env
                .iter()
                .try_for_each(|name| variable(name).map(|value| _ = child.env(name, value)))?;
            // Its stderr could put anything on the user's terminal.
            let spawned = TokioChildProcess::builder(child).stderr(Stdio::null()).spawn();
            return serve(spawned.with_context(|| format!("cannot run {}", command[0]))?.0, mode)
                .await;
        };
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        config.auth_header = token_env.as_ref().map(variable).transpose()?;
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = if is_loopback(url) { http.no_proxy() } else { http }.build()?;
        serve(StreamableHttpClientTransport::with_client(http, config), mode).await
    }

    fn scrub(&self, text: String) -> String {
        let names = self.settings.pass_env.iter().chain(&self.settings.token_env);
        let secrets = names
            .filter_map(|name| Some((name, std::env::var(name).ok().filter(|it| it.len() >= 6)?)));
        secrets.fold(text, |text, (name, value)| {
            let escaped = Value::from(value.as_str()).to_string();
            text.replace(&escaped[1..escaped.len() - 1], &format!("[{name}]"))
        })
    }
}

async fn serve<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    mode: ClientLifecycleMode,
) -> Result<Connection> {
    Ok(().serve_with_lifecycle(transport, mode).await?.into())
}

fn as_text(content: &ContentBlock) -> String {
    let json = serde_json::to_value(content).unwrap_or_default();
    let text =
        ["/text", "/resource/text", "/uri"].iter().find_map(|place| json.pointer(place)?.as_str());
    text.map_or_else(
        || format!("[{} content, which is left out]", json["type"].as_str().unwrap_or("other")),
        String::from,
    )
}
