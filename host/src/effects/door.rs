//! Validate, gate, perform, journal. There is no other way to call a tool.

use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use serde_json::{Value, json};
use tracing::Instrument;

use super::tool::{Invocation, Performed};
use super::{
    Answer, Books, Called, Divergence, Done, EarlierResults, Event, History, Outcome, Question,
    Stop, Stream, Tool, Toolbox, spans,
};
use crate::amounts::{Amounts, Measure};
use crate::error::suggest;
use crate::gates::{Case, Decision, Gates, Terms, Tier, ToolKind, Verdict, redact};
use crate::sandbox::Leave;
use crate::text::excerpt;
use crate::workspace::Stage;

/// The door as one context sees it.
pub struct Door<'a> {
    /// The only tools that this context may call.
    pub tools: &'a Toolbox,
    pub gates: &'a Gates,
    pub stream: &'a Stream,
    /// Empty when no agent makes the calls.
    pub agent: &'a str,
    /// `None` outside a run.
    pub books: Option<&'a Books>,
    pub results: &'a EarlierResults,
}

/// A valid call.
struct Request<'a> {
    effect: u32,
    name: &'a str,
    tool: &'a dyn Tool,
    arguments: &'a Value,
    terms: Terms,
    /// The run has taken in outside content, and this tool is not one that the user trusts.
    marked: bool,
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
                if self.stream.is_replay() && it.done.outcome.ok {
                    Box::pin(self.replay_agent(it, stage)).await?;
                }
                return Ok(it.clone());
            }
            Some(Event::Called(_) | Event::Replied(_)) => {
                let what = format!(
                    "it calls {name} {}, and the journal has something else",
                    excerpt(&arguments.to_string(), 300)
                );
                return Err(Divergence::at(&self.stream.name, what).into());
            }
            _ => self.stream.go_live(|| format!("a call to {name}"))?,
        }
        let terms = self.gates.tools.terms(&name);
        let (kind, mut reservation) = (self.tools.get(&name).map(|it| it.kind()), None);
        // A reservation held while an agent works would keep that agent waiting for it.
        if let Some(Books { budget, .. }) = self.books
            && kind != Some(ToolKind::Agent)
        {
            let price = (terms.price() > 0.0).then_some((Measure::Usd, terms.price()));
            let cost = [Amounts::of(price.into_iter().chain([(Measure::Calls, 1.0)]))];
            reservation = Some(Box::pin(budget.reserve(self.agent, &cost, 1)).await?.1);
        }

        let (started, span) = (
            Instant::now(),
            self.tools
                .get_key_value(&name)
                .map_or_else(tracing::Span::none, |it| spans::tool(it.0)),
        );
        let (mut decision, performed) = match self.validate(&name, &arguments) {
            Err(problem) => (None, Err(problem)),
            Ok(tool) => {
                let marked = !terms.is_trusted() && self.history().is_some_and(History::is_marked);
                let request =
                    Request { effect, name: &name, tool, arguments: &arguments, terms, marked };
                let decision = self.judge(&request);
                let performed =
                    self.perform(&request, &decision, stage).instrument(span.clone()).await?;
                (Some(decision), performed)
            }
        };
        let usd = if performed.is_ok() { terms.price() } else { 0.0 };
        let mut done = performed.unwrap_or_else(|why| Outcome::failure(why).into());
        done.took_in &= !terms.is_trusted();
        done.sent &= !terms.is_idempotent();
        let unredacted = decision.as_mut().and_then(|decision| self.screen(&mut done, decision));

        let (agent, micros) = (self.agent.into(), started.elapsed().as_micros() as u64);
        let called = Called {
            effect,
            agent,
            tool: name,
            kind,
            arguments,
            decision,
            done,
            unredacted,
            usd,
            micros,
        };
        let called = Arc::new(called);
        spans::tool_ended(&span, &called);
        if let Some(reservation) = &mut reservation {
            reservation.spent = called.spent();
        }
        self.record(&Event::Called(called.clone()))?;
        Ok(called)
    }

    /// A called agent is a phase too, so a replay runs it again.
    async fn replay_agent(&self, called: &Called, stage: &Stage) -> Result<(), Stop> {
        let Some(tool) = self.tools.get(&called.tool).filter(|it| it.kind() == ToolKind::Agent)
        else {
            return Ok(());
        };
        let (Self { stream, agent, books, .. }, Called { arguments, effect, .. }) = (self, called);
        let call = Invocation {
            arguments,
            stage,
            stream,
            effect: *effect,
            agent,
            books: *books,
            answers: Vec::new(),
            leave: Leave::Nothing,
            marked: true,
        };
        match tool.perform(&call).await? {
            Performed::Stopped(stop) => Err(stop),
            Performed::Done(done) if done.outcome.ok => Ok(()),
            _ => {
                Err(Divergence::at(&stream.name, format!("its call to {} fails", called.tool))
                    .into())
            }
        }
    }

    fn record(&self, event: &Event) -> anyhow::Result<()> {
        self.stream.append(event)?;
        self.history().inspect(|history| history.note(&self.stream.name, event));
        Ok(())
    }

    fn history(&self) -> Option<&History> {
        self.books.map(|books| &books.history)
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

    fn judge(&self, &Request { name, tool, arguments, terms, marked, .. }: &Request) -> Decision {
        let (history, results) = (self.history(), || json!(self.results.all()));
        let mut decision = self.gates.judge(&Case {
            agent: self.agent,
            tool: name,
            kind: tool.kind(),
            tier: tool.tier(),
            can_send: &|| tool.can_send(),
            arguments,
            totals: &|| self.books.map_or_default(|it| it.budget.totals()).to_json(),
            results: self.results.are_known().then_some(&results),
        });
        // Sandboxed tools are stopped at the broker instead, and only if they do make a request.
        let is_harmless = || {
            terms.tier == Some(Tier::Read)
                && history.is_some_and(|it| it.is_public(arguments, tool.parameters()))
        };
        if marked && tool.tier() == Tier::High && !is_harmless() {
            decision.tighten(Verdict::Ask, || "the run has taken in outside content".into());
        }
        if history.is_some_and(|it| it.has_sent(&self.stream.name, name, arguments)) {
            decision.tighten(Verdict::Ask, || "the run has made this very call before".into());
        }
        decision
    }

    /// The inner error says why the call was not made.
    async fn perform(
        &self,
        request: &Request<'_>,
        Decision { verdict, rule, .. }: &Decision,
        stage: &Stage,
    ) -> Result<Result<Done, String>, Stop> {
        let &Request { effect, name, tool, arguments, terms, marked } = request;
        let declined = |reason: &str| Ok(Err(format!("The user declined: {reason}")));
        let mut questions = Vec::new();
        match verdict {
            Verdict::Deny => return Ok(Err(format!("Denied by the rule `{rule}`."))),
            Verdict::Ask => questions.push(Question::Call {
                tool: name.into(),
                arguments: arguments.clone(),
                reason: format!("the rule `{rule}` asks first"),
                permit: None,
                widens: false,
            }),
            Verdict::Allow => {}
        }
        if let (tries @ 1.., false) = (self.cut_off_tries(effect), terms.is_idempotent()) {
            questions.push(Question::Unknown {
                tool: name.into(),
                arguments: arguments.clone(),
                tries,
            });
        }
        let answers: Vec<_> = self.stream.answers(effect).collect();
        if let Some((_, Answer::Reject(reason))) = answers.last() {
            return declined(reason);
        }
        for question in questions {
            if let Answer::Reject(reason) = self.stream.ask(effect, question)? {
                return declined(reason);
            }
        }

        let leave = match self.history().filter(|_| marked) {
            _ if *verdict == Verdict::Ask => Leave::Sending,
            Some(history) if !history.is_public(arguments, tool.parameters()) => Leave::Nothing,
            None if terms.is_vouched_for() => Leave::Sending,
            _ => Leave::Reading,
        };
        let Self { stream, agent, books, .. } = *self;
        let call =
            Invocation { arguments, stage, stream, effect, agent, books, answers, leave, marked };
        if books.is_some() && !terms.is_idempotent() && tool.may_send(&call)? {
            self.record(&Event::Sending {
                effect,
                tool: name.into(),
                arguments: arguments.clone(),
            })?;
        }
        match tool.perform(&call).await? {
            Performed::Done(done) => Ok(Ok(done)),
            Performed::Stopped(stop) => Err(stop),
            Performed::Needs(question) => {
                self.history().inspect(|history| history.settle(&stream.name, effect));
                self.stream.ask(effect, question)?;
                Ok(
                    Err("The call was refused, even with the approval that it had asked for."
                        .into()),
                )
            }
        }
    }

    /// The gates on what a call did. Returns its result as it was, if any of that is now hidden.
    fn screen(&self, done: &mut Done, decision: &mut Decision) -> Option<Value> {
        if let Some(path) = self.gates.violated(&done.changes) {
            decision.tighten(Verdict::Deny, || "protect".into());
            done.outcome = Outcome::failure(format!(
                "The user has protected {} from changes, so all of this call's were dropped.",
                path.display()
            ));
            (done.changes, done.state) = Default::default();
        }
        let whole = (!decision.redacts.is_empty()).then(|| done.outcome.value.clone())?;
        redact(&mut done.outcome.value, &decision.redacts);
        self.gates.rules.read_results().then_some(whole)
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
