//! Puts a request to a model together again, from the pieces that the journal holds.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::effects::{Event, Record, Replied, Sent};
use crate::error::usage;
use crate::model::Said;
use crate::workflow::Runs;

impl Runs {
    /// All that a run's `number`th request held, from 1, with its reply. It is in Tackroom's terms,
    /// which each provider's format is a spelling of.
    pub fn request(&self, run: &str, number: usize) -> Result<Value> {
        // It says so if the run has been reduced.
        self.store.run_spec(&self.summary(run)?.id)?;
        let past = self.events(run)?;
        let replies: Vec<_> =
            past.iter().filter_map(|it| Some((it, it.event.replied()?))).collect();
        let missing = || usage!("that run has {} requests, numbered from 1", replies.len());
        let &(record, wanted) =
            number.checked_sub(1).and_then(|it| replies.get(it)).ok_or_else(missing)?;

        let (mut calls, mut summaries) = (HashMap::new(), HashMap::new());
        let (mut opening, mut first, mut messages) = (None, 0, Vec::new());
        let is_its = |it: &Replied| {
            if wanted.summarises {
                std::ptr::eq(it, wanted)
            } else {
                !it.summarises && it.conversation == wanted.conversation
            }
        };
        for Record { event, .. } in
            past.iter().filter(|it| it.stream == record.stream && it.seq <= record.seq)
        {
            match event {
                Event::Restarted => summaries.clear(),
                Event::Called(called) => _ = calls.insert(called.effect, called),
                Event::Compacted { effect, summary, .. } => _ = summaries.insert(*effect, summary),
                Event::Replied(it) if is_its(it) => {
                    if it.opening.is_some() {
                        (opening, first, messages) =
                            (it.opening.as_ref(), it.sent.len(), Vec::new());
                    }
                    messages.extend(it.sent.iter().map(|sent| match sent {
                        Sent::Said(Said::Text(text)) => json!({ "role": "user", "text": text }),
                        Sent::Said(Said::Result { id, text }) => json!({ "role": "tool", "id": id, "text": text }),
                        Sent::OutcomeOf { effect, id, cut } => json!({ "role": "tool", "id": id, "text": calls.get(effect).map(|it| it.shown(*cut)) }),
                    }));
                    if let Some(summary) = summaries.get(&it.effect).filter(|_| !it.summarises) {
                        messages.splice(first.., [json!({ "role": "user", "text": summary })]);
                    }
                    messages.push(json!({ "role": "assistant", "parts": it.turn.parts }));
                }
                _ => {}
            }
        }
        let (opening, reply) =
            (opening.context("the journal lacks the start of that conversation")?, messages.pop());
        Ok(json!({
            "stream": record.stream, "agent": wanted.charge.agent, "model": wanted.charge.model,
            "temperature": opening.temperature, "max_tokens": wanted.most_output, "system": opening.instructions,
            "tools": serde_json::from_slice::<Value>(&self.store.blobs.read(&opening.tools)?)?,
            "messages": messages, "reply": reply, "usage": wanted.turn.usage, "makeup": wanted.makeup,
        }))
    }
}
