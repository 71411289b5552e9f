//! Finding each language's compiler.

use super::Language;
use crate::error::usage;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const COMPONENTIZE_PY: &str = "componentize-py==0.25.1";
const JCO: &str = "@bytecodealliance/jco@1.42 @bytecodealliance/componentize-js@0.23";
pub const CLANG: &str = "Install wasi-sdk and set WASI_SDK_PATH, or on Debian: \
    apt-get install clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32";

impl Language {
    /// `own_programs` are searched ahead of PATH. The error says how to install it.
    pub(super) fn compiler(self, own_programs: &[PathBuf]) -> Result<PathBuf> {
        let (names, remedy): (&[&str], _) = match self {
            Self::Rust => (&["cargo"], "Install Rust from rustup.rs".into()),
            Self::Python => (&["componentize-py"], format!("Run: pip install {COMPONENTIZE_PY}")),
            Self::Js | Self::Ts => {
                (&["jco"], format!("Install Node, then: npm install --global {JCO}"))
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
        if matches!(self, Self::Rust) {
            let libraries = super::toolchain::run(Command::new("rustc").args([
                "--print",
                "target-libdir",
                "--target",
                "wasm32-wasip2",
            ]))?;
            if !Path::new(libraries.trim()).exists() {
                return Err(usage!(
                    "building this needs a Rust target. Run: rustup target add wasm32-wasip2"
                ));
            }
        }
        Ok(found)
    }

    /// Where its compiler is.
    pub(crate) fn examine(self) -> Result<String> {
        Ok(self.compiler(&[])?.display().to_string())
    }
}
