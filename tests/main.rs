//! End-to-end tests: the real binary, real components and real servers. Only the model is scripted,
//! at the HTTP boundary.

mod support;

mod applying;
mod distribution;
mod docs;
mod examples;
mod file_model;
mod file_tools;
mod first_steps;
mod gates;
mod guides;
mod insight;
mod layers;
mod main_job;
mod mcp_client;
mod mcp_server;
mod memory;
mod merging;
mod providers;
mod races;
mod recovery;
mod retries;
mod security;
mod server;
mod skills;
mod stored;
mod terminal;
mod toolchains;
mod workflows;
