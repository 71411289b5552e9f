//! Adding and removing skills. Nothing is installed until its proposal has been accepted.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use wasmparser::Parser;

use super::guide::slug;
use super::manifest::check_name;
use super::package::Contents;
use super::registry::is_built_in;
use super::{Description, Grant, Origin, Package, Registry, Skill, scripts};
use crate::error::usage;
use crate::sandbox::Limits;

/// The longest tool name that every provider accepts.
const TOOL_NAME_BYTES: usize = 64;
/// With a function's name, these would spell one of the host's own tools.
const RESERVED: [&str; 7] = ["ask", "board", "command", "memory", "message", "result", "skill"];
/// The skill that runs other skills' Python scripts.
pub const PYTHON: &str = "python";

/// A skill that compiles and links, and what installing it would do.
pub struct Proposal {
    /// The new version.
    pub skill: Skill,
    /// What it would be granted.
    pub grant: Grant,
    /// The version that it would replace, with its grant.
    pub replaces: Option<(Arc<Skill>, Grant)>,
    /// What will not work as its author meant.
    pub warnings: Vec<String>,
    origin: Origin,
}

impl Proposal {
    /// This very version is installed already.
    pub fn changes_nothing(&self) -> bool {
        self.replaces
            .as_ref()
            .is_some_and(|(old, _)| old.digest == self.skill.digest && !old.built_in)
    }

    /// Takes over the replaced version's grant, if this one requests no more. Returns whether it did.
    pub fn keep_grant(&mut self) -> bool {
        let Some((old, grant)) = self.replaces.as_ref().filter(|(old, _)| !old.built_in) else {
            return false;
        };
        match (self.skill.requests(), old.requests()) {
            (Some(new), Some(old)) if new.is_within(old) => self.grant = grant.limited_to(new),
            (None, None) => self.grant = grant.clone(),
            _ => return false,
        }
        true
    }
}

impl Registry {
    /// Checks a package. It takes `name`, or else its own, or else its stem.
    pub async fn propose(
        &self,
        package: Package,
        name: Option<&str>,
        limits: &Limits,
    ) -> Result<Proposal> {
        let unusable = |why: String| usage!("cannot add {}: {why}", package.stem);
        check_form(&package.bytes, limits).map_err(unusable)?;
        let contents = Contents::of(&package.bytes).map_err(unusable)?;
        let outline = Description::outline(&contents).map_err(unusable)?;
        let mut warnings = outline.guide.iter().flat_map(|guide| guide.warnings.clone()).collect();
        let name = match name {
            Some(name) => name.into(),
            None => self.own_name(&outline, &package, &mut warnings).map_err(unusable)?,
        };
        self.check_free(&name)
            .map_err(|why| unusable(format!("{why}. Pass another name with --name")))?;

        let digest = self.store.blobs.put(&package.bytes)?;
        let mut skill = Skill::new(&name, digest, false, outline);
        if contents.has_code {
            // Compiled first, so that hostile code meets the limited process before it meets this one.
            self.program(&skill, limits).await.map_err(|error| unusable(load_problem(&error)))?;
            skill.description = Description::of(&package.bytes).map_err(unusable)?;
        }
        check_tools(&skill).map_err(unusable)?;
        if skill.description.guide.is_some() {
            let obstacles = scripts::obstacles(&contents.files, self.python_modules()?.as_ref());
            warnings.extend(
                obstacles.into_iter().map(|(script, why)| format!("{script} cannot run: {why}")),
            );
        }

        let replaces = self
            .find(&name)?
            .map(|old| self.stored_grant(&old).map(|grant| (old, grant)))
            .transpose()?;
        let grant = skill.requests().map_or_default(Grant::accepting);
        Ok(Proposal { skill, grant, replaces, warnings, origin: package.origin })
    }

