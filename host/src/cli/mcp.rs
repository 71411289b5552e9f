//! `tackroom mcp`.

use anyhow::Result;
use tackroom::{Offer, Overrides};

use super::arguments::McpArguments;
use super::{App, Exit, usage};
use crate::mcp::{Access, Server};

const SHORTEST_TOKEN: usize = 16;

impl App {
    pub async fn mcp(
        &self,
        McpArguments { place, built_in, listen, allow_host, allow_origin, acting }: McpArguments,
    ) -> Result<Exit> {
        let offer = if built_in { Offer::Sandboxed } else { Offer::Installed };
        let mut settings = self.host.settings(&place.workspace)?;
        Overrides::from(acting).apply(&mut settings)?;
        for warning in self.host.runs().misspelt_gates(&place.workspace, &settings)? {
            self.terminal.say(&format!("warning: {}", super::terminal::safe(&warning)));
        }
        let server = Server::start(self.host.session(&place.workspace, settings, offer)?).await?;
        let serving = async {
            let Some(address) = listen else { return server.serve_stdio().await };
            let listener = super::serve::listen(address).await?;
            let token = match std::env::var("TACKROOM_MCP_TOKEN") {
                Ok(token) if token.len() >= SHORTEST_TOKEN => token,
                Ok(_) => {
                    return Err(usage(format!(
                        "TACKROOM_MCP_TOKEN must have at least {SHORTEST_TOKEN} characters"
                    )));
                }
                Err(_) => {
                    let mut random = [0; 24];
                    getrandom::fill(&mut random)?;
                    self.terminal.say(&format!("Token: {}", hex::encode(random)));
                    hex::encode(random)
                }
            };
            self.terminal.say(&format!("Serving MCP at http://{}/mcp", listener.local_addr()?));
            server
                .serve_http(listener, Access { token, hosts: allow_host, origins: allow_origin })
                .await
        };
        // Stopping in an orderly way lets the last calls reach the journal.
        tokio::select! {
            served = serving => served?,
            stopped = super::interruption()? => stopped?,
        }
        Ok(Exit::Done)
    }
}
