//! `tackroom skill`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tackroom::{Globs, Grant, Settings, Skill, real_folder};

use super::arguments::{Capabilities, SkillCommand};
use super::consent::{self, bullets};
use super::prompt::read_line;
use super::terminal::line;
use super::{App, Exit, usage};

impl App {
    pub async fn skill(&self, command: SkillCommand) -> Result<Exit> {
        let (skills, settings) = (self.host.skills(), self.host.settings(Path::new("."))?);
        match command {
            SkillCommand::Add { source, name, yes } => {
                self.add(&source, name.as_deref(), yes, &settings).await
            }
            SkillCommand::Remove { name } => {
                skills.remove(&name)?;
                self.terminal.result(&json!({ "name": name, "removed": true }), || {
                    format!("Removed {name}.")
                })
            }
            SkillCommand::List => self.list_skills(&settings),
            SkillCommand::Inspect { name } => {
                let skill = skills.get(&name)?;
                let asks = bullets("It can be granted more:", consent::left_to_name(&skill));
                let text = format!(
                    "{}\n{}\n{asks}",
                    consent::offer(&skill),
                    self.holdings(&skill, &settings)?
                );
                self.terminal.result(&self.skill_json(&skill, &settings)?, || text)
            }
            SkillCommand::Grant { name, what } => {
                let grant = what.into_grant(real_folder)?;
                if grant == Grant::default() {
                    return Err(usage(
                        "say what to grant, such as --read or --host HOST. --help lists all",
                    ));
                }
                skills.grant(&name, &grant)?;
                self.report_grant(&name, &settings)
            }
            SkillCommand::Revoke { name, what } => {
                // A folder that is gone must still be revocable.
                let grant = what.into_grant(|folder| {
                    real_folder(folder).or_else(|_| Ok(std::path::absolute(folder)?))
                })?;
                if settings.skills.contains_key(&name) {
                    self.terminal.say(&format!("warning: what [skills.{name}] declares in your settings stays until you remove it there"));
                }
                skills.revoke(&name, Some(&grant).filter(|grant| **grant != Grant::default()))?;
                self.report_grant(&name, &settings)
            }
        }
    }

    async fn add(
        &self,
        source: &Path,
        name: Option<&str>,
        yes: bool,
        settings: &Settings,
    ) -> Result<Exit> {
        let proposal = self.host.skills().propose(source, name, &settings.limits).await?;
        self.progress.clear();
        let name = &proposal.skill.name;
        let mut said = format!("{name} is installed already, and keeps its grants.");
        if !proposal.changes_nothing() {
            let declared = settings
                .skills
                .get(name)
                .filter(|it| it.digest.is_none_or(|it| it == proposal.skill.digest));
            let shown = consent::proposal(&proposal, &declared.cloned().unwrap_or_default());
            match self.terminal.json {
                true => self.terminal.say(&shown),
                false => _ = self.terminal.result(&(), || shown)?,
            }
            if !yes && !self.terminal.interactive {
                return Err(usage(format!(
                    "{name} was not installed. Pass --yes to accept it without a prompt"
                )));
            } else if !yes
                && !read_line("Install it? [y/N] ")?
                    .is_some_and(|it| ["y", "yes"].contains(&it.to_lowercase().as_str()))
            {
                self.terminal.say("Nothing was installed.");
                return Ok(Exit::Failed);
            }
            self.host.skills().install(&proposal)?;
            said = format!("Installed {name}.");
        }
        self.terminal.result(&self.skill_json(&proposal.skill, settings)?, || said)
    }

    fn list_skills(&self, settings: &Settings) -> Result<Exit> {
        let skills = self.host.skills().list()?;
        let values = skills
            .iter()
            .filter(|_| self.terminal.json)
            .map(|skill| self.skill_json(skill, settings));
        self.terminal.result(&values.collect::<Result<Vec<_>>>()?, || {
            let width = skills.iter().map(|skill| skill.name.len()).max().unwrap_or(0);
            let row = |skill: &std::sync::Arc<Skill>| {
                let tools =
                    skill.description.functions.iter().map(|function| skill.tool_name(function));
                let offers: Vec<_> = skill
                    .description
                    .is_phase
                    .then(|| "a phase".into())
                    .into_iter()
                    .chain(tools)
                    .collect();
                let origin = if skill.built_in {
                    "built in".into()
                } else {
                    skill.digest.hex()[..8].to_owned()
                };
                format!("{:<width$}  {origin}  {}\n", skill.name, line(&offers.join(", "), 400))
            };
            skills.iter().map(row).collect()
        })
    }

    fn report_grant(&self, name: &str, settings: &Settings) -> Result<Exit> {
        let skill = self.host.skills().get(name)?;
        let text = self.holdings(&skill, settings)?;
        self.terminal.result(&self.skill_json(&skill, settings)?, || text)
    }

    fn holdings(&self, skill: &Skill, settings: &Settings) -> Result<String> {
        Ok(match self.host.grant(skill, settings)?.in_words() {
            words if words.is_empty() => format!("{} is granted nothing.", skill.name),
            words => bullets(&format!("{} may:", skill.name), words),
        })
    }

    fn skill_json(&self, skill: &Skill, settings: &Settings) -> Result<Value> {
        let description = &skill.description;
        let tools = description.functions.iter().map(|function| {
            json!({
                "name": skill.tool_name(function),
                "description": function.description,
                "parameters": function.schema,
                "read_only": function.read_only,
            })
        });
        Ok(json!({
            "name": skill.name,
            "version": description.manifest.as_ref().map(|it| &it.version),
            "description": description.manifest.as_ref().map(|it| &it.description),
            "digest": skill.digest,
            "built_in": skill.built_in,
            "phase": description.is_phase,
            "tools": tools.collect::<Vec<_>>(),
            "unusable": description.unusable,
            "requests": skill.requests(),
            "grant": self.host.grant(skill, settings)?,
        }))
    }
}

impl Capabilities {
    fn into_grant(self, find: impl Fn(&Path) -> Result<PathBuf>) -> Result<Grant> {
        let globs = |patterns| Globs::new(patterns).map_err(usage);
        let folders = |folders: Vec<PathBuf>| {
            folders.iter().map(|folder| find(folder)).collect::<Result<_>>()
        };
        let pair = |pair: &String| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (name.into(), value.into())
        };
        Ok(Grant {
            digest: None,
            read: globs(self.read)?,
            write: globs(self.write)?,
            reveal: globs(self.reveal)?,
            read_folders: folders(self.read_folder)?,
            write_folders: folders(self.write_folder)?,
            hosts: self.host,
            secrets: self.secret.into_iter().collect(),
            config: self.set.iter().map(pair).collect(),
            state: self.state,
        })
    }
}
