//! What a run's earlier calls mean for its later ones.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use url::{Position, Url};

use super::{Answer, Called, Event, Record};
use crate::text::plain;

pub struct History {
    /// Results are kept only when a rule will read them.
    keeps_results: bool,
    past: Mutex<Past>,
}

#[derive(Default)]
struct Past {
    /// Content from outside has come in. One mark serves the whole run, so no artifact, lesson or
    /// file can carry that content into a context that lacks it.
    marked: bool,
    /// What the user or the outside has said. Repeating it gives nothing away.
    public: Vec<String>,
    results: Vec<Arc<Called>>,
    /// With the streams that made them.
    sent: Vec<(String, Arc<Called>)>,
}

impl History {
    pub fn new(public: Vec<String>, marked: bool, keeps_results: bool, past: &[Record]) -> Self {
        let history =
            Self { keeps_results, past: Past { marked, public, ..Past::default() }.into() };
        for Record { stream, event, .. } in past {
            match event {
                Event::Called(called) => history.note(stream, called),
                Event::Answered { answer: Answer::Text(text), .. } => {
                    history.past.lock().public.push(text.clone())
                }
                _ => {}
            }
        }
        history
    }

    pub(super) fn note(&self, stream: &str, called: &Arc<Called>) {
        let mut past = self.past.lock();
        if called.done.took_in {
            past.marked = true;
            past.public.push(plain(&called.done.outcome.value).into());
        }
        if called.done.sent {
            past.sent.push((stream.into(), called.clone()));
        }
        if self.keeps_results && called.done.outcome.ok {
            past.results.push(called.clone());
        }
    }

    pub fn is_marked(&self) -> bool {
        self.past.lock().marked
    }

    /// Whether these arguments only repeat what is public, as when a link is followed.
    pub(super) fn is_public(&self, arguments: &Value) -> bool {
        let known = |text: &str| self.past.lock().public.iter().any(|it| it.contains(text));
        match arguments {
            Value::Array(items) => items.iter().all(|item| self.is_public(item)),
            Value::Object(entries) => entries.values().all(|value| self.is_public(value)),
            Value::String(text) if known(text) => true,
            // A page may give a link without its host.
            Value::String(text) => Url::parse(text).is_ok_and(|url| {
                url.host_str().is_some_and(known) && known(&url[Position::BeforePath..])
            }),
            _ => true,
        }
    }

    /// Whether another context has already made this call, with an effect outside.
    pub(super) fn has_sent(&self, stream: &str, tool: &str, arguments: &Value) -> bool {
        let is_this = |(by, it): &(String, Arc<Called>)| {
            by != stream && it.tool == tool && it.arguments == *arguments
        };
        self.past.lock().sent.iter().any(is_this)
    }

    /// The calls that had an effect outside, which no discarded attempt takes back.
    pub fn sent(&self) -> Value {
        let describe = |(_, it): &(_, Arc<Called>)| json!({ "tool": it.tool, "arguments": it.arguments, "ok": it.done.outcome.ok });
        self.past.lock().sent.iter().map(describe).collect()
    }

    /// As rules see them: whole, and parsed if they are JSON in a string.
    pub(super) fn results(&self) -> Value {
        let describe = |it: &Arc<Called>| {
            let output = it.unredacted.as_ref().unwrap_or(&it.done.outcome.value);
            let parsed = output.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
            let output =
                parsed.as_ref().filter(|it| it.is_object() || it.is_array()).unwrap_or(output);
            json!({ "tool": it.tool, "agent": it.agent, "arguments": it.arguments, "output": output })
        };
        self.past.lock().results.iter().map(describe).collect()
    }
}
