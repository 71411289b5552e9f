//! `SKILL.md` skills, disclosed in three levels: names always, a skill's text when it is triggered
//! or activated, and its other files on demand.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::error::suggest;
use crate::skills::{GUIDE_FILE, Guide, Registry, Skill, is_plain, split_guide};
use crate::text::{as_read, excerpt};

/// Up to this many skills are all listed with their descriptions.
const DESCRIBED: usize = 25;
const LISTED_DESCRIPTION_BYTES: usize = 300;
const NAMES_BYTES: usize = 1500;
const NEAREST: usize = 8;
const MOST_TRIGGERED: usize = 3;
const PAGE_BYTES: usize = 40_000;
const LISTED_FILES: usize = 100;

/// The skills of one run or session, of which some have guides.
pub struct Guides {
    pub registry: Arc<Registry>,
    pub skills: BTreeMap<String, Arc<Skill>>,
}

impl Guides {
    fn all(&self) -> impl Iterator<Item = (&str, &Guide)> {
        self.skills
            .iter()
            .filter_map(|(name, skill)| Some((name.as_str(), skill.description.guide.as_ref()?)))
    }

    fn offered(&self) -> impl Iterator<Item = (&str, &Guide)> {
        self.all().filter(|(_, guide)| !guide.user_only)
    }

    pub fn phases(&self) -> impl Iterator<Item = &str> + Clone {
        self.skills.values().filter(|it| it.description.is_phase).map(|it| it.name.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// What a context is told unasked. `work` is the text of its input.
    pub fn briefing(&self, goal: &str, work: &str) -> Result<String> {
        let count = self.offered().count();
        let mut parts = vec!["## Skills\n\nThese hold know-how for kinds of work. If one fits yours, call `skill_activate` first, and follow it.".to_owned()];
        if count <= DESCRIBED {
            parts.push(describe(self.offered()));
        } else {
            let names: Vec<_> = self.offered().map(|(name, _)| name).collect();
            parts.push(describe(self.search(goal).into_iter()));
            parts.push(format!(
                "Find others among all {count} with `skill_search`: {}",
                excerpt(&names.join(", "), NAMES_BYTES)
            ));
        }
        let (goal, work) = (goal.to_lowercase(), work.to_lowercase());
        let is_triggered = |(name, guide): &(&str, &Guide)| {
            mentions(&goal, &format!("/{}", name.to_lowercase()))
                || (!guide.user_only && guide.triggers.iter().any(|it| mentions(&work, it)))
        };
        for (name, _) in self.all().filter(is_triggered).take(MOST_TRIGGERED) {
            parts.push(format!(
                "### The skill `{name}`, already activated\n\n{}",
                self.activate(name, true)?.unwrap_or_default()
            ));
        }
        Ok(parts.join("\n\n"))
    }

    /// The best matches first. A word counts for more the rarer it is, and most in a name.
    pub fn search(&self, query: &str) -> Vec<(&str, &Guide)> {
        let texts: Vec<_> = self
            .offered()
            .map(|(name, it)| {
                (
                    name.to_lowercase(),
                    format!("{} {}", it.description.to_lowercase(), it.triggers.join(" ")),
                )
            })
            .collect();
        let mut scores = vec![0.0; texts.len()];
        for term in terms(&query.to_lowercase()).take(200) {
            let weight = |(name, rest): &(String, String)| {
                if name.contains(&term) { 3.0 } else { f64::from(rest.contains(&term)) }
            };
            let weights: Vec<f64> = texts.iter().map(weight).collect();
            let rarity = (1.0
                + texts.len() as f64
                    / weights.iter().filter(|it| **it > 0.0).count().max(1) as f64)
                .ln();
            scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
        }
        let mut found: Vec<_> =
            self.offered().zip(scores).filter(|(_, score)| *score > 0.0).collect();
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        found.into_iter().take(NEAREST).map(|(it, _)| it).collect()
    }

    /// The skill, if it has a guide. The error is for a model.
    pub fn get(&self, name: &str) -> Result<&Arc<Skill>, String> {
        let skill = self.skills.get(name).filter(|skill| skill.description.guide.is_some());
        skill.ok_or_else(|| {
            format!(
                "There is no skill `{}`.{}",
                excerpt(name, 100),
                suggest(name, self.offered().map(|it| it.0))
            )
        })
    }

    fn folder(&self, skill: &Skill) -> Result<PathBuf> {
        Ok(self.registry.files_of(skill)?.expect("a guide is a file"))
    }

    /// A skill's text, and a list of its other files.
    pub fn activate(&self, name: &str, by_user: bool) -> Result<Result<String, String>> {
        let skill = match self.get(name) {
            Ok(skill)
                if by_user || skill.description.guide.as_ref().is_some_and(|it| !it.user_only) =>
            {
                skill
            }
            Ok(_) => return Ok(Err(format!("Only the user can activate `{name}`."))),
            Err(why) => return Ok(Err(why)),
        };
        let folder = self.folder(skill)?;
        let text = read_text(&folder.join(GUIDE_FILE))?;
        let body = page(&text, text.len() - split_guide(&text).1.len(), GUIDE_FILE);
        let entries = walkdir::WalkDir::new(&folder)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file());
        let files: Vec<_> = entries
            .map(|it| it.relative_path().display().to_string())
            .filter(|it| it != GUIDE_FILE)
            .take(LISTED_FILES)
            .collect();
        Ok(Ok(match files[..] {
            [] => body,
            _ => format!(
                "{body}\n\n[Its files, for `skill_read` and `skill_run`: {}]",
                files.join(", ")
            ),
        }))
    }

    pub fn read(&self, name: &str, path: &str, offset: usize) -> Result<Result<String, String>> {
        let folder = match self.get(name) {
            Ok(skill) => self.folder(skill)?,
            Err(why) => return Ok(Err(why)),
        };
        let path = path.trim_start_matches("./");
        Ok(match is_plain(path).then(|| read_text(&folder.join(path))) {
            Some(Ok(text)) if text.contains('\0') => Err(format!("{path} is a binary file.")),
            Some(Ok(text)) => Ok(page(&text, offset, path)),
            _ => Err(format!("`{name}` has no file {}.", excerpt(path, 200))),
        })
    }
}

pub fn describe<'a>(guides: impl Iterator<Item = (&'a str, &'a Guide)>) -> String {
    guides
        .map(|(name, it)| {
            format!("- {name}: {}", excerpt(&it.description, LISTED_DESCRIPTION_BYTES))
        })
        .collect::<Vec<_>>()
        .join("\n")
}

