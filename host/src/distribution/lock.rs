//! `tackroom.lock`: which skills a project uses, so that others get the very same ones.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::usage;
use crate::skills::{Origin, PYTHON, Registry};
use crate::store::Digest;
use crate::text::read_document;

/// The file's name.
pub const LOCK_FILE: &str = "tackroom.lock";

/// The content of a lock file.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    /// By the name that each is installed under.
    #[serde(default)]
    pub skills: BTreeMap<String, Locked>,
}

/// One skill in a lock file.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Locked {
    /// A path is relative to the lock file.
    pub source: String,
    /// `python` has none, since it is built where it is installed.
    pub digest: Option<Digest>,
    /// The packages of `python`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
}

impl Lock {
    /// Writes the lock file of `folder`, for the skills called `names` or else all installed ones.
    pub fn write(folder: &Path, registry: &Registry, names: &[String]) -> Result<Self> {
        let skills = if names.is_empty() {
            registry.list()?
        } else {
            names.iter().map(|it| registry.get(it)).collect::<Result<_>>()?
        };
        let mut lock = Self::default();
        for skill in skills {
            let Some(Origin { mut source, packages, .. }) = registry.origin(&skill.name)? else {
                continue;
            };
            let digest = (source != PYTHON).then_some(skill.digest);
            if let Some(relative) =
                pathdiff::diff_paths(&source, folder).filter(|_| source.starts_with('/'))
            {
                source = Path::new(".").join(relative).display().to_string();
            }
            lock.skills.insert(skill.name.clone(), Locked { source, digest, packages });
        }
        let heading =
            "# Written by `tackroom skill lock`. `tackroom skill sync` installs these.\n\n";
        std::fs::write(folder.join(LOCK_FILE), heading.to_owned() + &toml::to_string(&lock)?)?;
        Ok(lock)
    }

    /// Reads the lock file of `folder`, with its paths made absolute.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(LOCK_FILE);
        let mut lock: Self = toml::from_str(&read_document(&path)?)
            .map_err(|error| usage!("{}: {error}", path.display()))?;
        for (name, locked) in &mut lock.skills {
            if locked.digest.is_none() && locked.source != PYTHON {
                return Err(usage!("{}: `{name}` has no digest", path.display()));
            } else if locked.source.starts_with('.') {
                locked.source = folder.join(&locked.source).display().to_string();
            }
        }
        Ok(lock)
    }
}
