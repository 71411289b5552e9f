//! Checks that a machine is ready for work.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;

use crate::connectors::has_sandbox;
use crate::model::{Endpoint, ModelChoice};
use crate::settings::Settings;
use crate::{Host, Language, real_folder};

/// How one part is.
#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    /// It works.
    Ok,
    /// It is not there, and runs can do without it.
    Missing,
    /// Runs need it.
    Broken,
}

/// What checking one part showed.
#[derive(Serialize)]
pub struct Finding {
    /// The part.
    pub name: String,
    /// How it is.
    pub health: Health,
    /// What is there, or what to do.
    pub detail: String,
}

fn finding(name: &str, otherwise: Health, result: Result<String>) -> Finding {
    let (health, detail) =
        result.map_or_else(|error| (otherwise, format!("{error:#}")), |it| (Health::Ok, it));
    Finding { name: name.into(), health, detail }
}

impl Host {
    /// Unless `offline`, the model and the embeddings each get one small request.
    pub async fn examine(
        &self,
        workspace: &Path,
        model: &ModelChoice,
        offline: bool,
    ) -> Vec<Finding> {
        let mut found = vec![finding("data folder", Health::Broken, self.examine_store())];
        match self.settings(workspace) {
            Err(error) => found.push(finding("settings", Health::Broken, Err(error))),
            Ok(mut settings) => {
                settings.choose(model);
                let valid = settings.gates(workspace).map(|_| "they are valid".into());
                found.push(finding("settings", Health::Broken, valid));
                // The rest can be examined without the project's file.
                settings.untrusted_file = None;
                let misspelt = self.runs.misspelt_gates(workspace, &settings).unwrap_or_default();
                found.extend(
                    misspelt
                        .into_iter()
                        .map(|it| finding("gates", Health::Missing, Err(anyhow!(it)))),
                );
                found.push(finding(
                    "model",
                    Health::Broken,
                    self.examine_model(workspace, &settings, offline).await,
                ));
                found.push(finding("secrets", Health::Broken, self.examine_secrets()));
                if let Some(choice) = &settings.memory.embeddings {
                    let trying = async {
                        self.runs
                            .recall(&settings)?
                            .vector("test")
                            .await
                            .map(|_| "it answers".into())
                    };
                    let result = if offline {
                        Endpoint::new(choice).map(|it| it.to_string())
                    } else {
                        trying.await
                    };
                    found.push(finding("embeddings", Health::Broken, result));
                }
            }
        }
        let remedy = || {
            anyhow!(
                "each --check or command will ask first. Install bubblewrap 0.11 or later, and allow user namespaces"
            )
        };
        found.push(finding(
            "native sandbox",
            Health::Missing,
            has_sandbox().then(|| "bubblewrap".into()).ok_or_else(remedy),
        ));
        for language in Language::value_variants() {
            let name = language.to_possible_value().expect("none is hidden").get_name().to_owned();
            found.push(finding(&format!("{name} skills"), Health::Missing, language.examine()));
        }
        found
    }

    fn examine_store(&self) -> Result<String> {
        let store = &self.runs.store;
        store.blobs.scratch()?;
        match store.damage()? {
            Some(damage) => Err(anyhow!(
                "{} is damaged ({damage}). Restore it from a backup",
                store.home().display()
            )),
            None => Ok(store.home().display().to_string()),
        }
    }

    fn examine_secrets(&self) -> Result<String> {
        let secrets = self.skills().secrets().all()?;
        for (name, secret) in &secrets {
            if let crate::SecretSource::Environment(variable) = &secret.source {
                ensure!(
                    std::env::var_os(variable).is_some(),
                    "the secret {name} comes from {variable}. Set that"
                );
            }
        }
        Ok(format!("{} set", secrets.len()))
    }

    async fn examine_model(
        &self,
        workspace: &Path,
        settings: &Settings,
        offline: bool,
    ) -> Result<String> {
        let model = Endpoint::new(&settings.choice())?;
        for (name, agent) in &settings.agents {
            Endpoint::new(&agent.choice().or(&settings.choice()))
                .map_err(|error| error.context(format!("[agents.{name}]")))?;
        }
        if offline {
            return Ok(format!("{model} has the key that it needs, and was not tried"));
        }
        let report = self
            .runs
            .errand("doctor", (&real_folder(workspace)?, settings.clone()), "check", json!({}))
            .await?;
        report
            .error
            .map_or(Ok(format!("{model} answers, and calls tools")), |error| Err(anyhow!(error)))
    }
}
