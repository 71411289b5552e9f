//! The commands that end in a person accepting something.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use tackroom::{LOCK_FILE, Lock, Locked, Proposal, Settings};

use super::arguments::AddArguments;
use super::consent::{self, bullets};
use crate::cli::prompt::read_line;
use crate::cli::terminal::{line, quoted};
use crate::cli::{App, Exit, usage};

impl App {
    pub(super) async fn add(
        &self,
        AddArguments { source, name, yes, mut packages, .. }: AddArguments,
        settings: &Settings,
    ) -> Result<Exit> {
        let skills = self.host.skills();
        if source == "python" {
            self.terminal.say("Building Python. The first time, that takes about a minute.");
            packages.splice(..0, skills.origin("python")?.unwrap_or_default().packages);
        }
        let found = self.host.fetch(&source, &packages, settings).await?;
        let (alone, mut skipped) = (found.packages.len() == 1, found.skipped);
        if name.is_some() && !alone {
            return Err(usage(format!(
                "--name needs one skill, and {source} holds {}",
                found.packages.len()
            )));
        }
        let (mut proposals, mut names) = (Vec::new(), BTreeSet::new());
        for package in found.packages {
            match skills.propose(package, name.as_deref(), &settings.limits).await {
                Ok(proposal) if names.insert(proposal.skill.name.to_lowercase()) => {
                    proposals.push(proposal)
                }
                Ok(proposal) => {
                    skipped.push(format!("a second skill is called {}", proposal.skill.name))
                }
                Err(error) if alone => return Err(error),
                Err(error) => skipped.push(format!("{error:#}")),
            }
        }
        skipped
            .iter()
            .for_each(|why| self.terminal.say(&format!("warning: skipped: {}", line(why, 600))));
        if proposals.is_empty() {
            return Err(usage(format!("none of the skills in {source} can be installed")));
        }
        self.accept(&proposals, yes, settings)
    }

    /// Shows the proposals, and installs them all if the person agrees.
    pub(super) fn accept(
        &self,
        proposals: &[Proposal],
        yes: bool,
        settings: &Settings,
    ) -> Result<Exit> {
        let new: Vec<_> = proposals.iter().filter(|it| !it.changes_nothing()).collect();
        let shown = new.iter().map(|proposal| {
            let declared = settings
                .skills
                .get(&proposal.skill.name)
                .filter(|it| it.holds_for(proposal.skill.digest));
            consent::proposal(proposal, &declared.cloned().unwrap_or_default())
        });
        let what = if let [one] = &new[..] {
            one.skill.name.clone()
        } else {
            format!("{} skills", new.len())
        };
        if !new.is_empty()
            && !self.agree(
                &shown.collect::<Vec<_>>().join("\n\n"),
                &format!("Install {what}?"),
                yes,
            )?
        {
            return Ok(Exit::Failed);
        }
        proposals.iter().try_for_each(|proposal| self.host.skills().install(proposal))?;

        let values = proposals
            .iter()
            .filter(|_| self.terminal.json)
            .map(|it| self.skill_json(&it.skill, settings));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        let value = if values.len() == 1 { values.remove(0) } else { values.into() };
        self.terminal.result(&value, || match new.is_empty() {
            true => "That is installed already, and keeps its grants.".into(),
            false => format!("Installed {what}."),
        })
    }

    fn agree(&self, shown: &str, question: &str, yes: bool) -> Result<bool> {
        self.progress.clear();
        match self.terminal.json {
            true => self.terminal.say(shown),
            false => _ = self.terminal.result(&(), || shown.into())?,
        }
        if !yes && !self.terminal.interactive {
            return Err(usage("nothing was changed. Pass --yes to accept this without a prompt"));
        }
        let is_yes = |answer: String| ["y", "yes"].contains(&answer.to_lowercase().as_str());
        Ok(yes || read_line(&format!("{question} [y/N] "))?.is_some_and(is_yes))
    }

    pub(super) async fn sync(&self, yes: bool, settings: &Settings) -> Result<Exit> {
        let (skills, mut proposals) = (self.host.skills(), Vec::new());
        let mut wanted: Vec<_> =
            Lock::read(&std::env::current_dir()?)?.skills.into_iter().collect();
        let installed = |(name, locked): &(String, Locked)| match locked.digest {
            Some(digest) => skills.get(name).is_ok_and(|it| it.digest == digest),
            None => skills
                .origin(name)
                .is_ok_and(|it| it.is_some_and(|it| it.packages == locked.packages)),
        };
        wanted.retain(|entry| !installed(entry));
        // Each source is fetched once, however many skills come from it.
        wanted.sort_by(|a, b| a.1.source.cmp(&b.1.source));
        for group in wanted.chunk_by(|a, b| a.1.source == b.1.source) {
            let Locked { source, packages, .. } = &group[0].1;
            let found = self.host.fetch(source, packages, settings).await?.packages;
            let found: Vec<_> =
                found.into_iter().map(|it| (tackroom::Digest::of(&it.bytes), it)).collect();
            for (name, locked) in group {
                let package =
                    found.iter().find(|(digest, _)| locked.digest.is_none_or(|it| it == *digest));
                let (_, package) = package.with_context(|| format!("nothing was installed: `{name}` at {source} no longer has the digest in {LOCK_FILE}"))?;
                proposals
                    .push(skills.propose(package.clone(), Some(name), &settings.limits).await?);
            }
        }
        self.accept(&proposals, yes, settings)
    }

    pub(super) async fn pin(&self, server: &str, yes: bool, settings: &Settings) -> Result<Exit> {
        let [pinned, current] = self.host.server_tools(server, Path::new("."), settings).await?;
        let changed = current.iter().filter(|tool| !pinned.contains(tool)).map(|tool| {
            let text = quoted(&format!("{}\n{}", tool.description, tool.parameters));
            format!(
                "The tool {} is new or has changed. A model will read:\n{text}",
                line(&tool.name, 200)
            )
        });
        let gone = pinned
            .iter()
            .filter(|old| current.iter().all(|it| it.name != old.name))
            .map(|it| it.name.clone());
        let shown: Vec<_> = changed
            .chain([bullets("These are gone:", gone.collect())])
            .filter(|it| !it.is_empty())
            .collect();
        if !shown.is_empty() && !self.agree(&shown.join("\n"), "Accept these?", yes)? {
            return Ok(Exit::Failed);
        }
        self.host.pin_server(server, &current, settings)?;
        self.terminal.result(&json!({ "name": server, "tools": current }), || {
            format!("Pinned the {} tools of {server}.", current.len())
        })
    }
}
