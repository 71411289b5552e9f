//! What reads the journal: timelines, spans, costs, replay, evaluation and retention.

mod costs;
mod evaluation;
mod replay;
mod retention;
mod showing;
