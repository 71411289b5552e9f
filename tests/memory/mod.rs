//! Memory in its three tiers, and what runs learn.

mod conversations;
mod experience;
mod long_term;
