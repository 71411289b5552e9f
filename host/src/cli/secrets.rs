//! `tackroom secret`. A value never comes from an argument, where other processes could read it.

use std::io::{self, IsTerminal, Read};

use anyhow::Result;
use serde_json::{Value, json};
use tackroom::{Secret, SecretSource};

use super::arguments::SecretCommand;
use super::{App, Exit};

const STDIN_BYTES: u64 = 1 << 20;

impl App {
    pub fn secret(&self, command: SecretCommand) -> Result<Exit> {
        let secrets = self.host.skills().secrets();
        match command {
            SecretCommand::Set { name, host, env, in_query } => {
                let source = env.map_or_else(
                    || read_value(&name).map(SecretSource::Value),
                    |it| Ok(SecretSource::Environment(it)),
                )?;
                let secret = Secret { source, hosts: host, in_query };
                secrets.set(&name, secret.clone())?;
                let hint = format!(
                    "Set {name}. To let a skill use it: tackroom skill grant SKILL --secret {name}"
                );
                self.terminal.result(&without_value(&name, &secret), || hint)
            }
            SecretCommand::Remove { name } => {
                secrets.remove(&name)?;
                self.terminal.result(&json!({ "name": name, "removed": true }), || {
                    format!("Removed {name}.")
                })
            }
            SecretCommand::List => {
                let all = secrets.all()?;
                let values: Vec<_> =
                    all.iter().map(|(name, secret)| without_value(name, secret)).collect();
                let row = |(name, secret): (&String, &Secret)| {
                    let hosts: Vec<_> = secret.hosts.iter().map(ToString::to_string).collect();
                    let source = variable(secret)
                        .map_or("stored".into(), |variable| format!("from ${variable}"));
                    format!("{name}, {source}, for {}\n", hosts.join(", "))
                };
                self.terminal.result(&values, || {
                    if all.is_empty() {
                        "No secrets.".into()
                    } else {
                        all.iter().map(row).collect()
                    }
                })
            }
        }
    }
}

fn read_value(name: &str) -> Result<String> {
    let value = match io::stdin().is_terminal() {
        true => dialoguer::Password::new().with_prompt(format!("Value of {name}")).interact()?,
        false => io::read_to_string(io::stdin().take(STDIN_BYTES))?,
    };
    Ok(value.trim_start_matches('\u{feff}').trim().into())
}

fn variable(secret: &Secret) -> Option<&str> {
    if let SecretSource::Environment(variable) = &secret.source { Some(variable) } else { None }
}

fn without_value(name: &str, secret: &Secret) -> Value {
    json!({ "name": name, "hosts": secret.hosts, "env": variable(secret), "in_query": secret.in_query })
}
