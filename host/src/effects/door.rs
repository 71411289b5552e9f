//! Validate, gate, perform, journal. There is no other way to call a tool.

use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use serde_json::Value;

use super::tool::{Invocation, Performed};
use super::{Answer, Called, Done, Event, Outcome, Question, Stop, Stream, Tool, Toolbox};
use crate::error::suggest;
use crate::gates::{Decision, Gates, Verdict};
use crate::text::excerpt;
use crate::workspace::Stage;

/// The door as one context sees it.
pub struct Door<'a> {
    /// The only tools that this context may call.
    pub tools: &'a Toolbox,
    pub gates: &'a Gates,
    pub stream: &'a Stream,
}

impl Door<'_> {
    /// Makes the calls, numbered from `first`, and lays their changes on `stage` in order.
    pub async fn call_all(
        &self,
        first: u32,
        calls: Vec<(String, Value)>,
        stage: &mut Stage,
    ) -> Result<Vec<Arc<Called>>, Stop> {
        let only_reads = |name: &str| self.tools.get(name).is_some_and(|tool| tool.only_reads());
        let mut calls = (first..).zip(calls).peekable();
        let mut made = Vec::new();
        while let Some(call) = calls.next() {
            let mut together = vec![call];
            while let Some(call) =
                calls.next_if(|(_, (name, _))| only_reads(name) && only_reads(&together[0].1.0))
            {
                together.push(call);
            }
            let running = together
                .into_iter()
                .map(|(effect, (name, arguments))| self.call(effect, name, arguments, stage));
            let mut waiting = Vec::new();
            for result in join_all(running).await {
                match result {
                    Ok(called) => {
                        stage.absorb(&called.done.changes);
                        stage.saw(&called.done.seen);
                        made.push(called);
                    }
                    Err(Stop::Waiting(pending)) => waiting.extend(pending),
                    Err(stop) => return Err(stop),
                }
            }
            if !waiting.is_empty() {
                return Err(Stop::Waiting(waiting));
            }
        }
        Ok(made)
    }

    /// Makes one call, or finds in the journal that it has been made.
    pub async fn call(
        &self,
        effect: u32,
        name: String,
        arguments: Value,
        stage: &Stage,
    ) -> Result<Arc<Called>, Stop> {
        match self.stream.earlier(effect).last() {
            Some(Event::Called(it)) if it.tool == name && it.arguments == arguments => {
                return Ok(it.clone());
            }
            Some(Event::Called(_) | Event::Replied(_)) => return Err(Stop::Diverged),
            _ => {}
        }
        let started = Instant::now();
        let (decision, done) = match self.validate(&name, &arguments) {
            Err(problem) => (None, refused(problem)),
            Ok(tool) => {
                let decision = self.gates.judge(&name, tool.tier());
                let result = self
                    .gate_and_perform(effect, (&name, tool), &arguments, &decision, stage)
                    .await?;
                (Some(decision), result)
            }
        };
        let micros = started.elapsed().as_micros() as u64;
        let called = Arc::new(Called { effect, tool: name, arguments, decision, done, micros });
        self.stream.append(&Event::Called(called.clone()))?;
        Ok(called)
    }

    fn validate(&self, name: &str, arguments: &Value) -> Result<&dyn Tool, String> {
        let Some(tool) = self.tools.get(name) else {
            let names: Vec<_> = self.tools.keys().map(String::as_str).collect();
            let (name, nearest) =
                (excerpt(name, 100), suggest(&excerpt(name, 100), names.iter().copied()));
            return Err(format!(
                "There is no tool `{name}` here.{nearest} The tools are: {}",
                excerpt(&names.join(", "), 2000)
            ));
        };
        if !arguments.is_object() {
            let given = crate::text::plain(arguments);
            return Err(format!(
                "The arguments must be one valid JSON object, and were: {}",
                excerpt(&given, 300)
            ));
        }
        tool.check(arguments)
            .map_err(|problems| format!("Invalid arguments for `{name}`: {problems}"))?;
        Ok(&**tool)
    }

    async fn gate_and_perform(
        &self,
        effect: u32,
        (name, tool): (&str, &dyn Tool),
        arguments: &Value,
        decision: &Decision,
        stage: &Stage,
    ) -> Result<Done, Stop> {
        let rule = decision.rule.as_deref().unwrap_or_default();
        let this_call = || (name.to_owned(), arguments.clone());
        let mut questions = Vec::new();
        match decision.verdict {
            Verdict::Deny => return Ok(refused(format!("Denied by the rule `{rule}`."))),
            Verdict::Ask => {
                let ((tool, arguments), reason) =
                    (this_call(), format!("the rule `{rule}` asks first"));
                questions.push(Question::Call { tool, arguments, reason, permit: None });
            }
            Verdict::Allow => {}
        }
        if let tries @ 1.. = self.cut_off_tries(effect) {
            let (tool, arguments) = this_call();
            questions.push(Question::Unknown { tool, arguments, tries });
        }
        for question in questions {
            if let Answer::Reject(reason) = self.stream.ask(effect, question)? {
                return Ok(declined(reason));
            }
        }

        let in_run = self.stream.run().is_some();
        let call = Invocation {
            arguments,
            stage,
            since: self.stream.began,
            answers: self.stream.answers(effect).collect(),
            can_ask: in_run,
            vouched_for: !in_run || decision.rule.is_some(),
        };
        if let Some((_, Answer::Reject(reason))) = call.answers.last() {
            return Ok(declined(reason));
        }
        if in_run && tool.may_send(&call)? {
            self.stream.append(&Event::Sending { effect })?;
        }
        match tool.perform(&call).await? {
            Performed::Done(done) => Ok(done),
            Performed::Needs(question) => {
                self.stream.ask(effect, question)?;
                Ok(refused(
                    "The call was refused, even with the approval that it had asked for.".into(),
                ))
            }
        }
    }

    /// How often the call began and was never heard of again. A try that ended by asking for a
    /// permit had sent nothing.
    fn cut_off_tries(&self, effect: u32) -> usize {
        let events = self.stream.earlier(effect);
        let asked_next = |index: usize| {
            matches!(
                events.get(index + 1),
                Some(Event::Asked { question: Question::Call { .. }, .. })
            )
        };
        (0..events.len())
            .filter(|&index| matches!(events[index], Event::Sending { .. }) && !asked_next(index))
            .count()
    }
}

fn refused(why: String) -> Done {
    Outcome::failure(why).into()
}

fn declined(reason: &str) -> Done {
    refused(format!("The user declined: {reason}"))
}
