//! What people make of a run: a label, and cases for a suite.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::distil::failure;
use crate::effects::{Answer, Called, Event, Question, Record, Recording, Status};
use crate::error::usage;
use crate::gates::ToolKind;
use crate::memory::{Memories, Mode};
use crate::text::plain;
use crate::workflow::{RUN_STREAM, Runs, Spec};

impl Runs {
    /// Calls a finished run good or bad. Its case in memory changes to match.
    pub fn label(&self, run: &str, good: bool, note: Option<String>) -> Result<()> {
        let journal = self.hold(run)?;
        let report = self.report(&journal.run)?;
        if !matches!(report.run.status, Status::Done | Status::Failed) {
            return Err(usage!(
                "run {} is {}. Label it when it has ended",
                report.run.id,
                report.run.status
            ));
        }
        journal.append(RUN_STREAM, &Event::Labelled { good, note: note.clone() })?;
        Memories(self.store.clone()).amend_case(
            &report.run.workspace,
            report.run.principal.as_deref(),
            &report.run.id,
            |case| {
                if case.succeeded && !good {
                    case.failures.push(failure(
                        Mode::VerificationWrong,
                        note.as_deref().unwrap_or("The user called the result bad."),
                    ));
                }
                case.succeeded = good;
                case.lessons.splice(..0, note);
            },
        )
    }

    /// A run as `[[case]]` tables for the suite in `folder`: one for the run, and one for each
    /// artifact that a person edited or rejected.
    pub fn cases_from(&self, run: &str, folder: &Path) -> Result<Vec<Value>> {
        let report = self.report(run)?;
        let (id, past) = (&report.run.id, self.events(&report.run.id)?);
        let spec = Spec::read(&self.store, id)?;
        let relative =
            |path: &Path| pathdiff::diff_paths(path, folder).map(|it| Path::new(".").join(it));
        let answers = past.iter().filter_map(|it| match &it.event {
            Event::Answered { answer: Answer::Text(text), .. } => Some(text),
            _ => None,
        });
        let mut recordings: Vec<_> =
            past.iter().filter_map(|it| recording(it.event.called()?)).collect();
        let mut later = HashSet::new();
        recordings
            .iter_mut()
            .rev()
            .for_each(|it| it.once = !later.insert(json!([it.name, it.arguments]).to_string()));
        let common = json!({
            "goal": spec.goal,
            "input_json": spec.input.to_string(),
            "workspace": relative(&spec.workspace),
            "workflow": spec.sources.first().map_or(json!(spec.workflow_name), |file| json!(relative(file))),
            "config": spec.config.as_deref().map(relative),
            "principal": spec.settings.principal,
            "answers": answers.collect::<Vec<_>>(),
            "tool": recordings,
        });
        let case = |name: String, own: Value| {
            let fields = [json!({ "name": name }), own, common.clone()]
                .into_iter()
                .filter_map(|it| it.as_object().cloned())
                .flatten();
            without_nulls(fields.collect::<Map<_, _>>().into())
        };
        let note = past.iter().rev().find_map(|it| {
            if let Event::Labelled { note, .. } = &it.event { Some(note.clone()) } else { None }
        });
        let mut changed: Vec<_> = report
            .changes
            .iter()
            .map(|it| format!("{} {}", it.change, it.path.display()))
            .collect();
        changed.sort();
        let whole = match (report.run.status, report.good) {
            (Status::Done, Some(false)) => {
                json!({ "assert": ["status == 'done'", "json(output) != data.bad"], "data": { "bad": sorted(&report.output) } })
            }
            (Status::Done, _) => {
                json!({ "assert": ["status == 'done'", "data.changed.all(it, it in changed)"], "data": { "changed": changed } })
            }
            _ => json!({ "assert": ["status == 'done'"] }),
        };
        let mut cases = vec![case(format!("run {id}"), whole)];
        note.flatten().inspect(|note| {
            cases[0]["rubric"] = format!("The user said of an earlier result: {note}").into()
        });
        for Record { stream, event, .. } in &past {
            let Event::Answered {
                question: Question::Approval { step, artifact, .. }, answer, ..
            } = event
            else {
                continue;
            };
            let rubric = match answer {
                Answer::Reject(why) => {
                    format!("The proposed {step} does not draw this objection: {why}")
                }
                Answer::Edit(edited) => {
                    format!("The proposed {step} is in substance this: {edited}")
                }
                _ => continue,
            };
            let own = json!({ "assert": ["!proposed.exists(it, json(it) == data.refused)"], "data": { "refused": sorted(artifact) }, "rubric": rubric });
            cases.push(case(format!("run {id}, {stream}"), own));
        }
        Ok(cases)
    }
}

/// Of a call that reached outside. The others are made for real each time.
fn recording(called: &Called) -> Option<Recording> {
    let Called { tool, arguments, done, .. } = called;
    let is_own = match called.tool_kind() {
        ToolKind::Skill => {
            tool.rsplit_once('_').is_some_and(|it| ["files", "shell", "python"].contains(&it.0))
        }
        ToolKind::Mcp | ToolKind::Function | ToolKind::Memory => false,
        _ => true,
    };
    let was_made =
        called.decision.as_ref().is_some_and(|it| it.verdict != crate::gates::Verdict::Deny);
    let is_outside = done.sent || done.took_in || (done.changes.is_empty() && !is_own);
    (was_made && is_outside).then(|| Recording {
        name: tool.clone(),
        arguments: arguments.as_object().cloned().unwrap_or_default(),
        output: Value::Null,
        once: false,
        sends: Some(done.sent),
        output_json: done.outcome.ok.then(|| done.outcome.value.to_string()),
        error: (!done.outcome.ok).then(|| plain(&done.outcome.value).into()),
    })
}

/// As CEL's `json()` writes it.
fn sorted(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

/// TOML has none.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(entries) => entries
            .into_iter()
            .filter(|it| !it.1.is_null())
            .map(|(key, it)| (key, without_nulls(it)))
            .collect(),
        Value::Array(items) => {
            items.into_iter().filter(|it| !it.is_null()).map(without_nulls).collect()
        }
        other => other,
    }
}
