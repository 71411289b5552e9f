//! What skills are, what they ask for, and what the user has allowed them.

mod codec;
mod describe;
mod docs;
mod grant;
mod guide;
mod info;
mod install;
mod manifest;
mod package;
mod policy;
mod refusal;
mod registry;
mod schema;
mod scripts;
mod secrets;
mod shape;
mod state;

pub use codec::{from_json, to_json};
pub use describe::{Description, Function, short_name};

pub use grant::Grant;
pub use guide::{GUIDE_FILE, Guide, split as split_guide};
pub use info::SkillInfo;
pub use install::{PYTHON, Proposal};
pub use manifest::{Manifest, Requests, check_name};
pub use package::{Contents, MOST_FILES, Origin, Package, is_plain};
pub use policy::Surroundings;
pub use refusal::explain;
pub use registry::{Pin, Registry, Skill};
pub use scripts::interpreter;
pub use secrets::{Secret, SecretSource, Secrets};
pub use shape::Shape;
pub use state::{PendingState, StateFolder};
