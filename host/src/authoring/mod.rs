//! Making skills: scaffolds, builds with each language's own toolchain, and tests with no model.

mod build;
mod cases;
mod compilers;
mod python;
mod scaffold;
mod toolchain;

pub use build::{build, fingerprint};
pub use cases::{CaseResult, Cases, run_cases};
pub use python::build_python;
pub use scaffold::{Language, scaffold};
