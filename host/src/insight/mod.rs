//! Readers of the journal: what runs cost, what they teach, and whether a change is better.

mod costs;
mod distil;
mod draft;
mod eval;
mod feedback;
mod learned;
mod ledger;
mod requests;
mod retention;
mod setbacks;

pub use costs::{CostKey, CostRow, Costs};
pub use distil::on_stop;
pub use draft::draft_skill;
pub use eval::{CaseReport, EvalOptions, Evaluation, Judgement, Suite, Trial};
pub use learned::LearnedRule;
pub use retention::Garbage;
