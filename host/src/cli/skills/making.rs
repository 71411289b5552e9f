//! The commands for a skill's author.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tackroom::{CaseResult, Language, Package, Settings, read_document, shell_word};

use super::arguments::AddArguments;
use crate::cli::terminal::{self, line, quoted, safe};
use crate::cli::{App, Exit, usage};

const WATCH_INTERVAL: Duration = Duration::from_millis(250);

impl App {
    pub(super) fn new_skill(&self, folder: &Path, language: Language, phase: bool) -> Result<Exit> {
        tackroom::scaffold(folder, language, phase)?;
        let place = shell_word(&folder.to_string_lossy());
        self.terminal.result(&json!({ "path": folder }), || {
            format!("Made {place}. Next: cd {place} && tackroom skill build")
        })
    }

    pub(super) fn build(&self, folder: &Path, module: Option<&Path>) -> Result<Exit> {
        let built = tackroom::build(folder, module)?;
        let file = shell_word(
            &built.strip_prefix(std::env::current_dir()?).unwrap_or(&built).to_string_lossy(),
        );
        self.terminal.result(&json!({ "path": built }), || {
            format!("Built {file}. To install it: tackroom skill add {file}")
        })
    }

    pub(super) async fn test(
        &self,
        folder: &Path,
        no_build: bool,
        settings: &Settings,
    ) -> Result<Exit> {
        let source =
            if no_build { std::path::absolute(folder)? } else { tackroom::build(folder, None)? };
        let package = self.only_package(&source.to_string_lossy(), settings).await?;
        let results = self.host.test(package, &folder.join("tests.toml"), settings).await?;
        self.progress.clear();
        let failed = results.iter().filter(|case| !case.failures.is_empty()).count();
        let describe =
            |CaseResult { name, failures, observed }: &CaseResult| match failures.is_empty() {
                true => format!("ok    {}\n", line(name, 200)),
                false => {
                    let seen = terminal::json(observed).unwrap_or_default();
                    format!(
                        "FAIL  {}\n{}\n",
                        line(name, 200),
                        quoted(&format!("{}\nwith {seen}", failures.join("\n")))
                    )
                }
            };
        let summary = format!("{} passed, {failed} failed", results.len() - failed);
        self.terminal
            .result(&results, || results.iter().map(describe).chain([summary]).collect())?;
        Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
    }

    /// Never returns, except when the first version is not accepted.
    pub(super) async fn develop(
        &self,
        AddArguments { source, name, yes, .. }: AddArguments,
        settings: &Settings,
    ) -> Result<Exit> {
        let (folder, skills) = (Path::new(&source), self.host.skills());
        let rebuild = async || {
            let package = self
                .only_package(&tackroom::build(folder, None)?.to_string_lossy(), settings)
                .await?;
            skills.propose(package, name.as_deref(), &settings.limits).await
        };
        let mut seen = tackroom::fingerprint(folder);
        let mut first = rebuild().await?;
        first.keep_grant();
        if let exit @ Exit::Failed = self.accept(&[first], yes, settings)? {
            return Ok(exit);
        }
        self.terminal
            .say("Watching for changes. Ctrl-C stops that, and leaves the skill installed.");
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let now = tackroom::fingerprint(folder);
            if std::mem::replace(&mut seen, now) == now {
                continue;
            }
            // `--yes` was for the requests that the person knew of.
            let reloaded = rebuild().await.and_then(|mut proposal| match proposal.keep_grant() {
                true => skills.install(&proposal).map(|()| Exit::Done),
                false => self.accept(&[proposal], false, settings),
            });
            self.progress.clear();
            self.terminal.say(&match reloaded {
                Ok(Exit::Done) => "Reloaded.".into(),
                Ok(_) => "The version before is still installed.".into(),
                Err(error) => format!(
                    "error: {}\nThe version before is still installed.",
                    safe(&format!("{error:#}"))
                ),
            });
        }
    }

    pub(super) async fn sign(&self, source: &str, key: &Path, settings: &Settings) -> Result<Exit> {
        let password = || match std::env::var("MINISIGN_PASSWORD") {
            Ok(password) => Ok(password),
            Err(_) => Ok(dialoguer::Password::new()
                .with_prompt("The key's password")
                .allow_empty_password(true)
                .interact()?),
        };
        let file = tackroom::sign(
            &self.only_package(source, settings).await?,
            source.as_ref(),
            &read_document(key)?,
            password,
        )?;
        self.terminal.result(&json!({ "path": file }), || {
            format!("Wrote {}.", safe(&file.to_string_lossy()))
        })
    }

    pub(super) async fn publish(
        &self,
        source: &str,
        target: &str,
        settings: &Settings,
    ) -> Result<Exit> {
        let package = self.only_package(source, settings).await?;
        let (digest, signed) = (tackroom::Digest::of(&package.bytes), package.signature.is_some());
        // Nobody should pull what could not be installed.
        self.host.skills().propose(package.clone(), Some("published"), &settings.limits).await?;
        self.progress.clear();
        tackroom::publish(package, target).await?;
        let said = format!(
            "Published {digest}, {}, as {target}.",
            if signed { "signed" } else { "unsigned" }
        );
        self.terminal
            .result(&json!({ "target": target, "digest": digest, "signed": signed }), || said)
    }

    /// An author's own work, which needs no signature yet.
    async fn only_package(&self, source: &str, settings: &Settings) -> Result<Package> {
        let settings = Settings { publishers: Default::default(), ..settings.clone() };
        let mut packages = self.host.fetch(source, &[], &settings).await?.packages;
        packages
            .pop()
            .filter(|_| packages.is_empty())
            .ok_or_else(|| usage(format!("{source} holds several skills. Name one")))
    }
}
