//! Typed access to a run's journal, one stream for each context.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

use super::{Answer, CANCELLED, Divergence, Event, Pending, Question, Status, Stop};
use crate::store::{Durability, EventRow, Lease, NewEvent, RunUpdate, Store};

/// Something worth showing while work goes on.
pub enum Notice<'a> {
    /// This skill is being compiled to native code.
    Compiling(&'a str),
    /// Something is probably not as the user meant.
    Warning(&'a str),
    /// This run has been created.
    Created(&'a str),
    /// An event has been journaled in this run and stream.
    Journaled(&'a str, &'a str, &'a Event),
}

/// Receives notices, from any thread. It must return quickly.
pub type Observer = Arc<dyn Fn(Notice) + Send + Sync>;

/// An event as it was read back.
#[derive(Serialize)]
pub struct Record {
    /// Its place among all events.
    pub seq: i64,
    /// The context that it belongs to.
    pub stream: String,
    /// When it was written.
    pub at: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

impl Record {
    pub(crate) fn read(EventRow { seq, stream, at, body }: EventRow) -> Result<Self> {
        let event = serde_json::from_str(&body)
            .with_context(|| format!("event {seq} of the journal is damaged"))?;
        Ok(Self { seq, stream, at, event })
    }

    /// Those that are not copies of another run's.
    pub(crate) fn own(past: &[Self]) -> &[Self] {
        &past[past.iter().rposition(|it| matches!(it.event, Event::Copied { .. })).unwrap_or(0)..]
    }

    pub(crate) fn read_all(rows: Vec<EventRow>) -> Result<Vec<Self>> {
        rows.into_iter().map(Self::read).collect()
    }
}

/// A run's journal.
pub struct Journal {
    pub store: Arc<Store>,
    pub run: String,
    /// `None` in a replay, which writes nothing.
    pub lease: Option<Lease>,
    pub observer: Observer,
}

impl Journal {
    /// Returns once someone, in any process, wants the run cancelled.
    pub async fn asked_to_stop(&self) {
        while !self.store.is_asked_to_stop(&self.run) {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    pub fn read(&self) -> Result<Vec<Record>> {
        Record::read_all(self.store.events(&self.run, None)?)
    }

    pub fn answer(
        &self,
        Pending { stream, effect, question, .. }: Pending,
        answer: Answer,
        by: Option<&str>,
    ) -> Result<()> {
        self.append(
            &stream,
            &Event::Answered { effect, question, answer, by: by.map(String::from) },
        )
    }

    pub fn lease(&self) -> &Lease {
        self.lease.as_ref().expect("a replay changes nothing")
    }

    pub fn is_replay(&self) -> bool {
        self.lease.is_none()
    }

    pub fn append(&self, stream: &str, event: &Event) -> Result<()> {
        if !self.is_replay() {
            self.copy(stream, event)?;
            (self.observer)(Notice::Journaled(&self.run, stream, event));
        }
        Ok(())
    }

    /// Appends, and tells nobody.
    pub fn copy(&self, stream: &str, event: &Event) -> Result<()> {
        let state = event.called().and_then(|called| called.done.state.take());
        let durability = match event {
            Event::Sending { .. } | Event::Applying(_) | Event::Answered { .. } => {
                Durability::Synced
            }
            _ if state.is_some() => Durability::Synced,
            _ => Durability::Buffered,
        };
        let status =
            |status: Status, cancelled| RunUpdate::Status { status: status.into(), cancelled };
        let update = match event {
            Event::Stopped(it) => {
                Some(status(it.status, it.outcome.error.as_deref() == Some(CANCELLED)))
            }
            Event::Resumed | Event::Answered { .. } => Some(status(Status::Running, false)),
            Event::Applying(it) => Some(RunUpdate::Applying { undo: it.undo }),
            Event::Applied { .. } => Some(RunUpdate::Applied),
            _ => None,
        };
        let (kind, body) = (event.into(), &serde_json::to_string(event)?);
        let state_change = state.as_ref().map(|it| it.row()).transpose()?;
        self.store.append(
            self.lease(),
            NewEvent { stream, kind, body, update, state_change, durability },
        )?;
        state.map_or(Ok(()), |it| it.make(&self.store))
    }
}

/// One context's part of the journal: what it did before, and a way to add to that.
pub struct Stream {
    /// `None` outside a run, where there is no past and the caller keeps the record.
    journal: Option<Arc<Journal>>,
    pub name: String,
    pub began: SystemTime,
    /// The events that belong to no effect.
    pub past: Vec<Event>,
    effects: HashMap<u32, Vec<Event>>,
}

impl Stream {
    pub fn outside_run() -> Self {
        let (name, past, effects) = Default::default();
        Self { journal: None, name, began: SystemTime::now(), past, effects }
    }

    pub fn open(journal: &Arc<Journal>, name: String) -> Result<Self> {
        let records = Record::read_all(journal.store.stream(&journal.run, &name)?)?;
        let mut stream = Self { journal: Some(journal.clone()), name, ..Self::outside_run() };
        for Record { event, .. } in records {
            if matches!(event, Event::Restarted) {
                stream.effects.clear();
            }
            match event.effect() {
                Some(effect) => stream.effects.entry(effect).or_default().push(event),
                None => stream.past.push(event),
            }
        }
        Ok(stream)
    }

    pub fn run(&self) -> Option<&str> {
        self.journal.as_ref().map(|journal| journal.run.as_str())
    }

    pub fn append(&self, event: &Event) -> Result<()> {
        self.journal.as_ref().map_or(Ok(()), |journal| journal.append(&self.name, event))
    }

    pub fn is_replay(&self) -> bool {
        self.journal.as_ref().is_some_and(|it| it.is_replay())
    }

    /// To be called ahead of any effect, which a replay must not have.
    pub fn go_live(&self, what: impl FnOnce() -> String) -> Result<(), Divergence> {
        let unrecorded = || Divergence {
            is_unrecorded: true,
            ..Divergence::at(&self.name, format!("it makes {}, and the journal has none", what()))
        };
        if self.is_replay() { Err(unrecorded()) } else { Ok(()) }
    }

    pub fn restart(&mut self) -> Result<()> {
        self.effects.clear();
        self.past.push(Event::Restarted);
        self.append(&Event::Restarted)
    }

    /// What was recorded about one effect before this process opened the stream.
    pub fn earlier(&self, effect: u32) -> &[Event] {
        self.effects.get(&effect).map_or(&[], Vec::as_slice)
    }

    /// The answers that `effect` has had.
    pub fn answers(&self, effect: u32) -> impl Iterator<Item = (&Question, &Answer)> {
        self.earlier(effect).iter().filter_map(|event| match event {
            Event::Answered { question, answer, .. } => Some((question, answer)),
            _ => None,
        })
    }

    /// The answer to exactly this question about this effect. Until there is one, the work waits.
    pub fn ask(&self, effect: u32, question: Question) -> Result<&Answer, Stop> {
        if let Some((_, answer)) = self.answers(effect).find(|(asked, _)| **asked == question) {
            return Ok(answer);
        }
        let is_this =
            |event: &Event| matches!(event, Event::Asked { question: it, .. } if *it == question);
        if !self.earlier(effect).iter().any(is_this) {
            self.append(&Event::Asked { effect, question: question.clone() })?;
        }
        Err(Stop::Waiting(vec![Pending::new(&self.name, effect, question)]))
    }
}
