//! The skills that exist now, and the versions that runs have pinned.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Description, Function, Grant, Requests, Secrets, package};
use crate::error::{suggest, usage};
use crate::sandbox::{Limits, Program, Sandbox, Source};
use crate::store::{Digest, Store};

const BUILT_IN: &[(&str, [u8; 32], &[u8])] = &include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

/// One version of a skill. Its native code is freed when the last reference goes.
pub struct Skill {
    /// The first part of its tools' names.
    pub name: String,
    /// The hash of its component.
    pub digest: Digest,
    /// It came inside the binary.
    pub built_in: bool,
    /// What it offers.
    pub description: Description,
    program: OnceCell<Program>,
}

impl Skill {
    pub(super) fn new(
        name: &str,
        digest: Digest,
        built_in: bool,
        description: Description,
    ) -> Self {
        Self { name: name.into(), digest, built_in, description, program: OnceCell::new() }
    }

    /// `None` for a bare component.
    pub fn requests(&self) -> Option<&Requests> {
        self.description.manifest.as_ref().map(|manifest| &manifest.requests)
    }

    /// The name that everyone calls `function` by.
    pub fn tool_name(&self, function: &Function) -> String {
        format!("{}_{}", self.name, function.name)
    }

    /// What its grant is bound to. A built-in skill keeps its grant when Tackroom is upgraded.
    fn version(&self) -> String {
        if self.built_in { "built-in".into() } else { self.digest.to_string() }
    }
}

/// Which version of a skill a run uses.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Pin {
    pub digest: Digest,
    built_in: bool,
}

/// The installed and built-in skills.
pub struct Registry {
    pub(crate) store: Arc<Store>,
    pub(crate) sandbox: Sandbox,
    loaded: Mutex<HashMap<(String, Pin), Weak<Skill>>>,
    on_compile: Box<dyn Fn(&str) + Send + Sync>,
}

impl Registry {
    pub(crate) fn new(
        store: Arc<Store>,
        sandbox: Sandbox,
        on_compile: Box<dyn Fn(&str) + Send + Sync>,
    ) -> Self {
        Self { store, sandbox, loaded: Mutex::default(), on_compile }
    }

    /// The current version of every skill. An installed one hides a built-in one of its name.
    pub(crate) fn pins(&self) -> Result<BTreeMap<String, Pin>> {
        let built_in = BUILT_IN.iter().map(|(name, digest, _)| {
            (name.to_string(), Pin { digest: Digest(*digest), built_in: true })
        });
        let installed = self
            .store
            .skills()?
            .into_iter()
            .map(|(name, digest)| (name, Pin { digest, built_in: false }));
        Ok(built_in.chain(installed).collect())
    }

    /// Every skill, by name.
    pub fn list(&self) -> Result<Vec<Arc<Skill>>> {
        self.pins()?.iter().map(|(name, pin)| self.pinned(name, *pin)).collect()
    }

    pub(crate) fn find(&self, name: &str) -> Result<Option<Arc<Skill>>> {
        let pin = match (self.store.skill(name)?, BUILT_IN.iter().find(|it| it.0 == name)) {
            (Some(digest), _) => Pin { digest, built_in: false },
            (None, Some((_, digest, _))) => Pin { digest: Digest(*digest), built_in: true },
            (None, None) => return Ok(None),
        };
        self.pinned(name, pin).map(Some)
    }

    /// The current version of one skill.
    pub fn get(&self, name: &str) -> Result<Arc<Skill>> {
        match self.find(name)? {
            Some(skill) => Ok(skill),
            None => Err(usage!(
                "there is no skill `{name}`.{}",
                suggest(name, self.pins()?.keys().map(String::as_str))
            )),
        }
    }

