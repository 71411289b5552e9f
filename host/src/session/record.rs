//! The record of a call that changed no file.

use anyhow::Result;
use serde_json::Value;

use crate::effects::{Called, Done, Outcome};
use crate::store::CallRecord;
use crate::text::{excerpt, json_size, plain};

/// Nothing is replayed from it, and reading must not fill the disk.
const RECORDED_BYTES: usize = 32 << 10;

impl CallRecord for Called {
    fn to_json(&self) -> Result<String> {
        if self.size() <= RECORDED_BYTES {
            return Ok(serde_json::to_string(self)?);
        }
        let cut = |value| Value::from(excerpt(&plain(value), RECORDED_BYTES / 2));
        let Outcome { ok, value, notes } = &self.done.outcome;
        let outcome = Outcome { ok: *ok, value: cut(value), notes: notes.clone() };
        let (effect, usd, micros) = (self.effect, self.usd, self.micros);
        let done = Done { sent: self.done.sent, took_in: self.done.took_in, ..outcome.into() };
        let (agent, tool, decision) =
            (self.agent.clone(), self.tool.clone(), self.decision.clone());
        let arguments = cut(&self.arguments);
        Ok(serde_json::to_string(&Self {
            effect,
            agent,
            tool,
            kind: self.kind,
            arguments,
            decision,
            done,
            unredacted: None,
            usd,
            micros,
        })?)
    }

    fn size(&self) -> usize {
        1024 + json_size(&self.arguments) + json_size(&self.done.outcome.value)
    }
}
