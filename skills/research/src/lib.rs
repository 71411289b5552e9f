//! Finds out what a plan needs to know.

tackroom_sdk::describe!("../skill.toml");
tackroom_sdk::phase!(|brief| tackroom_sdk::converse(include_str!("prompt.md"), brief));
