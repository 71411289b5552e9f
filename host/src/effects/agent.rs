//! Runs a phase in a fresh context, answering its requests within the agent's limits.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::conversation::Conversations;
use super::loops::Loops;
use super::{Books, Cause, Divergence, Door, Results, SUBMIT, StepOutcome, Stop, Stream, Toolbox};
use crate::gates::Gates;
use crate::model::Model;
use crate::sandbox::{Brief, Limits, PhaseRequest, ToolOutcome};
use crate::skills::{Registry, Skill};
use crate::store::Digest;
use crate::text::excerpt;
use crate::workspace::Stage;

/// Tool calls allowed for each turn of the limit, taken over the whole context.
const CALLS_PER_TURN: u32 = 25;

pub struct Agent<'a> {
    pub name: &'a str,
    pub books: &'a Books,
    pub registry: &'a Registry,
    pub phase: &'a Arc<Skill>,
    pub model: &'a Model,
    pub instructions: &'a str,
    /// With `submit` among them.
    pub tools: Toolbox,
    pub gates: &'a Gates,
    pub limits: &'a Limits,
    pub max_turns: u32,
    pub max_repairs: u32,
    pub temperature: Option<f64>,
    pub context_tokens: u64,
    pub results: Arc<Results>,
    /// How much of the instructions is about skills, and how much of the input is from memory.
    pub skills_bytes: u64,
    pub memory_bytes: u64,
    /// Another agent waits for it.
    pub is_called: bool,
}

impl Agent<'_> {
    /// The output is an artifact that `submit` accepts. File changes are left on `stage`.
    pub async fn run(
        &self,
        input: &Map<String, Value>,
        stream: &mut Stream,
        stage: &mut Stage,
    ) -> Result<StepOutcome, Stop> {
        let mut result = self.attempt(input, stream, stage).await;
        if matches!(&result, Err(Stop::Fatal(error)) if error.is::<Divergence>())
            && !stream.is_replay()
        {
            // With no past left, it cannot stray again.
            stream.restart()?;
            stage.discard();
            result = self.attempt(input, stream, stage).await;
        }
        let mut outcome = result?;
        let (what, name) = if self.phase.name == "agent" {
            ("agent", self.name)
        } else {
            ("phase", &*self.phase.name)
        };
        outcome.error =
            outcome.error.map(|why| format!("The {what} `{name}` {}", excerpt(&why, 20_000)));
        Ok(outcome)
    }

    async fn attempt(
        &self,
        input: &Map<String, Value>,
        stream: &Stream,
        stage: &mut Stage,
    ) -> Result<StepOutcome, Stop> {
        let program = self.registry.program(self.phase, self.limits).await?;
        let brief = Brief {
            instructions: format!(
                "You have at most {} replies.\n\n{}",
                self.max_turns, self.instructions
            ),
            input: serde_json::to_string(input)?,
        };
        let seed =
            Digest::of(format!("{} {}", stream.run().unwrap_or_default(), stream.name).as_bytes());
        let mut phase = self
            .registry
            .sandbox
            .start_phase(program, brief, self.limits, (seed.0, stream.began), self.is_called)
            .await;

        let door = Door {
            tools: &self.tools,
            gates: self.gates,
            stream,
            agent: self.name,
            books: Some(self.books),
            results: &self.books.history.results,
        };
        let mut loops = Loops::default();
        let mut conversations = Conversations::new(self, stream);
        let (mut turns, mut calls_made, mut repairs) = (0, 0, 0);
        loop {
            let effect = turns + calls_made;
            match phase.next().await {
                PhaseRequest::Open { instructions } => conversations.open(instructions),
                PhaseRequest::Send { .. } if turns == self.max_turns => {
                    return Ok(StepOutcome::failed_by(
                        Cause::OutOfTurns,
                        format!(
                            "used all {turns} of its turns (max_turns) without submitting a result"
                        ),
                    ));
                }
                PhaseRequest::Send { conversation, messages, reply } => {
                    match conversations.send(effect, conversation, messages).await? {
                        Ok(answer) => _ = reply.send(answer),
                        Err(why) => return Ok(StepOutcome::failed_by(Cause::Overflow, why)),
                    }
                    turns += 1;
                }
                PhaseRequest::Calls { calls, outcomes } => {
                    let most = self.max_turns.saturating_mul(CALLS_PER_TURN);
                    calls_made = calls_made.saturating_add(calls.len() as u32);
                    if calls_made > most {
                        return Ok(StepOutcome::failed_by(
                            Cause::OutOfTurns,
                            format!(
                                "made more than {most} tool calls ({CALLS_PER_TURN} times max_turns)"
                            ),
                        ));
                    }
                    let (ids, requests): (Vec<_>, _) =
                        calls.into_iter().map(|it| (it.id, (it.name, parse(it.arguments)))).unzip();
                    let mut answers = Vec::new();
                    let made = door.call_all(effect, requests, stage).await?;
                    for ((id, called), cut) in
                        ids.into_iter().zip(&made).zip(self.results.cuts(&made))
                    {
                        let answer =
                            ToolOutcome { id, ok: called.done.outcome.ok, text: called.shown(cut) };
                        repairs += u32::from(called.tool == SUBMIT && !answer.ok);
                        if repairs > self.max_repairs {
                            return Ok(StepOutcome::failed_by(
                                Cause::Invalid,
                                format!(
                                    "submitted {repairs} invalid results (max_repairs). The last: {}",
                                    answer.text
                                ),
                            ));
                        }
                        conversations.expect(called, cut, &answer);
                        answers.push(answer);
                    }
                    match (loops.watch(&made), answers.last_mut()) {
                        (Err(why), _) => return Ok(StepOutcome::failed_by(Cause::Looping, why)),
                        (Ok(Some(correction)), Some(last)) => {
                            last.text += &format!("\n[host] {correction}")
                        }
                        _ => {}
                    }
                    _ = outcomes.send(answers);
                }
                PhaseRequest::Done(Err(why)) => return Ok(StepOutcome::failed(why)),
                PhaseRequest::Done(Ok(artifact)) => {
                    return Ok(self.accept(artifact).map_or_else(
                        |why| StepOutcome::failed_by(Cause::Invalid, why),
                        StepOutcome::done,
                    ));
                }
            }
        }
    }

    /// A phase need not have called `submit`, or may return something else than it submitted.
    fn accept(&self, artifact: String) -> Result<Value, String> {
        if artifact.len() > self.limits.result_bytes() {
            return Err(format!(
                "returned more than {} MiB (limits.result_mib)",
                self.limits.result_mib
            ));
        }
        let artifact = parse(artifact);
        self.tools[SUBMIT]
            .check(&artifact)
            .map_err(|problems| format!("returned an invalid result: {problems}"))?;
        Ok(artifact)
    }
}

/// What is not JSON goes on as a string, for validation to put back.
fn parse(json: String) -> Value {
    serde_json::from_str(&json).unwrap_or(Value::String(json))
}
