//! `tackroom skill`.

mod adding;
mod arguments;
mod consent;
mod making;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tackroom::{Grant, LOCK_FILE, Lock, Settings, Skill, real_folder};

pub use arguments::SkillCommand;
use consent::bullets;

use super::terminal::line;
use super::{App, Exit, usage};

impl App {
    pub async fn skill(&self, command: SkillCommand) -> Result<Exit> {
        let (skills, settings) = (self.host.skills(), self.host.settings(Path::new("."))?);
        match command {
            SkillCommand::New { name, lang, phase } => self.new_skill(&name, lang, phase),
            SkillCommand::Build { folder, module } => self.build(&folder, module.as_deref()),
            SkillCommand::Test { folder, no_build } => {
                self.test(&folder, no_build, &settings).await
            }
            SkillCommand::Sign { source, key } => self.sign(&source, &key, &settings).await,
            SkillCommand::Publish { source, target } => {
                self.publish(&source, &target, &settings).await
            }
            SkillCommand::Add(arguments) if arguments.dev => {
                self.develop(arguments, &settings).await
            }
            SkillCommand::Add(arguments) => self.add(arguments, &settings).await,
            SkillCommand::Sync { yes } => self.sync(yes, &settings).await,
            SkillCommand::Pin { server, yes } => self.pin(&server, yes, &settings).await,
            SkillCommand::Lock { names } => {
                let lock = Lock::write(&std::env::current_dir()?, skills, &names)?;
                self.terminal.result(&lock, || {
                    format!("Wrote {LOCK_FILE}, with {} skill(s).", lock.skills.len())
                })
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
                let guide = skill
                    .description
                    .guide
                    .iter()
                    .map(|it| format!("SKILL.md: {}", line(&it.description, 80)));
                let offers: Vec<_> = skill
                    .description
                    .is_phase
                    .then(|| "a phase".into())
                    .into_iter()
                    .chain(tools)
                    .chain(guide)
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
        Ok(json!(self.host.describe(skill, settings)?))
    }
}
