//! What skills are, what they ask for, and what the user has allowed them.

mod codec;
mod describe;
mod docs;
mod grant;
mod install;
mod manifest;
mod policy;
mod refusal;
mod registry;
mod schema;
mod secrets;
mod shape;
mod state;

pub use codec::{from_json, to_json};
pub use describe::{Description, Function, MANIFEST_SECTION, WIT_SECTION};
pub use grant::Grant;
pub use install::Proposal;
pub use manifest::{Manifest, Requests};
pub use policy::Surroundings;
pub use refusal::explain;
pub use registry::{Pin, Registry, Skill};
pub use secrets::{Secret, SecretSource, Secrets};
pub use shape::Shape;
pub use state::StateFolder;
