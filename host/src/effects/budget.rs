//! What a run may spend. Every call reserves its worst case first, so that calls which overlap
//! cannot overshoot together.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{Answer, Event, Pending, Question, Record, Stop};
use crate::amounts::Measure::{self, Calls, Seconds, Tokens, Turns, Usd};
use crate::amounts::{Amount, Amounts};
use crate::store::Store;

/// The stream of answers about the budget, which belong to no one context.
const BUDGET_STREAM: &str = "budget";

/// The `[budget.*]` tables, as the user wrote them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Caps {
    /// For one request to a model, or one tool call.
    pub call: Amounts,
    /// For each agent, over a run.
    pub agent: Amounts,
    /// For a run.
    pub run: Amounts,
    /// For all runs in the data folder, from one local midnight to the next.
    pub day: Amounts,
}

/// A cap that the next call would pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shortfall {
    /// `call`, `run`, `day`, or `agent NAME`.
    pub scope: String,
    /// What is short.
    pub measure: Measure,
    /// What is allowed.
    pub cap: Amount,
    /// What approving raises the cap to, for this run.
    pub raise_to: Amount,
}

pub struct Budget {
    caps: Caps,
    agent_caps: BTreeMap<String, Amounts>,
    /// What people have approved, by scope.
    raised: HashMap<String, Amounts>,
    declined: bool,
    store: Arc<Store>,
    /// The run's working time before this process took it up, and when that was.
    clock: (f64, Instant),
    used: Mutex<Used>,
    released: Notify,
}

/// Reservations count as used.
#[derive(Default)]
struct Used {
    run: Amounts,
    agents: HashMap<String, Amounts>,
    reservations: usize,
}

/// When it is dropped, `spent` takes the place of what it holds.
pub struct Reservation<'a> {
    budget: &'a Budget,
    agent: &'a str,
    day: String,
    held: Amounts,
    pub spent: Amounts,
}

impl Budget {
    pub fn new(
        caps: &Caps,
        agent_caps: BTreeMap<String, Amounts>,
        store: Arc<Store>,
        past: &[Record],
    ) -> Self {
        let run = [(Tokens, 2e7), (Usd, 25.0), (Turns, 2e3), (Calls, 2e4), (Seconds, 14_400.0)];
        let caps = Caps {
            run: Amounts::of(run).with(&caps.run),
            day: Amounts::of([(Tokens, 2e8), (Usd, 200.0)]).with(&caps.day),
            ..caps.clone()
        };
        let (mut used, mut raised, mut declined) = (Used::default(), HashMap::new(), false);
        for Record { event, .. } in Record::own(past) {
            match event {
                Event::Answered { question: Question::Budget(short), answer, .. } => {
                    declined = *answer != Answer::Approve;
                    let more = (!declined).then_some((short.measure, short.raise_to.into()));
                    let caps: &mut Amounts = raised.entry(short.scope.clone()).or_default();
                    *caps = caps.with(&Amounts::of(more));
                }
                Event::Resumed => declined = false,
                _ => event.spent().iter().for_each(|(agent, spent)| used.add(agent, spent, 1.0)),
            }
        }
        let (clock, used) = ((working_seconds(past), Instant::now()), used.into());
        Self { caps, agent_caps, raised, declined, store, clock, used, released: Notify::new() }
    }

    pub fn totals(&self) -> Amounts {
        self.run_totals(&self.used.lock())
    }

    /// A run's time is wall time, however many calls overlap.
    fn run_totals(&self, used: &Used) -> Amounts {
        used.run
            .with(&Amounts::of([(Seconds, self.clock.0 + self.clock.1.elapsed().as_secs_f64())]))
    }

