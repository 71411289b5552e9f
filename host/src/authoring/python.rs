//! The `python` skill, which is too large to ship built, so the binary carries its source.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::build::assemble;
use super::compilers::COMPONENTIZE_PY;
use super::scaffold::write;
use super::toolchain::run;
use crate::distribution::read_files;
use crate::error::usage;
use crate::sandbox::Limits;
use crate::skills::{Contents, Origin, PYTHON, Package};
use crate::store::{Digest, private_folder};

const SOURCES: [(&str, &str); 4] = [
    ("main.py", include_str!("../../../skills/python/main.py")),
    ("without_sockets.py", include_str!("../../../skills/python/without_sockets.py")),
    ("skill.toml", include_str!("../../../skills/python/skill.toml")),
    ("wit/skill.wit", include_str!("../../../skills/python/wit/skill.wit")),
];

type Files = BTreeMap<String, Vec<u8>>;

/// Wheels only, so that nothing of a package runs here.
const PIP_INSTALL: [&str; 4] =
    ["install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:"];

/// Builds it with these pip requirements. Of two that name one package, the later counts.
/// What can be reused is kept in `cache`.
pub fn build_python(
    requirements: &[String],
    cache: &Path,
    scratch: &Path,
    limits: &Limits,
) -> Result<Package> {
    let recipe = format!("{SOURCES:?} {COMPONENTIZE_PY} {}", include_str!("python_entry.py"));
    let kept = cache.join(format!("python-{}.wasm", Digest::of(recipe.as_bytes()).hex()));
    if !kept.exists() {
        let (source, environment) = (scratch.join("source"), scratch.join("environment"));
        SOURCES.iter().try_for_each(|(path, text)| write(&source.join(path), text))?;
        if Command::new("componentize-py").arg("--version").output().is_err() {
            let made = run(Command::new("python3").args(["-m", "venv"]).arg(&environment));
            let installed = made.and_then(|_| {
                run(Command::new(environment.join("bin/pip"))
                    .args(PIP_INSTALL)
                    .arg(COMPONENTIZE_PY))
            });
            installed.with_context(|| {
                format!("this needs componentize-py. Run: pip install {COMPONENTIZE_PY}")
            })?;
        }
        let (_, component) = assemble(&source, None, vec![environment.join("bin")])?;
        private_folder(cache)?;
        let file = tempfile::NamedTempFile::new_in(cache)?;
        std::fs::write(&file, component)?;
        file.persist(&kept)?;
    }

    let (packages, files) = pure_packages(requirements, &scratch.join("packages"), limits)?;
    let files = files.iter().map(|(path, bytes)| (path.as_str(), &bytes[..])).collect();
    let bytes = Contents { files, ..Contents::default() }.attach_to(Some(std::fs::read(kept)?));
    Ok(Package {
        bytes,
        stem: PYTHON.into(),
        signature: None,
        origin: Origin { source: PYTHON.into(), packages, signer: None },
    })
}

/// The exact versions that were chosen, dependencies included, and their files.
fn pure_packages(
    requirements: &[String],
    folder: &Path,
    limits: &Limits,
) -> Result<(Vec<String>, Files)> {
    let mut by_name = BTreeMap::new();
    for requirement in requirements {
        // A path or a URL could name source, whose build would run outside the sandbox.
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-[],=<>!~*+".contains(c);
        if !requirement.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !requirement.chars().all(allowed)
        {
            return Err(usage!(
                "`{requirement}` is not a package. Write it like `tabulate` or `tabulate==0.10.0`"
            ));
        }
        let name = requirement.split(['[', '=', '<', '>', '!', '~']).next().unwrap_or_default();
        by_name.insert(name.to_lowercase().replace(['_', '.'], "-"), requirement.clone());
    }
    if by_name.is_empty() {
        return Ok(Default::default());
    }
    let pure = ["--platform=any", "--implementation=py", "--abi=none", "--python-version=3.14"];
    std::fs::create_dir_all(folder)?;
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip"])
        .args(PIP_INSTALL)
        .args(pure)
        .args(["--no-compile", "--target", "."])
        .args(by_name.values());
    run(pip.current_dir(folder).env("PIP_ROOT_USER_ACTION", "ignore"))
        .context("this needs pip, and only pure-Python packages work in the sandbox")?;

    let mut files = read_files(folder, folder, limits)?;
    let release =
        |path: &String| Some(path.strip_suffix(".dist-info/METADATA")?.replacen('-', "==", 1));
    let versions = files.keys().filter_map(release).collect();
    files.retain(|path, _| !path.starts_with("bin/") && !path.ends_with(".dist-info/RECORD"));
    Ok((
        versions,
        files.into_iter().map(|(path, bytes)| (format!("packages/{path}"), bytes)).collect(),
    ))
}
