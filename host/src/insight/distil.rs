//! Turns a finished run into a case, and into cause for rules.

use anyhow::Result;
use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;

use super::setbacks::setbacks;
use crate::amounts::{Amounts, Measure};
use crate::effects::{Answer, Event, Question, Record, SUBMIT, Status};
use crate::memory::{Case, Failure, Mode};
use crate::text::{excerpt, plain, without_invisible};
use crate::workflow::{Report, Runs, Spec};

/// These bound what a case adds to a later prompt.
const MOST_ITEMS: usize = 6;
const ITEM_BYTES: usize = 500;

/// Called whenever a run stops.
pub fn on_stop<'a>(
    runs: &'a Runs,
    spec: &'a Spec,
    report: &'a Report,
    past: &'a [Record],
) -> BoxFuture<'a, Result<()>> {
    Box::pin(async move {
        runs.store_costs(&report.run.id, past)?;
        runs.embed_facts(spec, &report.run.id).await?;
        // A dead server or a cancelled run says nothing about the work.
        let is_finished =
            matches!(report.run.status, Status::Done | Status::Failed) && !report.resumable;
        if !is_finished || !spec.learns() {
            return Ok(());
        }
        let is_first = |it: &Record| !matches!(&it.event, Event::Stopped(it) if it.status != Status::Waiting && !it.resumable);
        if past.iter().rev().skip(1).all(is_first) {
            super::learned::note_causes(runs, spec, past)?;
        }
        let mut case = case_of(spec, report, past);
        if spec.settings.memory.distil_tokens > 0 && !case.failures.is_empty() {
            Box::pin(refine(runs, spec, &mut case, past)).await?;
        }
        let (recall, goal) = (runs.recall(&spec.settings)?, case.goal.clone());
        let held = spec.has_taken_in(past);
        let id = recall.memories.keep_case(
            &spec.workspace,
            spec.settings.principal.as_deref(),
            case,
            held,
        )?;
        if held { Ok(()) } else { recall.embed(id, &goal).await }
    })
}

fn case_of(spec: &Spec, report: &Report, past: &[Record]) -> Case {
    let mut found = setbacks(past);
    if let (Some(error), true) = (&report.error, found.is_empty()) {
        found.push((Mode::TaskSpecificationIgnored, error.clone()));
    }
    let failures: Vec<_> =
        found.into_iter().take(MOST_ITEMS).map(|(mode, why)| failure(mode, &why)).collect();
    let mut case = Case {
        run: report.run.id.clone(),
        goal: excerpt(&spec.goal, 2 * ITEM_BYTES).into(),
        workflow: spec.workflow_name.clone(),
        succeeded: report.run.status == Status::Done,
        tokens: report.usage.input + report.usage.output,
        usd: report.usd.map(f64::from),
        lessons: failures.iter().map(|it| it.evidence.clone()).collect(),
        failures,
        ..Case::default()
    };
    let mut is_rejected = false;
    for Record { event, .. } in past {
        match event {
            Event::Answered { question: Question::Approval { .. }, answer, .. } => {
                is_rejected = matches!(answer, Answer::Reject(_))
            }
            Event::Replied(it) => _ = case.models.insert(it.charge.model.clone()),
            Event::Called(it)
                if it.done.outcome.ok && it.tool != SUBMIT && !case.tools.contains(&it.tool) =>
            {
                case.tools.push(it.tool.clone())
            }
            Event::Started { kind, controls, .. } if kind == "workflow" => {
                controls
                    .get("route")
                    .and_then(|it| it.as_str())
                    .inspect(|it| case.workflow = it.to_string());
            }
            Event::Stopped(it) => {
                case.over_budget |=
                    it.waiting.iter().any(|it| matches!(it.question, Question::Budget(_)))
            }
            Event::Finished { outcome, .. }
                if let Some(tasks) = outcome.output["tasks"].as_array() =>
            {
                let goals = tasks.iter().filter_map(|task| task["goal"].as_str().or(task.as_str()));
                let goals: Vec<_> =
                    goals.take(2 * MOST_ITEMS).map(|it| brief(it, ITEM_BYTES / 2)).collect();
                case.plan = if goals.is_empty() { case.plan } else { goals };
            }
            _ => {}
        }
    }
    // Nobody has agreed to it, so later planners must not read it.
    case.plan.retain(|_| !is_rejected);
    case
}

pub fn failure(mode: Mode, evidence: &str) -> Failure {
    Failure { mode, layer: mode.layer(), evidence: brief(evidence, ITEM_BYTES) }
}

/// Keeps both ends, as a lesson comes after the account of what happened.
fn brief(text: &str, bytes: usize) -> String {
    let text = without_invisible(text);
    match text.len() > bytes {
        true => format!(
            "{} … {}",
            &text[..text.floor_char_boundary(bytes / 2)],
            &text[text.ceil_char_boundary(text.len() - bytes / 2)..]
        ),
        false => text,
    }
}

/// Has a model class the failures and word the lessons, in a run of its own with its own budget.
async fn refine(runs: &Runs, spec: &Spec, case: &mut Case, past: &[Record]) -> Result<()> {
    #[derive(Deserialize)]
    struct Finding {
        mode: Mode,
        evidence: String,
        lesson: String,
    }
    let tokens = spec.settings.memory.distil_tokens;
    let step = |Record { stream, event, .. }: &Record| match event {
        Event::Called(it) => Some(format!(
            "{stream}: {} {} -> {}",
            it.tool,
            brief(&plain(&it.arguments), 300),
            brief(&it.done.outcome.text(), 300)
        )),
        _ => None,
    };
    let trace =
        brief(&past.iter().filter_map(step).collect::<Vec<_>>().join("\n"), (tokens / 2) as usize);
    let mut settings = spec.settings.clone();
    settings.budget.run =
        settings.budget.run.with(&Amounts::of([(Measure::Tokens, tokens as f64)]));
    let report = runs
        .errand(
            "distil",
            (&spec.workspace, settings),
            &case.run,
            json!({ "case": case, "trace": trace }),
        )
        .await?;
    // If that fails, what the host found stands.
    if let Ok(findings) = Vec::<Finding>::deserialize(&report.output["failures"]) {
        case.lessons = findings.iter().map(|it| brief(&it.lesson, ITEM_BYTES)).collect();
        case.failures = findings.iter().map(|it| failure(it.mode, &it.evidence)).collect();
    }
    Ok(())
}
