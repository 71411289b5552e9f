//! `tackroom serve` and `tackroom token`.

use std::net::SocketAddr;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;
use tokio::net::TcpListener;

use super::flags::{Choice, Place};
use super::terminal::{line, records};
use super::{App, Exit, usage};
use crate::server::Service;

#[derive(Args)]
pub struct ServeArguments {
    /// Where to listen
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7878")]
    listen: SocketAddr,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    model: Choice,
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    Create {
        /// Who it stands for
        principal: String,
        /// admin, approver, member, auditor, or one from your settings
        #[arg(long, default_value = "member")]
        role: String,
    },
    /// List tokens, without their secrets
    List,
    /// Make a token stop working
    Revoke { id: String },
}

pub async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        usage(format!("cannot listen on {address}: {error}. Choose another with --listen"))
    })
}

impl App {
    pub async fn serve(
        &self,
        ServeArguments { listen: address, place, model }: ServeArguments,
    ) -> Result<Exit> {
        let (terminal, stop) = (self.terminal, super::interruption()?);
        let warn = Box::new(move |warning: &str| {
            terminal.say(&format!("warning: {}", line(warning, 1000)))
        });
        let service = Service::new(self.host.clone(), &place.workspace, model.into(), warn)?;
        let listener = listen(address).await?;
        let url = format!("http://{}/", listener.local_addr()?);
        if !address.ip().is_loopback() {
            terminal.say("warning: tokens will cross the network in the clear, unless a TLS proxy is in front");
        }
        if !self.host.has_had_tokens()? {
            let (_, secret) =
                self.host.create_token("admin", "admin", &self.host.settings(&place.workspace)?)?;
            terminal.say(&format!("Token: {secret}\nIt is an admin's, and is shown this once. To sign in: {url}#token={secret}"));
        }
        terminal.say(&format!("Serving at {url}"));
        service.serve(listener, stop).await.map(|()| Exit::Done)
    }

    pub fn token(&self, command: TokenCommand) -> Result<Exit> {
        match command {
            TokenCommand::Create { principal, role } => {
                let (token, secret) = self.host.create_token(
                    &principal,
                    &role,
                    &self.host.settings(".".as_ref())?,
                )?;
                let mut value = json!(token);
                value["token"] = secret.as_str().into();
                self.terminal.result(&value, || secret)
            }
            TokenCommand::List => {
                let tokens: Vec<_> = self.host.tokens()?.iter().map(|it| json!(it)).collect();
                self.terminal.result(&tokens, || records(&["id", "principal", "role"], &tokens))
            }
            TokenCommand::Revoke { id } => {
                self.host.revoke_token(&id)?;
                self.terminal.result(&json!({ "id": id, "revoked": true }), || "Revoked.".into())
            }
        }
    }
}
