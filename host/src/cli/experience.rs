//! `tackroom experience` and `tackroom rules`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;
use tackroom::{Case, Kind, draft_skill, patterns, plain, real_folder};

use super::flags::Place;
use super::memory::{Whose, or_nothing};
use super::terminal::{line, safe, table};
use super::{App, Exit};

const LATEST_CASES: u32 = 1000;

#[derive(Args)]
pub struct ExperienceArguments {
    #[command(subcommand)]
    library: Library,
    /// Only runs whose goals were like this one [default: the latest]
    #[arg(long, global = true, value_name = "GOAL")]
    like: Option<String>,
    #[command(flatten)]
    whose: Whose,
}

#[derive(Subcommand)]
enum Library {
    /// Finished runs, with their outcomes, costs and lessons
    Cases,
    /// Which workflows and models did well on which kinds of goal
    Patterns,
    /// What went wrong, by class and by the layer at fault
    Failures,
    /// Print a draft SKILL.md for a kind of goal that keeps succeeding
    Skill {
        #[arg(requires = "like")]
        name: String,
    },
}

#[derive(Subcommand)]
pub enum RulesCommand {
    /// Enforce a proposed rule
    Promote { name: String },
    /// Have it only warn again
    Demote { name: String },
}

impl App {
    pub async fn experience(
        &self,
        ExperienceArguments { library, like, whose }: ExperienceArguments,
    ) -> Result<Exit> {
        let (recall, viewer) = self.recall(&whose)?;
        let cases = match like {
            Some(goal) => {
                recall.memories.cases_like(&viewer, &goal, recall.vector(&goal).await?)?
            }
            None => recall
                .memories
                .list(&viewer, &[Kind::Case], false, None, LATEST_CASES)?
                .into_iter()
                .filter_map(Case::of)
                .collect(),
        };
        let show = |rows: Vec<Vec<String>>| or_nothing(table(rows));
        match library {
            Library::Cases => self.terminal.result(&cases, || {
                let row = |it: &Case| {
                    let outcome = format!(
                        "{}{}",
                        if it.succeeded { "succeeded" } else { "failed" },
                        if it.over_budget { ", over budget" } else { "" }
                    );
                    vec![
                        it.run.clone(),
                        outcome,
                        format!("{} tokens", it.tokens),
                        line(&it.goal, 50),
                        it.lessons.join(" "),
                    ]
                };
                show(cases.iter().map(row).collect())
            }),
            Library::Patterns => {
                let patterns = patterns(&cases);
                self.terminal.result(&patterns, || {
                    let rows = patterns.iter().map(|it| {
                        let models = Vec::from_iter(it.models.clone()).join(", ");
                        vec![
                            format!("{} of {}", it.successes, it.runs),
                            it.workflow.clone(),
                            models,
                            format!("{} tokens", it.tokens),
                            line(&it.goal, 60),
                        ]
                    });
                    show(rows.collect())
                })
            }
            Library::Failures => {
                let each =
                    cases.iter().flat_map(|case| case.failures.iter().map(move |it| (case, it)));
                let all: Vec<_> = each.map(|(case, it)| json!({ "run": case.run, "layer": it.layer, "mode": it.mode, "evidence": it.evidence })).collect();
                let row = |it: &serde_json::Value| {
                    ["run", "layer", "mode", "evidence"].map(|key| plain(&it[key]).into()).into()
                };
                self.terminal.result(&all, || show(all.iter().map(row).collect()))
            }
            Library::Skill { name } => {
                let draft = draft_skill(&name, &cases)?;
                self.terminal.result(&json!({ "markdown": draft }), || safe(&draft))
            }
        }
    }

    pub fn rules(&self, command: Option<RulesCommand>, place: Place) -> Result<Exit> {
        let (name, enforced) = match command {
            Some(RulesCommand::Promote { name }) => (name, true),
            Some(RulesCommand::Demote { name }) => (name, false),
            None => {
                let rules =
                    self.host.runs().learned_rules(Some(&real_folder(&place.workspace)?))?;
                let describe = |it: &tackroom::LearnedRule| {
                    let [then, tool, when] =
                        [&it.rule["then"], &it.rule["tools"][0], &it.rule["when"]]
                            .map(|it| line(it.as_str().unwrap_or("true"), 600));
                    let state = if it.enforced { "enforced" } else { "warns only" };
                    format!(
                        "{} ({state}): {then} {tool} when {when}\n  {} hits, {} of them false alarms\n",
                        it.name, it.hits, it.false_alarms
                    )
                };
                return self.terminal.result(&rules, || {
                    if rules.is_empty() {
                        "No rule has been proposed here.".into()
                    } else {
                        rules.iter().map(describe).collect()
                    }
                });
            }
        };
        self.host.runs().enforce_rule(&name, enforced)?;
        let text = || {
            format!("{} now {}.", safe(&name), if enforced { "is enforced" } else { "only warns" })
        };
        self.terminal.result(&json!({ "name": name, "enforced": enforced }), text)
    }
}
