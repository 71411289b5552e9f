//! Finding each language's compiler.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::Language;
use super::toolchain::run;
use crate::error::usage;

pub const COMPONENTIZE_PY: &str = "componentize-py==0.25.1";
const JCO: &str = "@bytecodealliance/jco@1.43 @bytecodealliance/componentize-js@0.23";
pub const CLANG: &str = "Install wasi-sdk and set WASI_SDK_PATH, or on Debian: \
    apt-get install clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32";

/// A program that a compiler runs on, and the oldest release of it that will do.
struct Prerequisite {
    name: &'static str,
    program: &'static str,
    oldest: &'static str,
    remedy: &'static str,
}

const RUST: Prerequisite = Prerequisite {
    name: "Rust",
    program: "rustc",
    oldest: env!("CARGO_PKG_RUST_VERSION"),
    remedy: "Run: rustup update",
};
const NODE: Prerequisite = Prerequisite {
    name: "Node.js",
    program: "node",
    oldest: "26",
    remedy: "Install it from nodejs.org",
};

impl Language {
    /// The compiler for the project in `folder`. `own_programs` are searched ahead of PATH. The
    /// error says how to install it.
    pub(super) fn compiler(self, folder: &Path, own_programs: &[PathBuf]) -> Result<PathBuf> {
        let (names, remedy): (&[&str], _) = match self {
            Self::Rust => (&["cargo"], "Install Rust from rustup.rs".into()),
            Self::Python => (&["componentize-py"], format!("Run: pip install {COMPONENTIZE_PY}")),
            Self::Js | Self::Ts => {
                let node = NODE.oldest;
                (&["jco"], format!("Install Node.js {node}, then: npm install --global {JCO}"))
            }
            Self::C => (&["clang", "clang-21", "clang-20", "clang-19"], CLANG.into()),
        };
        let sdk = std::env::var_os("WASI_SDK_PATH").map(|it| Path::new(&it).join("bin"));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = own_programs.iter().cloned().chain(sdk).chain(std::env::split_paths(&path));
        let found = folders
            .flat_map(|folder| names.iter().map(move |name| folder.join(name)))
            .find(|it| it.is_file());
        let found = found.ok_or_else(|| usage!("building this needs {}. {remedy}", names[0]))?;
        match self {
            Self::Rust => RUST.require(folder).and_then(|()| require_rust_target(folder))?,
            Self::Js | Self::Ts => NODE.require(folder)?,
            Self::Python | Self::C => {}
        }
        Ok(found)
    }

    /// Where its compiler is.
    pub(crate) fn examine(self) -> Result<String> {
        Ok(self.compiler(Path::new("."), &[])?.display().to_string())
    }
}

impl Prerequisite {
    /// It is asked in `folder`, since version managers choose a release by folder.
    fn require(&self, folder: &Path) -> Result<()> {
        let Self { name, program, oldest, remedy } = self;
        let unmet = |state: &str| {
            usage!("building this needs {name} {oldest} or later, and {state}. {remedy}")
        };
        let answer = run(Command::new(program).arg("--version").current_dir(folder))
            .map_err(|error| unmet(&error.to_string()))?;
        // As in `rustc 1.100.1 (20ddd0171 2026-11-25)` and `v26.15.1`.
        let found = answer.trim_prefix(*program).split_whitespace().next().unwrap_or_default();
        let found = found.trim_prefix('v');
        (numbers(found) >= numbers(oldest)).ok_or_else(|| unmet(&format!("this is {found}")))
    }
}

fn numbers(version: &str) -> Vec<u32> {
    version.split(['.', '-']).map_while(|part| part.parse().ok()).collect()
}

fn require_rust_target(folder: &Path) -> Result<()> {
    let query = ["--print", "target-libdir", "--target", "wasm32-wasip2"];
    let libraries = run(Command::new("rustc").args(query).current_dir(folder))?;
    Path::new(libraries.trim()).exists().ok_or_else(|| {
        usage!("building this needs a Rust target. Run: rustup target add wasm32-wasip2")
    })
}
