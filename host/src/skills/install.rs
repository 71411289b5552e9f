//! Adding and removing skills. Nothing is installed until its proposal has been accepted.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use wasmparser::Parser;

use super::manifest::check_name;
use super::registry::is_built_in;
use super::{Description, Grant, Registry, Skill, describe};
use crate::error::usage;
use crate::sandbox::Limits;

/// The longest tool name that every provider accepts.
const TOOL_NAME_BYTES: usize = 64;
/// With a function's name, these would spell one of the host's own tools.
const RESERVED: [&str; 1] = ["ask"];

/// A skill that compiles and links, and what installing it would do.
pub struct Proposal {
    /// The new version.
    pub skill: Skill,
    /// What it would be granted.
    pub grant: Grant,
    /// The version that it would replace, with its grant.
    pub replaces: Option<(Arc<Skill>, Grant)>,
}

impl Proposal {
    /// This very version is installed already.
    pub fn changes_nothing(&self) -> bool {
        self.replaces
            .as_ref()
            .is_some_and(|(old, _)| old.digest == self.skill.digest && !old.built_in)
    }
}

impl Registry {
    /// Checks the component in `file`. It takes `name`, or else its manifest's, or the file's stem.
    pub async fn propose(
        &self,
        file: &Path,
        name: Option<&str>,
        limits: &Limits,
    ) -> Result<Proposal> {
        let unusable = |why: String| usage!("cannot add {}: {why}", file.display());
        let bytes = read_component(file, limits.component_mib).map_err(unusable)?;
        let (manifest, _) = describe::sections(&bytes).map_err(unusable)?;
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let own_name = manifest.as_ref().map_or(&*stem, |manifest| &manifest.name);
        if name.is_none() && is_built_in(own_name) && self.store.skill(own_name)?.is_none() {
            let remedy =
                format!("To replace that, pass --name {own_name}; otherwise pass another name");
            return Err(unusable(format!("`{own_name}` is a built-in skill. {remedy}")));
        }
        let name = name.unwrap_or(own_name);
        self.check_free(name)
            .map_err(|why| unusable(format!("{why}. Pass another name with --name")))?;

        // Compiled first, so that hostile input meets the limited process before it meets this one.
        let digest = self.store.blobs.put(&bytes)?;
        let unread = Skill::new(name, digest, false, Description::default());
        if let Err(error) = self.program(&unread, limits).await {
            return Err(unusable(load_problem(&error)));
        }
        let skill = Skill::new(name, digest, false, Description::of(&bytes).map_err(unusable)?);
        check_tools(&skill).map_err(unusable)?;

        let old = self.find(name)?;
        let replaces =
            old.map(|old| self.stored_grant(&old).map(|grant| (old, grant))).transpose()?;
        Ok(Proposal {
            grant: skill.requests().map(Grant::accepting).unwrap_or_default(),
            skill,
            replaces,
        })
    }

    fn check_free(&self, name: &str) -> Result<(), String> {
        check_name(name)?;
        let pins = self.pins().map_err(|error| error.to_string())?;
        // State folders are named after skills, and some file systems ignore case.
        let mut taken = pins.keys().map(String::as_str).filter(|it| *it != name).chain(RESERVED);
        match taken.find(|other| other.eq_ignore_ascii_case(name)) {
            Some(other) => Err(format!("the name `{other}` is taken")),
            None => Ok(()),
        }
    }

    /// Installs what was proposed, with the grant that the proposal holds.
    pub fn install(&self, proposal: &Proposal) -> Result<()> {
        let Proposal { skill, grant, .. } = proposal;
        self.store.set_description(&skill.digest, &serde_json::to_string(&skill.description)?)?;
        self.store.install_skill(&skill.name, &skill.digest, &serde_json::to_string(grant)?)
    }

    /// Uninstalls a skill. Runs that have pinned it keep it.
    pub fn remove(&self, name: &str) -> Result<()> {
        if self.get(name)?.built_in {
            return Err(usage!("`{name}` is built in. To disarm it: tackroom skill revoke {name}"));
        }
        self.store.remove_skill(name)
    }
}

fn read_component(file: &Path, limit_mib: u32) -> Result<Vec<u8>, String> {
    let metadata = file.metadata().map_err(|error| error.to_string())?;
    let limit = u64::from(limit_mib) << 20;
    if !metadata.is_file() {
        return Err("it is not a file".into());
    } else if metadata.len() > limit {
        return Err(format!("it is larger than {limit_mib} MiB (limits.component_mib)"));
    }
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    read.map_err(|error| error.to_string())?;
    if Parser::is_core_wasm(&bytes) {
        Err("it is a core module, not a component. Build for wasm32-wasip2, or wrap it with `wasm-tools component new`".into())
    } else if !Parser::is_component(&bytes) {
        Err("it is not a WebAssembly component".into())
    } else {
        Ok(bytes)
    }
}

fn load_problem(error: &anyhow::Error) -> String {
    let cause = error.chain().nth(1).map(ToString::to_string).unwrap_or_default();
    match cause.contains("matching implementation was not found") {
        true => format!(
            "{cause}. This host provides WASI 0.2, wasi:config/store and {}. Rebuild it against those, or compose it with a component that provides the import",
            crate::sandbox::PHASE_INTERFACE.replace("/phase", "")
        ),
        false => error.chain().skip(1).map(ToString::to_string).collect::<Vec<_>>().join(": "),
    }
}

fn check_tools(skill: &Skill) -> Result<(), String> {
    let Description { functions, is_phase, unusable, .. } = &skill.description;
    if functions.is_empty() && !is_phase {
        let reasons: String =
            unusable.iter().map(|(name, why)| format!("; `{name}`: {why}")).collect();
        return Err(format!("it exports no function that can be a tool{reasons}"));
    }
    match functions.iter().map(|it| skill.tool_name(it)).find(|name| name.len() > TOOL_NAME_BYTES) {
        Some(name) => Err(format!(
            "the tool name `{name}` is longer than the {TOOL_NAME_BYTES} characters that providers accept. Pass a shorter name with --name"
        )),
        None => Ok(()),
    }
}
