//! The conversations of one context. The host holds them, so it can journal only what is new.

use std::collections::HashMap;
use std::time::Instant;

use super::{Agent, Event, Replied, Sent, Stop, Stream, Toolbox};
use crate::amounts::{Amounts, Measure};
use crate::model::{Part, Said, Transcript, Turn, Usage};
use crate::sandbox::{Call, Message, Reply, ToolOutcome};

/// Room to reserve for a reply, in tokens. No model writes more than the first, so that one is not
/// sent as a limit. The others are for when the budget is tight.
const REPLY_ROOM: [u32; 4] = [131_072, 16_384, 4096, 1024];

pub struct Conversations<'a> {
    agent: &'a Agent<'a>,
    stream: &'a Stream,
    transcripts: Vec<Transcript>,
    /// Outcomes given to the phase since its last turn, by call id, with their effects.
    outcomes: HashMap<String, (u32, String)>,
}

impl<'a> Conversations<'a> {
    pub fn new(agent: &'a Agent, stream: &'a Stream) -> Self {
        Self { agent, stream, transcripts: Vec::new(), outcomes: HashMap::new() }
    }

    pub fn open(&mut self, instructions: String, tools: &Toolbox) {
        let tools =
            tools.iter().map(|(name, it)| (name.as_str(), it.description(), &it.parameters().json));
        self.transcripts.push(Transcript::new(instructions, tools, self.agent.temperature));
    }

    /// Notes an outcome that the journal already holds, so that passing it on stores no copy.
    pub fn expect(&mut self, effect: u32, outcome: &ToolOutcome) {
        self.outcomes.insert(outcome.id.clone(), (effect, outcome.text.clone()));
    }

    /// The model's reply: from the journal if it is there, and otherwise from the model.
    pub async fn send(
        &mut self,
        effect: u32,
        conversation: usize,
        messages: Vec<Message>,
    ) -> Result<Reply, Stop> {
        let said: Vec<Said> = messages.into_iter().map(Said::from).collect();
        let sent: Vec<Sent> = said.iter().map(|said| self.shortest_record(said)).collect();
        self.outcomes.clear();
        let transcript = &mut self.transcripts[conversation];
        let instructions = transcript.is_empty().then(|| transcript.instructions().to_owned());
        transcript.tell(&said);

        let turn = match self.stream.earlier(effect) {
            [Event::Replied(it)]
                if (it.conversation, &it.instructions, &it.sent)
                    == (conversation, &instructions, &sent) =>
            {
                it.turn.clone()
            }
            [_, ..] => return Err(Stop::Diverged),
            [] => {
                let (turn, spent) = ask(self.agent, transcript, self.stream).await?;
                let (agent, model) = (self.agent.name.into(), self.agent.model.name());
                let replied = Replied {
                    effect,
                    agent,
                    conversation,
                    model,
                    instructions,
                    sent,
                    turn: turn.clone(),
                    spent,
                };
                self.stream.append(&Event::Replied(replied))?;
                turn
            }
        };
        transcript.hear(&turn);
        Ok(turn.into())
    }

    fn shortest_record(&self, said: &Said) -> Sent {
        if let Said::Result { id, text } = said
            && let Some((effect, _)) = self.outcomes.get(id).filter(|(_, known)| known == text)
        {
            return Sent::OutcomeOf { effect: *effect, id: id.clone() };
        }
        Sent::Said(said.clone())
    }
}

/// One request to the model, within the budget.
async fn ask(
    Agent { name, model, books, .. }: &Agent<'_>,
    transcript: &Transcript,
    stream: &Stream,
) -> Result<(Turn, Amounts), Stop> {
    let cost = |tokens: u64, usd: Option<f64>| {
        let counts = [(Measure::Tokens, tokens as f64), (Measure::Turns, 1.0)];
        Amounts::of(counts.into_iter().chain(usd.map(|it| (Measure::Usd, it))))
    };
    let input = transcript.most_tokens();
    let worst = REPLY_ROOM
        .map(u64::from)
        .map(|output| cost(input + output, model.price.map(|it| it.at_most(input, output))));
    let (place, mut reservation) = books.budget.reserve(name, &worst, 2).await?;

    let on_retry = |reason: &str, wait: std::time::Duration| {
        stream.append(&Event::Retried { reason: reason.into(), wait_ms: wait.as_millis() as u64 })
    };
    let (started, limit) = (Instant::now(), (place > 0).then_some(REPLY_ROOM[place]));
    let turn = books.budget.in_time(model.reply(transcript, limit, on_retry)).await??;
    // A server that reports no usage must not be free.
    let usage = match turn.usage {
        Usage { input: 0, .. } => Usage { input, output: turn.most_tokens(), ..Usage::default() },
        reported => reported,
    };
    let time = Amounts::of([(Measure::Seconds, started.elapsed().as_secs_f64())]);
    reservation.spent =
        cost(usage.input + usage.output, model.price.map(|it| it.of(usage))).with(&time);
    Ok((turn, reservation.spent.clone()))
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
