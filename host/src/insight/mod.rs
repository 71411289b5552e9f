//! Readers of the journal: what runs cost, what they teach, and whether a change is better.

mod distil;
mod draft;
mod learned;
mod setbacks;

pub use distil::learn_from;
pub use draft::draft_skill;
pub use learned::LearnedRule;
