//! The conversations of one context. The host holds them, so it can journal only what is new.

use std::collections::HashMap;
use std::time::Instant;

use super::{Event, Replied, Sent, Stop, Stream, Toolbox};
use crate::model::{Model, Part, Said, Transcript, Turn};
use crate::sandbox::{Call, Message, Reply, ToolOutcome};

pub struct Conversations<'a> {
    model: &'a Model,
    stream: &'a Stream,
    transcripts: Vec<Transcript>,
    /// Outcomes given to the phase since its last turn, by call id, with their effects.
    outcomes: HashMap<String, (u32, String)>,
}

impl<'a> Conversations<'a> {
    pub fn new(model: &'a Model, stream: &'a Stream) -> Self {
        Self { model, stream, transcripts: Vec::new(), outcomes: HashMap::new() }
    }

    pub fn open(&mut self, instructions: String, tools: &Toolbox) {
        let tools =
            tools.iter().map(|(name, it)| (name.as_str(), it.description(), &it.parameters().json));
        self.transcripts.push(Transcript::new(instructions, tools));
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
                let started = Instant::now();
                let on_retry = |reason: &str, wait: std::time::Duration| {
                    self.stream.append(&Event::Retried {
                        reason: reason.into(),
                        wait_ms: wait.as_millis() as u64,
                    })
                };
                let turn = self.model.reply(transcript, on_retry).await?;
                let (model, millis) = (self.model.name(), started.elapsed().as_millis() as u64);
                let replied = Replied {
                    effect,
                    conversation,
                    model,
                    instructions,
                    sent,
                    turn: turn.clone(),
                    millis,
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
