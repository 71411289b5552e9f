//! Getting skills from where they are published, and putting them there.

mod archive;
mod download;
mod folder;
mod git;
mod lock;
mod oci;
mod signing;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use url::Url;

pub use folder::read_files;
use folder::read_limited;
pub use lock::{LOCK_FILE, Lock, Locked};
pub use oci::publish;
pub use signing::{Publishers, sign};

use crate::error::usage;
use crate::sandbox::Limits;
use crate::skills::{GUIDE_FILE, Origin, Package};

/// What a source holds.
#[derive(Default)]
pub struct Found {
    /// Its skills.
    pub packages: Vec<Package>,
    /// What it also holds that could not be read, each with the reason.
    pub skipped: Vec<String>,
}

enum Source {
    Path(PathBuf),
    Web(Url),
    Git(git::Repository),
    Oci(oci_client::Reference),
}

impl Source {
    fn parse(text: &str) -> Result<Self> {
        if let Some(reference) = text.strip_prefix("oci://") {
            return Ok(Self::Oci(oci::reference(reference)?));
        } else if let Some(repository) = git::Repository::parse(text)? {
            return Ok(Self::Git(repository));
        }
        let path = match Url::parse(text) {
            Ok(url) if url.scheme() == "file" => url.to_file_path().unwrap_or_default(),
            Ok(url) if text.contains("://") => return Ok(Self::Web(download::checked(url)?)),
            _ => text.into(),
        };
        Ok(Self::Path(path.canonicalize().map_err(|error| usage!("cannot read {text}: {error}"))?))
    }

    /// The host and the path, however the source was spelt, for matching with publishers.
    fn place(&self) -> String {
        match self {
            Self::Path(path) => path.to_string_lossy().into(),
            Self::Web(url) => signing::place_of(url),
            Self::Git(repository) => signing::place_of(&repository.url),
            Self::Oci(reference) => format!("{}/{}", reference.registry(), reference.repository()),
        }
    }
}

/// Fetches all the skills at `source`. One that its publisher should have signed, and has not, is
/// an error. `scratch` is an empty folder that nobody else can write to.
pub async fn fetch(
    source: &str,
    scratch: &Path,
    limits: &Limits,
    publishers: &Publishers,
) -> Result<Found> {
    let parsed = Source::parse(source)?;
    let fetching = async {
        anyhow::Ok(match &parsed {
            Source::Path(path) if path.is_dir() => {
                (folder::find(path, false, limits)?, path.display().to_string())
            }
            Source::Path(path) => {
                let signature = std::fs::read_to_string(signing::beside(path)).ok();
                let found = match path.ends_with(GUIDE_FILE) {
                    true => folder::find(&path.with_file_name(""), false, limits)?,
                    false => unwrap(read_limited(path, limits)?, path, signature, scratch, limits)?,
                };
                (found, path.display().to_string())
            }
            Source::Web(url) => {
                let (bytes, signature) = download::file_and_signature(url, limits).await?;
                (unwrap(bytes, url.path().as_ref(), signature, scratch, limits)?, url.to_string())
            }
            Source::Git(repository) => {
                let (tree, pinned) = repository.export(scratch, limits).await?;
                (folder::find(&tree, true, limits)?, pinned)
            }
            Source::Oci(reference) => {
                let (package, pinned) = oci::pull(reference, limits).await?;
                (Found { packages: vec![package], skipped: Vec::new() }, pinned)
            }
        })
    };
    let (mut found, pinned) = fetching.await.with_context(|| format!("cannot fetch {source}"))?;
    if found.packages.is_empty() {
        let reasons: String = found.skipped.iter().map(|why| format!("\n{why}")).collect();
        return Err(usage!(
            "{source} holds no component and no SKILL.md. If it is source code, run `tackroom skill build` there{reasons}"
        ));
    }
    for package in &mut found.packages {
        let signer = publishers.check(&parsed.place(), package)?;
        package.origin = Origin { source: pinned.clone(), packages: Vec::new(), signer };
    }
    Ok(found)
}

/// A file is an archive, a lone `SKILL.md`, or a component.
fn unwrap(
    bytes: Vec<u8>,
    path: &Path,
    signature: Option<String>,
    scratch: &Path,
    limits: &Limits,
) -> Result<Found> {
    let named = if path.ends_with(GUIDE_FILE) { path.with_file_name("") } else { path.into() };
    let stem =
        named.file_stem().unwrap_or_default().to_string_lossy().trim_end_matches(".tar").to_owned();
    let tree = scratch.join(if stem.is_empty() { "skill" } else { &stem });
    if path.extension().is_some_and(|it| it == "md") {
        std::fs::create_dir(&tree).and_then(|()| std::fs::write(tree.join(GUIDE_FILE), &bytes))?;
    } else if !archive::extract(&bytes, &tree, limits)? {
        let package = Package { bytes, stem, signature, origin: Origin::default() };
        return Ok(Found { packages: vec![package], skipped: Vec::new() });
    }
    folder::find(&tree, true, limits)
}
