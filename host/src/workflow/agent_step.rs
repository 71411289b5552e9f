//! Sets an agent to work, with its tools, instructions and contract.

use std::sync::Arc;

use serde_json::json;
use tracing::Instrument;

use super::action::{AgentStep, Work};
use super::approval::review;
use super::contract::contract;
use super::scope::Scope;
use super::steps::Given;
use super::{delegation, messages};
use crate::effects::{
    ACTIVATE, Agent, Cause, RESULT_READ, Results, SUBMIT, StepOutcome, Stop, Stream, question_in,
    spans,
};
use crate::gates::ToolKind;
use crate::text::plain;
use crate::workspace::Stage;

pub async fn run_agent(
    scope: &Scope,
    (work, step): (&Work, &AgentStep),
    given: &mut Given,
    stream: &mut Stream,
    stage: &mut Stage,
) -> Result<StepOutcome, Stop> {
    // An input that is null was not given, and a model is better off not reading about it.
    given.input.retain(|_, value| !value.is_null());
    let (run, file, name) = (&scope.run, &scope.file, given.route(&step.agent));
    if !file.agents.contains_key(name) {
        return Ok(StepOutcome::failed(format!("There is no agent `{name}`.")));
    }
    let config = run.agent(file, name);
    let mut tools = run.tools_of(file, &config);
    tools.extend(delegation::toolbox(scope, name).into_iter().chain(messages::toolbox(file, name)));
    if let Some(kept) = given.control("narrow").as_array().filter(|kept| !kept.is_empty()) {
        tools.retain(|name, _| kept.iter().any(|it| it == name));
    }
    let results = Results::new(config.context_tokens);
    if !tools.is_empty() {
        tools.insert(RESULT_READ.into(), results.tool());
    }
    let submit = Arc::new(contract(scope, work, Some(name)));
    tools.insert(SUBMIT.into(), submit.clone());
    let briefing = || {
        run.guides.briefing(
            &run.spec.goal,
            &given.input.values().map(plain).collect::<Vec<_>>().join("\n"),
        )
    };
    let has_guides = tools.get(ACTIVATE).is_some_and(|it| it.kind() == ToolKind::Guide);
    let skills = has_guides.then(briefing).transpose()?.unwrap_or_default();
    let mut instructions = vec![&*config.instructions, &skills, &run.spec.identity];
    instructions.retain(|part| !part.is_empty());
    let agent = Agent {
        registry: &run.registry,
        phase: &run.guides.skills[&config.phase],
        model: &run.models[&config.model],
        instructions: &instructions.join("\n\n"),
        name,
        books: &run.books,
        gates: &run.gates,
        limits: &run.spec.settings.limits,
        max_turns: config.max_turns,
        max_repairs: config.max_repairs,
        temperature: config.temperature,
        context_tokens: config.context_tokens,
        results,
        skills_bytes: skills.len() as u64,
        memory_bytes: given.input.get("experience").map_or(0, |it| format!("{it:#}").len() as u64),
        is_called: scope.callers > 0,
        tools,
    };
    let span = spans::agent(name, stream);
    let outcome =
        run.unless_cancelled(agent.run(&given.input, stream, stage)).instrument(span).await?;
    match question_in(&outcome.output) {
        Some(question) => Ok(StepOutcome {
            output: json!({ "question": question }),
            error: Some(format!("`{name}` needs information: {question}")),
            cause: Some(Cause::NeedInfo),
        }),
        None => review(scope, (work, name), submit, outcome, stream),
    }
}
