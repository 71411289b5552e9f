//! Putting an artifact, or a question, to a person.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::anyhow;
use serde_json::{Value, json};

use super::action::{Action, AgentStep, ApprovalStep, Work};
use super::contract::contract;
use super::definition::Step;
use super::scope::Scope;
use super::steps::Given;
use crate::amounts::Measure;
use crate::effects::{Answer, Outlook, Question, StepOutcome, Stop, Stream, Submit, Tool};
use crate::gates::{Tier, Verdict};
use crate::text::plain;

/// Past any number that an agent's own effects can reach.
const FIRST_REVIEW: u32 = 1 << 31;
const LEAST_CONFIDENCE: f64 = 0.5;

pub fn approval(
    scope: &Scope,
    step: &ApprovalStep,
    given: &Given,
    stream: &Stream,
) -> Result<StepOutcome, Stop> {
    let Some(of) = &step.of else {
        let answer = super::tries::ask(stream, 0, &plain(given.control("question")))?;
        return Ok(answer
            .map_or_else(|declined| declined, |it| StepOutcome::done(json!({ "answer": it }))));
    };
    let original = scope
        .last_output(of)
        .ok_or_else(|| anyhow!("The step `{of}` has no output to approve yet"))?;
    if given.control("unless") == true && concern(original).is_none() {
        return Ok(StepOutcome::done(json!({ "approved": true })));
    }
    let outlook = serde_json::from_value(given.control("outlook").clone())?;
    let subject =
        Subject { name: of, contract: &contract(scope, &scope.steps()[of].work, None), outlook };
    Ok(StepOutcome::done(match subject.put(original, stream, 0)? {
        Err(reason) => json!({ "approved": false, "reason": reason }),
        Ok(artifact) if artifact == *original => json!({ "approved": true }),
        Ok(artifact) => json!({ "approved": true, "edited": artifact }),
    }))
}

/// An artifact that raises a concern about itself goes to a person, unless an approval step is
/// there to take it to one.
pub fn review(
    scope: &Scope,
    (work, agent): (&Work, &str),
    contract: Arc<Submit>,
    outcome: StepOutcome,
    stream: &Stream,
) -> Result<StepOutcome, Stop> {
    if outcome.error.is_some() {
        return Ok(outcome);
    }
    let outcome = StepOutcome::done(contract.accept(outcome.output).map_err(|why| anyhow!(why))?);
    let approves_this = |step: &Step| {
        matches!(
        &step.work.action,
        Action::Approval(ApprovalStep { of: Some(of), .. }) if std::ptr::eq(&scope.steps()[of].work, work)
        )
    };
    if concern(&outcome.output).is_none() || scope.steps().values().any(approves_this) {
        return Ok(outcome);
    }
    let name = format!("{} result", work.output.as_deref().unwrap_or(agent));
    let subject = Subject { name: &name, contract: &contract, outlook: None };
    Ok(match subject.put(&outcome.output, stream, FIRST_REVIEW)? {
        Ok(artifact) => StepOutcome::done(artifact),
        Err(reason) => StepOutcome::failed(format!("The user rejected the result: {reason}")),
    })
}

fn concern(artifact: &Value) -> Option<&'static str> {
    let confidence = &artifact["confidence"];
    if artifact["risk"] == "high" {
        Some("it is flagged as high risk")
    } else if confidence == "low" || confidence.as_f64().is_some_and(|it| it < LEAST_CONFIDENCE) {
        Some("its author's confidence is low")
    } else {
        None
    }
}

struct Subject<'a> {
    name: &'a str,
    contract: &'a Submit,
    outlook: Option<Outlook>,
}

impl Subject<'_> {
    /// The artifact as it was approved, or why it was rejected.
    fn put(
        &self,
        original: &Value,
        stream: &Stream,
        first_effect: u32,
    ) -> Result<Result<Value, String>, Stop> {
        let (mut artifact, mut problem) = (original.clone(), None);
        for round in first_effect.. {
            let question = Question::Approval {
                step: self.name.into(),
                artifact: artifact.clone(),
                problem,
                concern: concern(original).map(Into::into),
                outlook: self.outlook.clone(),
            };
            match stream.ask(round, question)? {
                Answer::Reject(reason) => return Ok(Err(reason.clone())),
                Answer::Edit(edited) => artifact = edited.clone(),
                Answer::Approve | Answer::Text(_) => {}
            }
            // An invalid edit is asked about again, as it stands, so that the work is not lost.
            problem = self.contract.accept(artifact.clone()).err();
            if problem.is_none() {
                break;
            }
        }
        Ok(Ok(artifact))
    }
}

/// What approving would lead to, if the artifact is a plan.
pub fn outlook(scope: &Scope, step: &ApprovalStep) -> Option<Outlook> {
    let (run, of) = (&scope.run, step.of.as_deref()?);
    let Action::Agent(AgentStep { tasks: Some(list), .. }) = &scope.steps()[of].work.action else {
        return None;
    };
    let tasks = scope.last_output(of)?[&list.field].as_array()?;
    let mut tools = BTreeSet::new();
    for task in tasks {
        let agent = task["agent"].as_str().filter(|it| !it.is_empty()).unwrap_or(&list.agents[0]);
        let named = task["tools"].as_array().filter(|it| !it.is_empty());
        let all = run.tools_of(&scope.file, &run.agent(&scope.file, agent)).into_keys();
        tools.extend(all.filter(|name| {
            named.is_none_or(|named| named.iter().any(|it| it == name))
                || task["check"]["tool"] == **name
        }));
    }
    let may_run = |name, tool: &Arc<dyn Tool>| {
        run.gates.presume(name, tool.kind(), tool.tier()).verdict != Verdict::Deny
    };
    tools.retain(|name| {
        run.tools.get_key_value(name).is_some_and(|(name, tool)| may_run(name, tool))
    });
    let risk = |name: &String| {
        let (tool, terms) = (&run.tools[name], run.gates.tools.terms(name));
        let sends: Vec<_> =
            tool.hosts().iter().filter(|it| !it.only_reads()).map(ToString::to_string).collect();
        let what = match (sends.is_empty(), terms.highest_tier(tool.tier())) {
            (false, _) => format!("can send to {}", sends.join(", ")),
            (true, Tier::High) => "may do what cannot be undone".into(),
            _ => return None,
        };
        let asks =
            if terms.is_vouched_for() { "has a standing approval" } else { "will ask first" };
        Some(format!("{name} {what}, and {asks}"))
    };
    // Each task takes an attempt and often a review, and the whole is verified once.
    let contexts =
        tasks.iter().map(|task| if task["check"].is_null() { 2 } else { 1 }).sum::<u32>() + 1;
    let (spent, so_far) = (run.books.budget.totals(), scope.agent_visits().max(1));
    let likely =
        |measure| Some(f64::from(spent.get(measure)?) / so_far as f64 * f64::from(contexts));
    Some(Outlook {
        high_risk: tools.iter().filter_map(risk).collect(),
        tools: tools.into_iter().collect(),
        likely_tokens: likely(Measure::Tokens).unwrap_or_default() as u64,
        likely_usd: likely(Measure::Usd),
    })
}
