//! `tackroom init`, `doctor` and `completions`.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;
use serde_json::json;
use tackroom::{Health, ModelChoice, real_folder};

use super::arguments::Arguments;
use super::terminal::{line, safe};
use super::{App, Exit, usage};

impl App {
    pub fn init(
        &self,
        workspace: &Path,
        ModelChoice { model, base_url, .. }: ModelChoice,
    ) -> Result<Exit> {
        model.as_deref().map(tackroom::check_model).transpose()?;
        let setting = |key: &str, given: Option<String>, example: &str| match given {
            Some(value) => format!("{key} = {}", toml::Value::from(value)),
            None => format!("# {key} = \"{example}\""),
        };
        let text = include_str!("tackroom.toml.in")
            .replace("{base_url}", &setting("base_url", base_url, "http://localhost:8080/v1"))
            .replacen("{model}", &setting("model", model, "anthropic/claude-sonnet-5"), 1);
        let path = real_folder(workspace)?.join("tackroom.toml");
        let created = std::fs::File::create_new(&path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => usage(format!(
                "{} exists, and is left as it is. Edit it, then run `tackroom trust`",
                path.display()
            )),
            _ => usage(format!("cannot write {}: {error}", path.display())),
        });
        created?.write_all(text.as_bytes())?;
        self.host.trust(workspace)?;
        self.terminal.result(&json!({ "path": path }), || {
            format!(
                "Wrote {}. After you edit it, run `tackroom trust`.\nNext: tackroom doctor",
                safe(&path.to_string_lossy())
            )
        })
    }

    pub async fn doctor(
        &self,
        workspace: &Path,
        model: ModelChoice,
        offline: bool,
    ) -> Result<Exit> {
        let findings = self.host.examine(workspace, &model, offline).await;
        self.progress.clear();
        self.terminal.result(&findings, || {
            findings
                .iter()
                .map(|it| format!("{:<8} {:<15} {}\n", it.health, it.name, line(&it.detail, 1000)))
                .collect()
        })?;
        Ok(if findings.iter().any(|it| it.health == Health::Broken) {
            Exit::Failed
        } else {
            Exit::Done
        })
    }

    pub fn completions(&self, shell: clap_complete::Shell) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Arguments::command(), "tackroom", &mut script);
        let script = String::from_utf8(script)?;
        self.terminal.result(&json!({ "script": script }), || script.clone())
    }
}
