//! Finds the skills in a folder, and packs each `SKILL.md` folder into a component.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Found;
use super::signing::{FOLDER_SIGNATURE, beside};
use crate::error::usage;
use crate::sandbox::Limits;
use crate::skills::{Contents, GUIDE_FILE, MOST_FILES, Origin, Package};
use crate::workspace::{PrivateAliases, is_private};

const MOST_DEPTH: usize = 8;
const MOST_FOLDERS: usize = 20_000;
/// These are made by tools, and are never part of a skill.
const GENERATED: [&str; 7] =
    ["node_modules", "target", "__pycache__", "__MACOSX", ".venv", "venv", ".DS_Store"];

/// `confined` is for what was downloaded: its links must stay inside `root`. In the user's own
/// folder, a link may lead to a skill elsewhere.
pub fn find(root: &Path, confined: bool, limits: &Limits) -> Result<Found> {
    let root = root.canonicalize()?;
    let (mut found, mut visited, mut queue) =
        (Found::default(), HashSet::new(), vec![(root.clone(), 0)]);
    while let Some((given, depth)) = queue.pop() {
        let Ok(folder) = given.canonicalize() else { continue };
        let is_skill = guide_in(&folder).is_some();
        if !(folder.starts_with(&root) || (is_skill && !confined))
            || !visited.insert(folder.clone())
        {
            continue;
        }
        ensure!(
            visited.len() <= MOST_FOLDERS,
            "it holds more than {MOST_FOLDERS} folders. Name one further down"
        );
        let entries = entries(&folder)?;
        let is_component = |path: &&PathBuf| {
            path.extension().is_some_and(|it| it == "wasm") && path.is_file() && !path.is_symlink()
        };
        let components: Vec<_> = entries.iter().filter(is_component).collect();
        // A project's built component holds its SKILL.md already.
        let is_built = folder.join("skill.toml").exists() && !components.is_empty();
        let packages = match is_skill && !is_built {
            true => vec![pack(&folder, &root, limits)],
            false if depth == 0 || is_built => {
                components.into_iter().map(|file| component(file, limits)).collect()
            }
            false => Vec::new(),
        };
        for package in packages {
            match package {
                Ok(package) => found.packages.push(package),
                Err(why) => {
                    found.skipped.push(format!("{}: {why:#}", folder.trim_prefix(&root).display()))
                }
            }
        }
        // An archive often wraps everything in one folder, which does not count as a level.
        let deeper = if entries.len() == 1 && confined { depth } else { depth + 1 };
        queue.extend(
            entries
                .into_iter()
                .rev()
                .filter(|it| depth < MOST_DEPTH && it.is_dir())
                .map(|it| (it, deeper)),
        );
    }
    Ok(found)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut paths = listed.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| {
        !GENERATED.iter().any(|name| path.ends_with(name)) && !is_private(path, path.is_dir())
    });
    paths.sort();
    Ok(paths)
}

fn guide_in(folder: &Path) -> Option<&'static str> {
    [GUIDE_FILE, "skill.md", "Skill.md"].into_iter().find(|name| folder.join(name).is_file())
}

fn component(file: &Path, limits: &Limits) -> Result<Package> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().into();
    let signature = fs::read_to_string(beside(file)).ok();
    Ok(Package { bytes: read_limited(file, limits)?, stem, signature, origin: Origin::default() })
}

/// The same files always give the same bytes, so a digest or a signature holds wherever it is packed.
fn pack(folder: &Path, root: &Path, limits: &Limits) -> Result<Package> {
    let mut files = read_files(folder, root, limits)?;
    let guide = guide_in(folder)
        .and_then(|name| files.remove(name))
        .context("its SKILL.md is a link that leads outside")?;
    files.insert(GUIDE_FILE.into(), guide);
    let signature = files.remove(FOLDER_SIGNATURE).map(String::from_utf8_lossy_owned);
    let manifest = files.remove("skill.toml");
    let code: Vec<_> = files
        .keys()
        .filter(|path| path.ends_with(".wasm") && !path.contains('/'))
        .cloned()
        .collect();
    let code = if let [only] = &code[..] { files.remove(only) } else { None };

    let files = files.iter().map(|(path, bytes)| (path.as_str(), &bytes[..])).collect();
    let bytes =
        Contents { manifest: manifest.as_deref(), files, ..Contents::default() }.attach_to(code);
    let stem = folder.file_name().unwrap_or_default().to_string_lossy().into();
    Ok(Package { bytes, stem, signature, origin: Origin::default() })
}

/// The files below `folder`, without private ones and without other skills. A link is followed
/// only if it stays in `folder` or `root`.
pub fn read_files(
    folder: &Path,
    root: &Path,
    limits: &Limits,
) -> Result<BTreeMap<String, Vec<u8>>> {
    let (mut files, mut bytes, mut visits) = (BTreeMap::new(), 0, 0);
    let (mut queue, aliases) = (entries(folder)?, PrivateAliases::find([folder], None));
    while let Some(path) = queue.pop() {
        let Ok(real) = path.canonicalize() else { continue };
        let inside = [folder, root].into_iter().find_map(|top| real.strip_prefix(top).ok());
        let is_open = inside.is_some_and(|it| {
            it.ancestors().all(|step| !is_private(step, step != it || real.is_dir()))
                && aliases.names_on_disk(&real).next().is_none()
        });
        let leads_back = path.is_symlink()
            && path
                .parent()
                .is_some_and(|it| it.canonicalize().is_ok_and(|it| it.starts_with(&real)));
        let name = path.strip_prefix(folder)?.to_str().filter(|_| is_open && !leads_back);
        visits += 1;
        ensure!(visits <= MOST_FILES, "it holds more than {MOST_FILES} files");
        match name {
            Some(_) if real.is_dir() && guide_in(&real).is_none() => queue.extend(entries(&path)?),
            Some(name) if real.is_file() => {
                let content = read_limited(&real, limits)?;
                bytes += content.len();
                ensure!(bytes <= limits.component_bytes(), limits.too_large());
                files.insert(name.into(), content);
            }
            _ => {}
        }
    }
    Ok(files)
}

pub fn read_limited(file: &Path, limits: &Limits) -> Result<Vec<u8>> {
    let (metadata, most) = (
        file.metadata().with_context(|| file.display().to_string())?,
        limits.component_bytes() as u64,
    );
    if !metadata.is_file() {
        return Err(usage!("{} is not a file", file.display()));
    } else if metadata.len() > most {
        return Err(usage!("{}", limits.too_large()));
    }
    let mut bytes = Vec::new();
    fs::File::open(file)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}
