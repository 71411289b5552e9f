//! What a run's earlier calls mean for its later ones.

use parking_lot::Mutex;
use serde_json::{Value, json};
use url::{Position, Url};

use super::{Answer, Called, EarlierResults, Event, Fact, Question, Record};
use crate::text::plain;
use crate::validation::Schema;
use crate::workspace::Layer;

pub struct History {
    pub results: EarlierResults,
    /// What calls have done to state folders, where those must not really change.
    pub staged_state: Mutex<Layer>,
    past: Mutex<Past>,
}

#[derive(Default)]
struct Past {
    /// Content from outside has come in. One mark serves the whole run, so no artifact, lesson or
    /// file can carry that content into a context that lacks it.
    marked: bool,
    /// What the user or the outside has said. Repeating it gives nothing away.
    public: Vec<String>,
    facts: Vec<Fact>,
    sent: Vec<Sending>,
}

/// A call that has had an effect outside, or may have.
struct Sending {
    stream: String,
    effect: u32,
    tool: String,
    arguments: Value,
    /// `None` while it is under way, and for good if it was cut off.
    ok: Option<bool>,
}

impl History {
    pub fn new(
        public: Vec<String>,
        marked: bool,
        results: EarlierResults,
        past: &[Record],
    ) -> Self {
        let mut state = Layer::default();
        past.iter()
            .filter_map(|it| it.event.called())
            .for_each(|it| state.absorb(&it.done.staged_state));
        let start = Past { marked, public, ..Past::default() };
        let history = Self { results, staged_state: state.into(), past: start.into() };
        past.iter().for_each(|record| history.note(&record.stream, &record.event));
        history
    }

    pub fn note(&self, stream: &str, event: &Event) {
        let sending = |effect, tool: &String, arguments: &Value, ok| Sending {
            stream: stream.into(),
            effect,
            tool: tool.clone(),
            arguments: arguments.clone(),
            ok,
        };
        match event {
            Event::Answered { answer: Answer::Text(text), .. } => {
                self.past.lock().public.push(text.clone())
            }
            Event::Sending { effect, tool, arguments } => {
                self.past.lock().sent.push(sending(*effect, tool, arguments, None))
            }
            Event::Asked { effect, question: Question::Call { .. } } => {
                self.settle(stream, *effect)
            }
            Event::Called(called) => {
                let Called { effect, tool, arguments, done, .. } = &**called;
                self.settle(stream, *effect);
                let mut past = self.past.lock();
                if done.took_in {
                    past.marked = true;
                    past.public.push(plain(&done.outcome.value).into());
                }
                past.sent.extend(
                    done.sent.then(|| sending(*effect, tool, arguments, Some(done.outcome.ok))),
                );
                past.facts.extend(done.fact.clone());
                self.results.note(called);
            }
            _ => {}
        }
    }

    /// The call's outcome is now known, or it turned out to have sent nothing.
    pub(super) fn settle(&self, stream: &str, effect: u32) {
        self.past
            .lock()
            .sent
            .retain(|it| it.ok.is_some() || it.effect != effect || it.stream != stream);
    }

    pub fn is_marked(&self) -> bool {
        self.past.lock().marked
    }

    /// Whether these arguments only repeat what is public, as when a link is followed.
    pub(super) fn is_public(&self, arguments: &Value, parameters: &Schema) -> bool {
        let is_declared = |name: &str| parameters.json["properties"].get(name).is_some();
        let mut given = arguments.as_object().into_iter().flatten();
        given.all(|(name, value)| is_declared(name) && self.repeats(value))
    }

    fn repeats(&self, value: &Value) -> bool {
        let known = |text: &str| self.past.lock().public.iter().any(|it| it.contains(text));
        // A page may give a link without its host.
        let is_known_link = |url: Url| {
            matches!(url.scheme(), "http" | "https")
                && known(&url[Position::BeforeUsername..Position::AfterPort])
                && known(&url[Position::BeforePath..])
        };
        match value {
            Value::String(text) => known(text) || Url::parse(text).is_ok_and(is_known_link),
            // A longer list could spell anything, a letter at a time.
            Value::Array(items) => items.len() <= 1 && items.iter().all(|item| self.repeats(item)),
            Value::Object(entries) => entries.is_empty(),
            _ => true,
        }
    }

    /// Whether another context has already made this call, with an effect outside.
    pub(super) fn has_sent(&self, stream: &str, tool: &str, arguments: &Value) -> bool {
        let is_this =
            |it: &Sending| it.stream != stream && it.tool == tool && it.arguments == *arguments;
        self.past.lock().sent.iter().any(is_this)
    }

    /// The calls that had an effect outside, which no discarded attempt takes back.
    pub fn sent(&self) -> Value {
        let describe =
            |it: &Sending| json!({ "tool": it.tool, "arguments": it.arguments, "ok": it.ok });
        self.past.lock().sent.iter().map(describe).collect()
    }

    /// What its agents want remembered.
    pub fn facts(&self) -> Vec<Fact> {
        self.past.lock().facts.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_repetition_is_public() {
        let public = vec!["the fox is at https://fox.test or /den".into()];
        let history = History::new(public, true, EarlierResults::new(false, None), &[]);
        let parameters = Schema::new(json!({ "properties": { "q": {} } }));
        let is_public = |arguments| history.is_public(&arguments, &parameters);
        assert!(
            [json!("fox"), json!(["fox"]), json!("https://fox.test/den"), json!(3)]
                .into_iter()
                .all(|q| is_public(json!({ "q": q })))
        );
        let smuggled = [
            json!({ "SECRET": true }),
            json!(["t", "h", "e"]),
            json!("secret://fox.test/den"),
            json!("https://SECRET@fox.test/den"),
            json!("https://fox.test:1234/den"),
            json!("https://fox.test/den?SECRET"),
        ];
        assert!(!smuggled.into_iter().any(|q| is_public(json!({ "q": q }))));
        assert!(!is_public(json!({ "SECRET": 1 })));
    }
}
