//! Memory in its three tiers, and what runs learn.

pub mod conversations;
mod experience;
mod long_term;
