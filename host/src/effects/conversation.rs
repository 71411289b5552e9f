//! The conversations of one context. The host holds them, so it can journal only what is new.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::compaction::summarise;
use super::exchange::Exchange;
use super::window::{BYTES_PER_TOKEN, Window};
use super::{ASK_USER, Agent, Called, Divergence, Event, Sent, Stop, Stream};
use crate::model::{Overflow, Part, Said, Transcript, Turn};
use crate::sandbox::{Call, Message, Reply, ToolOutcome};

/// How often one request may be put right after a provider says that it is too long.
const MOST_OVERFLOWS: u32 = 4;

pub struct Conversations<'a> {
    agent: &'a Agent<'a>,
    stream: &'a Stream,
    windows: Vec<Window>,
    /// The agent's budget, or less once the provider has shown its own to be smaller.
    most_tokens: u64,
    /// Outcomes given to the phase since its last turn, by call id, each with its cut and its text.
    outcomes: HashMap<String, (Arc<Called>, Option<usize>, String)>,
    answers: Vec<Value>,
}

impl<'a> Conversations<'a> {
    pub fn new(agent: &'a Agent, stream: &'a Stream) -> Self {
        let (windows, outcomes, answers) = Default::default();
        Self { agent, stream, windows, most_tokens: agent.context_tokens, outcomes, answers }
    }

    pub fn open(&mut self, instructions: String) {
        let Agent { tools, temperature, skills_bytes, memory_bytes, .. } = self.agent;
        let tools = tools.iter().map(|(name, it)| json!({ "name": name, "description": it.description(), "parameters": it.parameters().json }));
        self.windows.push(Window::new(
            Transcript::new(instructions, tools.collect(), *temperature),
            *skills_bytes,
            *memory_bytes,
        ));
    }

    /// Notes an outcome that the journal already holds, so that passing it on stores no copy.
    pub fn expect(&mut self, called: &Arc<Called>, cut: Option<usize>, outcome: &ToolOutcome) {
        if called.tool == ASK_USER && outcome.ok {
            self.answers.push(json!({ "question": called.arguments["question"], "answer": called.done.outcome.value }));
        }
        self.outcomes.insert(outcome.id.clone(), (called.clone(), cut, outcome.text.clone()));
    }

    /// The model's reply. The inner error says why the context cannot go on.
    pub async fn send(
        &mut self,
        effect: u32,
        conversation: usize,
        messages: Vec<Message>,
    ) -> Result<Result<Reply, String>, Stop> {
        let said: Vec<Said> = messages.into_iter().map(Said::from).collect();
        let sent: Vec<Sent> = said.iter().map(|said| self.shortest_record(said)).collect();
        let (outcomes, window) =
            (std::mem::take(&mut self.outcomes), &mut self.windows[conversation]);
        let opens = window.transcript.is_empty();
        window.tell(&said, |id| outcomes.get(id).map(|it| it.0.tool.as_str()));

        let (mut turn, mut is_fresh) = (None, opens);
        for event in self.stream.earlier(effect) {
            match event {
                Event::Compacted { summary, tokens, .. } => {
                    window.start_anew(summary);
                    (self.most_tokens, is_fresh) = (*tokens, true);
                }
                Event::Replied(it) if it.summarises => {}
                Event::Replied(it)
                    if (it.conversation, &it.sent) == (conversation, &sent)
                        && it.opening.as_ref().map(|it| &*it.instructions)
                            == opens.then(|| window.transcript.instructions()) =>
                {
                    turn = Some(it.turn.clone())
                }
                _ => {
                    return Err(Divergence::at(
                        &self.stream.name,
                        "it sends the model something else than the journal has",
                    )
                    .into());
                }
            }
        }
        let exchange = Exchange { agent: self.agent, stream: self.stream, effect, conversation };
        let turn = match turn {
            Some(turn) => turn,
            None => match self.ask(&exchange, sent, opens, is_fresh).await? {
                Ok(turn) => turn,
                Err(why) => return Ok(Err(why)),
            },
        };
        self.windows[conversation].hear(&turn);
        Ok(Ok(turn.into()))
    }

    /// Starts the conversation anew first if it is near its budget, or if the provider refuses it.
    async fn ask(
        &mut self,
        exchange: &Exchange<'_>,
        sent: Vec<Sent>,
        opens: bool,
        is_fresh: bool,
    ) -> Result<Result<Turn, String>, Stop> {
        let window = &mut self.windows[exchange.conversation];
        // Where the opening fills most of the budget, a summary at every turn would gain nothing.
        let is_near = window.tokens() > self.most_tokens / 5 * 4
            && window.growth() / BYTES_PER_TOKEN > self.most_tokens / 3;
        let (mut must_shrink, mut overflows) =
            (!is_fresh && (is_near || window.tokens() > self.most_tokens), 0);
        loop {
            let asking = async {
                if must_shrink {
                    let Some(summary) =
                        summarise(exchange, window, self.most_tokens, &self.answers).await?
                    else {
                        return Ok(
                            Err("outgrew its context, and the model gave no summary".into()),
                        );
                    };
                    window.start_anew(&summary);
                    let (effect, tokens) = (exchange.effect, self.most_tokens);
                    self.stream.append(&Event::Compacted {
                        effect,
                        summary,
                        tokens,
                        overflowed: overflows > 0,
                    })?;
                }
                if window.tokens() > self.agent.context_tokens {
                    let (needed, most) = (window.tokens(), self.agent.context_tokens);
                    return Ok(Err(format!(
                        "needs about {needed} tokens for its instructions, tools and input, and may use {most} (context_tokens)"
                    )));
                }
                exchange.ask(window, sent.clone(), (opens, false)).await.map(Ok)
            };
            match asking.await {
                Err(Stop::Fatal(error))
                    if error.is::<Overflow>() && !opens && overflows < MOST_OVERFLOWS =>
                {
                    self.most_tokens = self.most_tokens.min(window.tokens())
                        * if overflows == 0 { 3 } else { 2 }
                        / 4;
                    (must_shrink, overflows) = (true, overflows + 1);
                }
                result => return result,
            }
        }
    }

    fn shortest_record(&self, said: &Said) -> Sent {
        if let Said::Result { id, text } = said
            && let Some((called, cut, _)) =
                self.outcomes.get(id).filter(|(.., known)| known == text)
        {
            return Sent::OutcomeOf { effect: called.effect, id: id.clone(), cut: *cut };
        }
        Sent::Said(said.clone())
    }
}

impl From<Message> for Said {
    fn from(message: Message) -> Self {
        match message {
            Message::Text(text) => Self::Text(text),
            Message::Outcome(ToolOutcome { id, text, .. }) => Self::Result { id, text },
        }
    }
}

impl From<Turn> for Reply {
    fn from(turn: Turn) -> Self {
        let text = turn.text();
        let call = |part| match part {
            Part::Call { id, name, arguments } => {
                Some(Call { id, name, arguments: crate::text::plain(&arguments).into() })
            }
            _ => None,
        };
        Self {
            text,
            calls: turn.parts.into_iter().filter_map(call).collect(),
            truncated: turn.truncated,
        }
    }
}
