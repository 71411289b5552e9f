//! One request to a model: from the journal if it is there, and otherwise within the budget.

use std::time::{Duration, Instant};

use super::window::Window;
use super::{Agent, Event, Opening, Replied, Sent, Stop, Stream};
use crate::amounts::{Amounts, Measure};
use crate::model::{Turn, Usage};

/// Room to reserve for a reply, in tokens. No model writes more than the first, so that one is not
/// sent as a limit. The others are for when the budget is tight.
const REPLY_ROOM: [u32; 4] = [131_072, 16_384, 4096, 1024];

pub struct Exchange<'a> {
    pub agent: &'a Agent<'a>,
    pub stream: &'a Stream,
    pub effect: u32,
    pub conversation: usize,
}

impl Exchange<'_> {
    pub fn recorded(&self) -> impl Iterator<Item = &Replied> {
        let events = self.stream.earlier(self.effect).iter();
        events.filter_map(|event| if let Event::Replied(it) = event { Some(it) } else { None })
    }

    pub async fn summarise(&self, window: &Window, sent: Vec<Sent>) -> Result<Turn, Stop> {
        match self.recorded().find(|it| it.summarises && it.sent == sent) {
            Some(replied) => Ok(replied.turn.clone()),
            None => self.ask(window, sent, (true, true)).await,
        }
    }

    pub async fn ask(
        &self,
        window: &Window,
        sent: Vec<Sent>,
        (opens, summarises): (bool, bool),
    ) -> Result<Turn, Stop> {
        let (Agent { name, model, books, registry, .. }, transcript) =
            (self.agent, &window.transcript);
        let cost = |tokens: u64, usd: Option<f64>| {
            let counts = [(Measure::Tokens, tokens as f64), (Measure::Turns, 1.0)];
            Amounts::of(counts.into_iter().chain(usd.map(|it| (Measure::Usd, it))))
        };
        let input = transcript.most_tokens();
        let worst = REPLY_ROOM
            .map(u64::from)
            .map(|output| cost(input + output, model.price.map(|it| it.at_most(input, output))));
        let (place, mut reservation) = books.budget.reserve(name, &worst, 2).await?;
        let on_retry = |reason: &str, wait: Duration| {
            self.stream
                .append(&Event::Retried { reason: reason.into(), wait_ms: wait.as_millis() as u64 })
        };
        let (started, most_output) = (Instant::now(), (place > 0).then_some(REPLY_ROOM[place]));
        let turn = books.budget.in_time(model.reply(transcript, most_output, on_retry)).await??;
        // A server that reports no usage must not be free.
        let usage = match turn.usage {
            Usage { input: 0, .. } => {
                Usage { input, output: turn.most_tokens(), ..Usage::default() }
            }
            reported => reported,
        };
        let time = Amounts::of([(Measure::Seconds, started.elapsed().as_secs_f64())]);
        reservation.spent =
            cost(usage.input + usage.output, model.price.map(|it| it.of(usage))).with(&time);

        let opening = || {
            let tools = registry.store.blobs.put(&serde_json::to_vec(transcript.tools())?)?;
            anyhow::Ok(Opening {
                instructions: transcript.instructions().into(),
                tools,
                temperature: transcript.temperature,
            })
        };
        self.stream.append(&Event::Replied(Replied {
            effect: self.effect,
            agent: name.to_string(),
            conversation: self.conversation,
            model: model.name(),
            opening: opens.then(opening).transpose()?,
            makeup: window.makeup.scaled_to(if turn.usage.input > 0 {
                turn.usage.input
            } else {
                window.tokens()
            }),
            spent: reservation.spent.clone(),
            turn: turn.clone(),
            summarises,
            most_output,
            sent,
        }))?;
        Ok(turn)
    }
}
