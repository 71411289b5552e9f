//! One request to a model: from the journal if it is there, and otherwise within the budget.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tracing::Instrument;

use super::budget::Reservation;
use super::window::Window;
use super::{Agent, Charge, Event, Opening, Replied, Sent, Stop, Stream, spans};
use crate::amounts::{Amounts, Measure};
use crate::model::{Meter, Transcript, Turn, Usage};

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
    pub async fn summarise(&self, window: &Window, sent: Vec<Sent>) -> Result<Turn, Stop> {
        let recorded = self.stream.earlier(self.effect).iter().find_map(|event| match event {
            Event::Replied(it) if it.summarises && it.sent == sent => Some(it.turn.clone()),
            _ => None,
        });
        match recorded {
            Some(turn) => Ok(turn),
            None => self.ask(window, sent, (true, true)).await,
        }
    }

    pub async fn ask(
        &self,
        window: &Window,
        sent: Vec<Sent>,
        (opens, summarises): (bool, bool),
    ) -> Result<Turn, Stop> {
        self.stream.go_live(|| "a request to the model".into())?;
        let (Agent { model, books, registry, .. }, transcript) = (self.agent, &window.transcript);
        // A second try that sends the same as the first must not get the same reply.
        let key = books.cache.as_ref().and_then(|cache| cache.first_use(model.digest(transcript)));
        let cached = key.map(|key| registry.store.cached_reply(&key)).transpose()?.flatten();
        let (turn, charge, most_output) = match cached {
            Some(turn) => (
                Turn { usage: Usage::default(), ..serde_json::from_str(&turn)? },
                self.charge(Usage::default(), Amounts::default()),
                None,
            ),
            None => {
                let span = spans::chat(self.agent, self.stream);
                let reply = self.request(transcript).instrument(span.clone()).await;
                spans::chat_ended(&span, reply.as_ref().ok().map(|(turn, ..)| turn));
                let reply = reply?;
                if let Some(key) = key.filter(|_| !reply.0.truncated) {
                    registry.store.cache_reply(&key, &serde_json::to_string(&reply.0)?)?;
                }
                reply
            }
        };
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
            conversation: self.conversation,
            opening: opens.then(opening).transpose()?,
            makeup: window.makeup.scaled_to(if turn.usage.input > 0 {
                turn.usage.input
            } else {
                window.tokens()
            }),
            turn: turn.clone(),
            charge,
            summarises,
            most_output,
            sent,
        }))?;
        Ok(turn)
    }

    async fn request(&self, transcript: &Transcript) -> Result<(Turn, Charge, Option<u32>), Stop> {
        let Agent { name, model, books, .. } = self.agent;
        let input = transcript.most_tokens();
        let price = model.info.price;
        let worst = REPLY_ROOM
            .map(u64::from)
            .map(|output| cost(input + output, price.map(|it| it.at_most(input, output))));
        let (place, reservation) = books.budget.reserve(name, &worst, 2).await?;
        let tab = Tab { exchange: self, meter: Arc::default(), reservation: reservation.into() };
        let on_retry = |reason: &str, wait: Duration| {
            tab.settle_abort()?;
            self.stream
                .append(&Event::Retried { reason: reason.into(), wait_ms: wait.as_millis() as u64 })
        };
        let (started, most_output) = (Instant::now(), (place > 0).then_some(REPLY_ROOM[place]));
        let turn = books
            .budget
            .in_time(model.reply(transcript, most_output, &tab.meter, on_retry))
            .await??;
        // A server that reports no usage must not be free.
        let usage = match turn.usage {
            Usage { input: 0, .. } => {
                Usage { input, output: turn.most_tokens(), ..Usage::default() }
            }
            reported => reported,
        };
        let spent = self
            .cost_of(usage)
            .with(&Amounts::of([(Measure::Seconds, started.elapsed().as_secs_f64())]));
        tab.reservation.lock().spent.add(&spent, 1.0);
        let charge = self.charge(turn.usage, spent);
        Ok((turn, charge, most_output))
    }

    fn cost_of(&self, usage: Usage) -> Amounts {
        cost(usage.input + usage.output, self.agent.model.info.price.map(|it| it.of(usage)))
    }

    fn charge(&self, usage: Usage, spent: Amounts) -> Charge {
        let Agent { name, model, phase, .. } = self.agent;
        let uncached = Usage { cache_read: 0, cache_write: 0, ..usage };
        let saved_usd = model.info.price.map_or(0.0, |it| it.of(uncached) - it.of(usage));
        Charge {
            agent: name.to_string(),
            phase: phase.name.clone(),
            model: model.name(),
            spent,
            saved_usd,
            estimated: model.info.is_estimate,
        }
    }
}

fn cost(tokens: u64, usd: Option<f64>) -> Amounts {
    let counts = [(Measure::Tokens, tokens as f64), (Measure::Turns, 1.0)];
    Amounts::of(counts.into_iter().chain(usd.map(|it| (Measure::Usd, it))))
}

/// Charges for what a reply had used when it broke off, timed out or was cancelled.
struct Tab<'a> {
    exchange: &'a Exchange<'a>,
    meter: Arc<Meter>,
    reservation: Mutex<Reservation<'a>>,
}

impl Tab<'_> {
    fn settle_abort(&self) -> Result<()> {
        let usage = self.meter.take();
        if usage == Usage::default() {
            return Ok(());
        }
        let spent = self.exchange.cost_of(usage).with(&Amounts::of([(Measure::Turns, 0.0)]));
        self.reservation.lock().spent.add(&spent, 1.0);
        self.exchange
            .stream
            .append(&Event::Aborted { usage, charge: self.exchange.charge(usage, spent) })
    }
}

impl Drop for Tab<'_> {
    fn drop(&mut self) {
        _ = self.settle_abort();
    }
}