fn read_text(file: &std::path::Path) -> std::io::Result<String> {
    Ok(as_read(&encoding_rs::UTF_8.decode(&std::fs::read(file)?).0))
}

fn page(text: &str, offset: usize, path: &str) -> String {
    let (start, end) = (
        text.floor_char_boundary(offset),
        text.floor_char_boundary(offset.saturating_add(PAGE_BYTES)),
    );
    match end == text.len() {
        true => text[start..].into(),
        false => format!(
            "{}\n[Cut. Read on with `skill_read`, path {path}, offset {end}.]",
            &text[start..end]
        ),
    }
}

/// Words, without a plural's ending. Scripts that put no spaces between words give pairs.
fn terms(query: &str) -> impl Iterator<Item = String> {
    query.split(|c: char| !c.is_alphanumeric()).flat_map(|word| {
        match word.chars().collect::<Vec<_>>() {
            letters if letters.len() > 2 && letters.iter().any(|c| *c >= '\u{2e80}') => {
                letters.windows(2).map(String::from_iter).collect()
            }
            letters if letters.len() > 3 => vec![word.trim_suffix('s').into()],
            letters if letters.len() > 1 => vec![word.into()],
            _ => Vec::new(),
        }
    })
}

/// Whether `phrase` occurs in `text` other than inside a longer word.
fn mentions(text: &str, phrase: &str) -> bool {
    let joins = |c: Option<char>| c.is_some_and(|c| c.is_ascii_alphanumeric());
    text.match_indices(phrase).any(|(at, _)| {
        !joins(text[..at].chars().next_back()) && !joins(text[at + phrase.len()..].chars().next())
    })
}
