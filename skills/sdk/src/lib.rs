//! Write Tackroom phases and tools in Rust.
//!
//! A phase is a function from a [`Brief`] to an artifact, exported with [`phase!`]. Most are a
//! prompt handed to [`converse`]. A tool needs only `wit-bindgen`, and [`describe!`] to carry its
//! manifest and doc comments.

#![warn(missing_docs)]

mod converse;
mod excerpt;
mod fetch;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "agent",
        pub_export_macro: true,
        default_bindings_module: "::tackroom_sdk::bindings",
    });
}

pub use bindings::exports::tackroom::skill::phase::{Brief, Failure};
pub use bindings::tackroom::skill::model::{Conversation, Message, Reply};
pub use bindings::tackroom::skill::tools::call_batch;
pub use bindings::tackroom::skill::types::{Call, Outcome};
pub use converse::converse;
pub use excerpt::{OUTPUT_BYTES, head};
pub use fetch::fetch;
pub use http;

/// Exports `$run`, a `fn(Brief) -> Result<String, Failure>`, as this component's phase.
#[macro_export]
macro_rules! phase {
    ($run:expr) => {
        struct Phase;

        impl $crate::bindings::exports::tackroom::skill::phase::Guest for Phase {
            fn run(brief: $crate::Brief) -> Result<String, $crate::Failure> {
                $run(brief)
            }
        }

        $crate::bindings::export!(Phase);
    };
}

/// Embeds a manifest and, for a tool, the WIT file whose doc comments describe it.
/// Paths are relative to the calling file.
#[macro_export]
macro_rules! describe {
    ($manifest:literal $(, $wit:literal)?) => {
        $crate::describe!(@section "tackroom-manifest", $manifest);
        $($crate::describe!(@section "tackroom-wit", $wit);)?
    };
    (@section $name:literal, $file:literal) => {
        const _: () = {
            #[used]
            #[unsafe(link_section = $name)]
            static SECTION: [u8; include_bytes!($file).len()] = *include_bytes!($file);
        };
    };
}