    pub(crate) fn pinned(&self, name: &str, pin: Pin) -> Result<Arc<Skill>> {
        let mut loaded = self.loaded.lock();
        let key = (name.to_owned(), pin);
        if let Some(skill) = loaded.get(&key).and_then(Weak::upgrade) {
            return Ok(skill);
        }
        let description = self
            .description(&pin.digest)
            .with_context(|| format!("cannot load the skill `{name}`"))?;
        let skill = Arc::new(Skill::new(name, pin.digest, pin.built_in, description));
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, skill| skill.strong_count() > 0);
        }
        loaded.insert(key, Arc::downgrade(&skill));
        Ok(skill)
    }

    fn description(&self, digest: &Digest) -> Result<Description> {
        let blobs = &self.store.blobs;
        if let Some((.., bytes)) = BUILT_IN.iter().find(|it| it.1 == digest.0)
            && !blobs.path(digest).metadata().is_ok_and(|it| it.len() == bytes.len() as u64)
        {
            // Copied out, so that a run which pins it can outlive this binary.
            blobs.put(bytes)?;
        }
        if let Some(Ok(known)) = self.store.description(digest)?.map(|it| serde_json::from_str(&it))
        {
            return Ok(known);
        }
        let description = Description::of(&blobs.read(digest)?).map_err(|why| anyhow!(why))?;
        self.store.set_description(digest, &serde_json::to_string(&description)?)?;
        Ok(description)
    }

    /// The skill's native code, which is compiled on first use.
    pub(crate) async fn program<'s>(
        &self,
        skill: &'s Skill,
        limits: &Limits,
    ) -> Result<&'s Program> {
        let Description { is_phase, has_start_function, .. } = skill.description;
        let source = Source { digest: skill.digest, is_phase, has_start_function };
        let load =
            || Box::pin(self.sandbox.load(source, limits, || (self.on_compile)(&skill.name)));
        let loaded = skill.program.get_or_try_init(load).await;
        loaded.with_context(|| format!("cannot load the skill `{}`", skill.name))
    }

    /// The folder that holds the files that a skill carries, if it has any.
    pub(crate) fn files_of(&self, skill: &Skill) -> Result<Option<PathBuf>> {
        let unpack = || package::unpacked(self.store.home(), &self.store.blobs, &skill.digest);
        Ok(skill.description.has_files.then(unpack).transpose()?)
    }

    pub(super) fn stored_grant(&self, skill: &Skill) -> Result<Grant> {
        match self.store.grant(&skill.name, &skill.version())? {
            Some(grant) => Ok(serde_json::from_str(&grant)?),
            None => Ok(first_grant(skill)),
        }
    }

    /// Adds to what the current version of a skill may do.
    pub fn grant(&self, name: &str, more: &Grant) -> Result<()> {
        let skill = self.get(name)?;
        more.check(skill.requests())
            .map_err(|why| usage!("cannot grant that to `{name}`: {why}"))?;
        self.change_grants(&skill, |version, grant| {
            if version == skill.version() {
                grant.add(more);
            }
        })
    }

    /// Takes `these`, or with `None` everything, from every version of a skill, so from runs too.
    pub fn revoke(&self, name: &str, these: Option<&Grant>) -> Result<()> {
        let skill = self.get(name)?;
        let before = self.stored_grant(&skill)?;
        self.change_grants(&skill, |_, grant| match these {
            Some(these) => grant.remove(these),
            None => *grant = Grant::default(),
        })?;
        match these.is_some() && self.stored_grant(&skill)? == before {
            true => Err(usage!(
                "`{name}` holds no such grant. `tackroom skill inspect {name}` shows what it holds"
            )),
            false => Ok(()),
        }
    }

    fn change_grants(&self, skill: &Skill, change: impl Fn(&str, &mut Grant)) -> Result<()> {
        self.store.change_grants(&skill.name, |mut grants| {
            if !grants.iter().any(|(version, _)| *version == skill.version()) {
                grants.push((skill.version(), serde_json::to_string(&first_grant(skill))?));
            }
            for (version, body) in &mut grants {
                let mut grant = serde_json::from_str(body)?;
                change(version, &mut grant);
                *body = serde_json::to_string(&grant)?;
            }
            Ok(grants)
        })
    }

    /// The secrets that skills can be granted.
    pub fn secrets(&self) -> Secrets<'_> {
        Secrets(&self.store)
    }
}

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|it| it.0 == name)
}

/// A built-in skill starts with what accepting it would grant.
fn first_grant(skill: &Skill) -> Grant {
    skill.requests().filter(|_| skill.built_in).map_or_default(Grant::accepting)
}
