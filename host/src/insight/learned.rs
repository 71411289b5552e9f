//! Rules proposed from calls that keep failing or being declined. Only a person enforces one.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::effects::{Answer, Called, Event, Question, Record, SUBMIT};
use crate::error::usage;
use crate::gates::{Rule, Verdict};
use crate::store::{Digest, RunFilter};
use crate::workflow::{EXPIRED, NOBODY, Runs, Spec};

/// Runs in which a call was declined, or failed every time, before a rule is proposed.
const DECLINES: u32 = 2;
const FAILURES: u32 = 3;
const RUNS_JUDGED: u32 = 200;

/// A proposed rule, with how it would have done on its project's latest runs.
#[derive(Serialize, JsonSchema)]
pub struct LearnedRule {
    /// What to promote it by.
    pub name: String,
    /// The workspace that it holds in.
    pub project: String,
    /// As a `[rules.NAME]` table has it.
    pub rule: Value,
    /// Otherwise it only warns.
    pub enforced: bool,
    /// The runs that gave cause for it.
    pub causes: u32,
    /// The calls that it matches.
    pub hits: u32,
    /// Those of them that were made, and succeeded.
    pub false_alarms: u32,
}

pub fn note_causes(runs: &Runs, spec: &Spec, past: &[Record]) -> Result<()> {
    let (mut declined, mut never_worked) = (BTreeMap::new(), BTreeMap::new());
    for Record { event, .. } in past {
        match event {
            Event::Answered {
                question: Question::Call { tool, arguments, .. },
                answer: Answer::Reject(why),
                ..
            } if why != NOBODY && why != EXPIRED => {
                declined.insert((tool, condition(arguments)), ());
            }
            Event::Called(it)
                if it.tool != SUBMIT
                    && it.decision.as_ref().is_some_and(|it| it.verdict == Verdict::Allow) =>
            {
                *never_worked.entry((&it.tool, condition(&it.arguments))).or_insert(true) &=
                    !it.done.outcome.ok;
            }
            _ => {}
        }
    }
    never_worked.retain(|key, failed| *failed && !declined.contains_key(key));
    let declined =
        declined.into_keys().map(|it| (it, "deny", "calls like this were declined", DECLINES));
    let failed =
        never_worked.into_keys().map(|it| (it, "ask", "calls like this kept failing", FAILURES));
    let project = spec.workspace.to_string_lossy();
    for ((tool, when), then, message, needed) in declined.chain(failed).take(20) {
        let rule = json!({ "tools": [tool], "when": when, "then": then, "message": message });
        if serde_json::from_value::<Rule>(rule.clone()).is_ok() {
            let name = format!(
                "learned-{}",
                &Digest::of(format!("{project}{rule}").as_bytes()).hex()[..8]
            );
            runs.store.support_rule(&name, &project, &rule.to_string(), needed)?;
        }
    }
    Ok(())
}

/// On the argument that says what a call is about. With none such, the rule is on the whole tool.
fn condition(arguments: &Value) -> Option<String> {
    let text = |key| Some((key, arguments[key].as_str().filter(|it| it.len() <= 500)?));
    let (key, subject) = ["path", "command", "url"].into_iter().find_map(text)?;
    let site = url::Url::parse(subject)
        .ok()
        .filter(|_| key == "url")
        .map(|it| format!("{}/", it.origin().ascii_serialization()));
    Some(match site {
        Some(site) => format!("(arguments.?url.orValue('') + '/').startsWith({})", json!(site)),
        None => format!("arguments.?{key}.orValue('') == {}", json!(subject)),
    })
}

impl Runs {
    /// The rules proposed for one workspace, or with `None` for all.
    pub fn learned_rules(&self, workspace: Option<&Path>) -> Result<Vec<LearnedRule>> {
        let (mut calls, mut all) = (BTreeMap::<String, Vec<_>>::new(), Vec::new());
        for row in self.store.learned_rules(workspace.map(Path::to_string_lossy).as_deref())? {
            if !calls.contains_key(&row.project) {
                calls.insert(row.project.clone(), self.latest_calls(&row.project)?);
            }
            let rule: Rule = serde_json::from_str(&row.body)?;
            let matches = |it: &&std::sync::Arc<Called>| {
                rule.is_about(&it.tool)
                    && rule.applies(|_| Ok(Some(it.arguments.clone()))).unwrap_or(false)
            };
            let hits: Vec<_> = calls[&row.project].iter().filter(matches).collect();
            all.push(LearnedRule {
                false_alarms: hits.iter().filter(|it| it.done.outcome.ok).count() as u32,
                hits: hits.len() as u32,
                rule: serde_json::from_str(&row.body)?,
                name: row.name,
                project: row.project,
                enforced: row.enforced,
                causes: row.runs,
            });
        }
        Ok(all)
    }

    fn latest_calls(&self, project: &str) -> Result<Vec<std::sync::Arc<Called>>> {
        let mut calls = Vec::new();
        for run in self.store.runs(&RunFilter {
            workspaces: vec![project.into()],
            limit: RUNS_JUDGED,
            ..RunFilter::default()
        })? {
            let records = Record::read_all(self.store.events(&run.id, Some("called"))?)?;
            calls.extend(
                records.into_iter().filter_map(|it| {
                    if let Event::Called(it) = it.event { Some(it) } else { None }
                }),
            );
        }
        Ok(calls)
    }

    /// Has a proposed rule enforced, or only warn, in runs and sessions that start from now on.
    pub fn enforce_rule(&self, name: &str, enforced: bool) -> Result<()> {
        self.store.enforce_rule(name, enforced)?.ok_or_else(|| {
            usage!("no rule `{name}` has been proposed. `tackroom rules` lists those that have")
        })
    }
}