    fn own_name(
        &self,
        outline: &Description,
        package: &Package,
        warnings: &mut Vec<String>,
    ) -> Result<String, String> {
        let name = match (&outline.manifest, &outline.guide) {
            (Some(manifest), _) => manifest.name.clone(),
            (None, Some(guide)) => {
                guide.name.clone().or_else(|| slug(&package.stem)).unwrap_or_default()
            }
            (None, None) => package.stem.clone(),
        };
        let is_special = is_built_in(&name)
            || RESERVED.contains(&&*name.to_ascii_lowercase())
            || (name == PYTHON && package.origin.source != PYTHON);
        match (is_special, &outline.guide) {
            (false, _) => Ok(name),
            (true, Some(_)) if outline.manifest.is_none() => {
                warnings.push(format!(
                    "the name `{name}` is Tackroom's own, so it is called `{name}-guide`"
                ));
                Ok(name + "-guide")
            }
            (true, _) => Err(format!(
                "`{name}` is a built-in skill. To replace that, pass --name {name}; otherwise pass another name"
            )),
        }
    }

    fn check_free(&self, name: &str) -> Result<(), String> {
        check_name(name)?;
        // State folders are named after skills, and some file systems ignore case.
        let lower = name.to_ascii_lowercase();
        let own = (is_built_in(&lower) && lower != name) || RESERVED.contains(&&*lower);
        let installed =
            self.store.skill_differing_in_case(name).map_err(|error| error.to_string())?;
        match installed.or(own.then_some(lower)) {
            Some(other) => Err(format!("the name `{other}` is taken")),
            None => Ok(()),
        }
    }

    /// The modules that the Python skill's packages provide, or `None` if it is not installed.
    fn python_modules(&self) -> Result<Option<BTreeSet<String>>> {
        let Some(python) = self.find(PYTHON)? else { return Ok(None) };
        let entries = self
            .files_of(&python)?
            .into_iter()
            .flat_map(|it| it.join("packages").read_dir())
            .flatten()
            .flatten();
        Ok(Some(
            entries
                .map(|it| it.file_name().to_string_lossy().trim_end_matches(".py").into())
                .collect(),
        ))
    }

    /// Installs what was proposed, with the grant that the proposal holds.
    pub fn install(&self, proposal: &Proposal) -> Result<()> {
        let Proposal { skill, grant, origin, .. } = proposal;
        let grant = if proposal.changes_nothing() { &self.stored_grant(skill)? } else { grant };
        self.store.set_description(&skill.digest, &serde_json::to_string(&skill.description)?)?;
        self.store.install_skill(
            &skill.name,
            &skill.digest,
            &serde_json::to_string(origin)?,
            &serde_json::to_string(grant)?,
        )
    }

    /// Where an installed skill came from.
    pub fn origin(&self, name: &str) -> Result<Option<Origin>> {
        Ok(self
            .store
            .skill_origin(name)?
            .map(|origin| serde_json::from_str(&origin))
            .transpose()?)
    }

    /// Uninstalls a skill, and revokes its grant. Runs that have pinned it keep its code.
    pub fn remove(&self, name: &str) -> Result<()> {
        if self.get(name)?.built_in {
            return Err(usage!("`{name}` is built in. To disarm it: tackroom skill revoke {name}"));
        }
        self.store.remove_skill(name)
    }
}

fn check_form(bytes: &[u8], limits: &Limits) -> Result<(), String> {
    if bytes.len() > limits.component_bytes() {
        Err(limits.too_large())
    } else if Parser::is_core_wasm(bytes) {
        Err("it is a core module, not a component. Build for wasm32-wasip2, or wrap it: tackroom skill build --module FILE".into())
    } else if !Parser::is_component(bytes) {
        Err("it is not a WebAssembly component".into())
    } else {
        Ok(())
    }
}

fn load_problem(error: &anyhow::Error) -> String {
    let cause = error.chain().nth(1).map_or_default(ToString::to_string);
    match cause.contains("matching implementation was not found") {
        true => format!(
            "{cause}. This host provides WASI 0.2, wasi:config/store and {}. Rebuild it against those, or compose it with a component that provides the import",
            crate::sandbox::PHASE_INTERFACE.replace("/phase", "")
        ),
        false => error.chain().skip(1).map(ToString::to_string).collect::<Vec<_>>().join(": "),
    }
}

fn check_tools(skill: &Skill) -> Result<(), String> {
    let Description { functions, is_phase, unusable, guide, .. } = &skill.description;
    if functions.is_empty() && !is_phase && guide.is_none() {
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
