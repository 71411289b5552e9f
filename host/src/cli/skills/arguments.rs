//! The `skill` commands and their flags.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use tackroom::{Globs, Grant, HostRule, Language};

use crate::cli::usage;

#[derive(Subcommand)]
pub enum SkillCommand {
    /// Start a project that works as it is
    New {
        /// Its name, and the folder to make
        name: PathBuf,
        #[arg(long, value_enum, default_value = "rust")]
        lang: Language,
        /// A phase, in place of tools
        #[arg(long)]
        phase: bool,
    },
    /// Build a project into NAME.wasm, with its language's own toolchain
    Build {
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Take this core module or component as the code, from any other toolchain
        #[arg(long, value_name = "FILE")]
        module: Option<PathBuf>,
    },
    /// Build a project, and run the cases in its tests.toml
    Test {
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Test NAME.wasm as it is
        #[arg(long)]
        no_build: bool,
    },
    /// Install or update skills, after showing what they ask for
    Add(AddArguments),
    /// Uninstall a skill
    Remove { name: String },
    /// List skills and their tools
    List,
    /// Show a skill's tools, requests and grants
    Inspect { name: String },
    /// Allow a skill more
    Grant {
        name: String,
        #[command(flatten)]
        what: Capabilities,
    },
    /// Take grants away: those named, or else all
    Revoke {
        name: String,
        #[command(flatten)]
        what: Capabilities,
    },
    /// Sign a component or a SKILL.md folder
    Sign {
        source: String,
        /// A minisign secret key. MINISIGN_PASSWORD unlocks it, or you are asked
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Push a component or a SKILL.md folder, with its signature, to an OCI registry
    Publish {
        source: String,
        /// oci://REGISTRY/NAME:TAG
        target: String,
    },
    /// Write tackroom.lock, for the skills named or else all installed ones
    Lock { names: Vec<String> },
    /// Install exactly the skills in tackroom.lock
    Sync {
        /// Accept without asking
        #[arg(long, short)]
        yes: bool,
    },
    /// Review and accept the tools that an MCP server offers now
    Pin {
        server: String,
        /// Accept without asking
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct AddArguments {
    /// A component, a folder, an archive, an https or git URL, oci://REFERENCE, or `python`
    pub source: String,
    /// Install it under this name
    #[arg(long)]
    pub name: Option<String>,
    /// Accept without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Build the project in SOURCE, and keep rebuilding and reloading it on save
    #[arg(long)]
    pub dev: bool,
    /// For `python`: add a pure-Python package, such as tabulate==0.10.0
    #[arg(long = "with", value_name = "PACKAGE", conflicts_with = "dev")]
    pub packages: Vec<String>,
}

#[derive(Args)]
pub struct Capabilities {
    /// Read the workspace, or with --read=GLOB a part of it
    #[arg(long, value_name = "GLOB", num_args = 0..=1, default_missing_value = "**")]
    read: Vec<String>,
    /// Read and change the workspace, or with --write=GLOB a part of it
    #[arg(long, value_name = "GLOB", num_args = 0..=1, default_missing_value = "**")]
    write: Vec<String>,
    /// See private files, such as .env
    #[arg(long, value_name = "GLOB")]
    reveal: Vec<String>,
    /// Read another folder
    #[arg(long, value_name = "DIR")]
    read_folder: Vec<PathBuf>,
    /// Read and change another folder
    #[arg(long, value_name = "DIR")]
    write_folder: Vec<PathBuf>,
    /// Send requests to a host. In full: "METHOD SCHEME://HOST:PORT/PATH"
    #[arg(long, value_name = "HOST[:PORT]")]
    host: Vec<HostRule>,
    /// Use a secret
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Have a config value
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Keep files in /state between calls
    #[arg(long)]
    state: bool,
}

impl Capabilities {
    pub fn into_grant(self, find: impl Fn(&Path) -> Result<PathBuf>) -> Result<Grant> {
        let globs = |patterns| Globs::new(patterns).map_err(usage);
        let folders = |folders: Vec<PathBuf>| {
            folders.iter().map(|folder| find(folder)).collect::<Result<_>>()
        };
        let pair = |pair: &String| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (name.into(), value.into())
        };
        Ok(Grant {
            digest: None,
            read: globs(self.read)?,
            write: globs(self.write)?,
            reveal: globs(self.reveal)?,
            read_folders: folders(self.read_folder)?,
            write_folders: folders(self.write_folder)?,
            hosts: self.host,
            secrets: self.secret.into_iter().collect(),
            config: self.set.iter().map(pair).collect(),
            state: self.state,
        })
    }
}
