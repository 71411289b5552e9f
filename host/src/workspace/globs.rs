//! Parts of a folder, chosen by glob.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const EVERYTHING: &str = "**";

/// Globs, relative to a folder. One that names a folder covers all in it. Written as a list, or
/// as `true` for everything.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written", into = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
    /// For each pattern, the folders before its first wildcard, and whether it can go deeper.
    stems: Vec<(PathBuf, bool)>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false, or a list of globs")]
enum Written {
    Whole(bool),
    Listed(Vec<String>),
}

impl Globs {
    /// Compiles `patterns`, or says which one is wrong.
    pub fn new(patterns: impl IntoIterator<Item = String>) -> Result<Self, String> {
        let (mut globs, mut set) = (Self::default(), GlobSetBuilder::new());
        for pattern in patterns {
            let pattern = match pattern.trim_start_matches("./").trim_end_matches('/') {
                "." => EVERYTHING,
                pattern => pattern,
            };
            if pattern.is_empty()
                || pattern.starts_with('/')
                || pattern.split('/').any(|it| it == "..")
            {
                return Err(format!("the glob `{pattern}` must be a relative path without `..`"));
            }
            if globs.patterns.iter().any(|known| known == pattern) {
                continue;
            }
            globs.patterns.push(pattern.into());
            if pattern != EVERYTHING {
                let glob = GlobBuilder::new(pattern).literal_separator(true).build();
                set.add(glob.map_err(|error| error.to_string())?);
                let parts: Vec<&str> = pattern.split('/').collect();
                let fixed =
                    parts.iter().take_while(|it| !it.contains(['*', '?', '[', '{'])).count();
                globs.stems.push((parts[..fixed].iter().collect(), parts.len() > fixed + 1));
            }
        }
        globs.set = set.build().map_err(|error| error.to_string())?;
        Ok(globs)
    }

    /// The globs as written.
    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    /// Whether they cover nothing.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether they cover the whole folder.
    pub fn is_everything(&self) -> bool {
        self.patterns.iter().any(|pattern| pattern == EVERYTHING)
    }

    pub(crate) fn everything() -> Self {
        Self { patterns: vec![EVERYTHING.into()], ..Self::default() }
    }

    pub(crate) fn with(&self, more: &Self) -> Self {
        Self::new([self.patterns(), more.patterns()].concat()).expect("both were valid")
    }

    /// As in `.gitignore`, a pattern with no slash then matches in any folder.
    pub(crate) fn at_any_depth(&self) -> Self {
        let deep = |it: &String| {
            if it.contains('/') || it == EVERYTHING { it.clone() } else { format!("**/{it}") }
        };
        Self::new(self.patterns.iter().map(deep)).expect("they were valid")
    }

    pub(crate) fn without(&self, these: &Self) -> Self {
        let kept = |pattern: &&String| !these.is_everything() && !these.patterns.contains(pattern);
        Self::new(self.patterns.iter().filter(kept).cloned()).expect("they were valid")
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.is_everything() || path.ancestors().any(|path| self.set.is_match(path))
    }

    /// Whether anything below `folder` could be covered.
    pub(crate) fn leads_into(&self, folder: &Path) -> bool {
        let leads = |(stem, deeper): &(PathBuf, bool)| {
            stem.starts_with(folder) || (*deeper && folder.starts_with(stem))
        };
        self.covers(folder) || self.stems.iter().any(leads)
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl TryFrom<Written> for Globs {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Whole(true) => Ok(Self::everything()),
            Written::Whole(false) => Ok(Self::default()),
            Written::Listed(patterns) => Self::new(patterns),
        }
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns
    }
}

/// The paths that were both requested and granted.
#[derive(Clone, Default)]
pub struct Scope {
    pub requested: Globs,
    pub granted: Globs,
}

impl Scope {
    pub fn all_if(allowed: bool) -> Self {
        let globs = if allowed { Globs::everything() } else { Globs::default() };
        Self { requested: globs.clone(), granted: globs }
    }

    /// A folder counts when it leads to something that is covered.
    pub fn admits(&self, path: &Path, is_folder: bool) -> bool {
        let admits = if is_folder { Globs::leads_into } else { Globs::covers };
        admits(&self.requested, path) && admits(&self.granted, path)
    }
}