    /// Reserves the first of `choices` that fits, and returns its place. While other calls may yet
    /// give some back, it waits for them rather than take any but the first `good` ones.
    pub async fn reserve<'a>(
        &'a self,
        agent: &'a str,
        choices: &[Amounts],
        good: usize,
    ) -> Result<(usize, Reservation<'a>), Stop> {
        let day = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system());
        let day = day.strftime("%F").to_string();
        loop {
            let released = self.released.notified();
            {
                let mut used = self.used.lock();
                let alone = used.reservations == 0;
                let choices = if alone { choices } else { &choices[..good] };
                match self.change_day(&day, |today| self.choose(agent, choices, &used, today))? {
                    Ok(place) => {
                        let (held, spent) = (choices[place].clone(), Amounts::default());
                        used.add(agent, &held, 1.0);
                        used.reservations += 1;
                        return Ok((place, Reservation { budget: self, agent, day, held, spent }));
                    }
                    Err(shortfall) if alone => return Err(self.stop(shortfall)),
                    Err(_) => {}
                }
            }
            released.await;
        }
    }

    /// Runs one request to a model within the time that a call may take.
    pub async fn in_time<T>(&self, request: impl Future<Output = T>) -> Result<T, Stop> {
        let Some(cap) = self.cap("call", &self.caps.call, Seconds) else {
            return Ok(request.await);
        };
        let limit = std::time::Duration::try_from_secs_f64(cap).unwrap_or(std::time::Duration::MAX);
        let late = |_| self.stop(Shortfall::new("call", Seconds, cap, cap));
        tokio::time::timeout(limit, request).await.map_err(late)
    }

    fn choose(
        &self,
        agent: &str,
        choices: &[Amounts],
        used: &Used,
        today: &mut Amounts,
    ) -> Result<usize, Shortfall> {
        let (none, run, name) =
            (Amounts::default(), self.run_totals(used), format!("agent {agent}"));
        let own = self.agent_caps.get(agent).map_or_default(|own| self.caps.agent.with(own));
        let scopes = [
            ("call", &self.caps.call, &none),
            (&name, &own, used.agents.get(agent).unwrap_or(&none)),
            ("run", &self.caps.run, &run),
            ("day", &self.caps.day, &*today),
        ];
        let shortfall = |wanted: &Amounts| {
            scopes.iter().find_map(|(scope, caps, used)| {
                wanted.iter().chain([(Seconds, 0.0)]).find_map(|(measure, more)| {
                    let (cap, needed) =
                        (self.cap(scope, caps, measure)?, used.count(measure) + more);
                    (needed > cap + 1e-9).then(|| Shortfall::new(scope, measure, cap, needed))
                })
            })
        };
        let Some(place) = choices.iter().position(|wanted| shortfall(wanted).is_none()) else {
            return Err(choices.last().and_then(shortfall).expect("none of them fits"));
        };
        today.add(&choices[place], 1.0);
        Ok(place)
    }

    fn cap(&self, scope: &str, caps: &Amounts, measure: Measure) -> Option<f64> {
        let raised = self.raised.get(scope).map_or(0.0, |it| it.count(measure));
        caps.get(measure).map(|cap| raised.max(cap.into()))
    }

    fn stop(&self, shortfall: Shortfall) -> Stop {
        let question = Question::Budget(shortfall);
        match self.declined {
            true => anyhow!("The run stopped, as {}", question.topic()).into(),
            false => Stop::Waiting(vec![Pending::new(BUDGET_STREAM, 0, question)]),
        }
    }

    /// The day is kept in the store, since other processes spend from it too.
    fn change_day<T>(&self, day: &str, change: impl FnOnce(&mut Amounts) -> T) -> Result<T> {
        self.store.change_spending(day, |stored| {
            let mut today = serde_json::from_str(stored.unwrap_or("{}"))?;
            let result = change(&mut today);
            Ok((serde_json::to_string(&today)?, result))
        })
    }
}

impl Shortfall {
    fn new(scope: &str, measure: Measure, cap: f64, needed: f64) -> Self {
        let amount = |number: f64| Amount::try_from(number).unwrap_or_default();
        let raise_to =
            if measure == Usd { (needed * 200.0).ceil() / 100.0 } else { needed.ceil() * 2.0 };
        Self { scope: scope.into(), measure, cap: amount(cap), raise_to: amount(raise_to) }
    }
}

impl Used {
    fn add(&mut self, agent: &str, amounts: &Amounts, times: f64) {
        self.run.add(amounts, times);
        self.agents.entry(agent.into()).or_default().add(amounts, times);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut used = self.budget.used.lock();
        used.add(self.agent, &self.held, -1.0);
        used.add(self.agent, &self.spent, 1.0);
        used.reservations -= 1;
        // If this fails, as after a crash, the day stays charged with the worst case.
        _ = self.budget.change_day(&self.day, |today| {
            today.add(&self.held, -1.0);
            today.add(&self.spent, 1.0);
        });
        self.budget.released.notify_waiters();
    }
}

/// Leaves out the gaps in which the run was waiting, or had no process.
pub fn working_seconds(past: &[Record]) -> f64 {
    let is_gap = |from: &Record, to: &Record| {
        matches!(from.event, Event::Stopped(_))
            || matches!(to.event, Event::Resumed | Event::Answered { .. })
    };
    let spans = past.array_windows().filter(|[from, to]| !is_gap(from, to));
    spans.map(|[from, to]| (to.at.as_millisecond() - from.at.as_millisecond()) as f64 / 1e3).sum()
}
