//! From a project to one file that holds its code, manifest, doc comments and `SKILL.md`.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use super::Language;
use super::scaffold::supply_wit;
use super::toolchain::Project;
use crate::distribution::read_files;
use crate::error::usage;
use crate::sandbox::Limits;
use crate::skills::{Contents, Description, GUIDE_FILE, Manifest};
use crate::text::read_document;
use crate::workspace::real_folder;

/// What goes into the component with a project's `SKILL.md`.
const GUIDE_FOLDERS: [&str; 3] = ["scripts", "references", "assets"];

/// Builds the project in `folder`, and returns the path of `NAME.wasm` there. With `module`, that
/// file is taken as the compiled code, from whatever toolchain.
pub fn build(folder: &Path, module: Option<&Path>) -> Result<PathBuf> {
    let folder = &real_folder(folder)?;
    let own_programs = [".venv/bin", "node_modules/.bin"].map(|it| folder.join(it)).into();
    let (name, component) = assemble(folder, module, own_programs)?;
    let output = folder.join(name).with_added_extension("wasm");
    std::fs::write(&output, component)?;
    Ok(output)
}

/// The skill's name, and its component.
pub(super) fn assemble(
    folder: &Path,
    module: Option<&Path>,
    own_programs: Vec<PathBuf>,
) -> Result<(String, Vec<u8>)> {
    let manifest = read_document(&folder.join("skill.toml"))
        .context("this is not a skill's project. `tackroom skill new` makes one")?;
    let name = Manifest::parse(&manifest).map_err(|why| usage!("skill.toml: {why}"))?.name;
    supply_wit(folder)?;
    let mut resolve = Resolve::default();
    let world = resolve
        .push_dir(folder.join("wit"))
        .and_then(|(package, _)| resolve.select_world(&[package], None));
    let world =
        world.map_err(|error| usage!("the WIT is wrong: {}", resolve.render_error(&error)))?;
    let project = Project { folder, resolve, world, own_programs };

    let compiled = match (
        module,
        Language::value_variants().iter().find(|it| folder.join(it.main_file()).exists()),
    ) {
        (Some(module), _) => module.into(),
        (None, Some(language)) => project.compile(*language)?,
        (None, None) => {
            return Err(usage!(
                "there is no src/lib.rs, main.py, main.js, main.ts or main.c. For another language, pass --module FILE"
            ));
        }
    };
    let mut code = std::fs::read(&compiled)
        .map_err(|error| usage!("cannot read {}: {error}", compiled.display()))?;
    if wasmparser::Parser::is_core_wasm(&code) {
        if module.is_some() {
            wit_component::embed_component_metadata(
                &mut code,
                &project.resolve,
                world,
                StringEncoding::UTF8,
                false,
            )?;
        }
        code = ComponentEncoder::default()
            .validate(true)
            .module(&code)?
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()?;
    }

    let mut sources: Vec<_> = folder
        .join("wit")
        .read_dir()?
        .flatten()
        .map(|it| it.path())
        .filter(|it| it.extension().is_some_and(|it| it == "wit"))
        .collect();
    sources.sort();
    let wit = sources.iter().map(|file| read_document(file)).collect::<Result<Vec<_>>>()?;
    let files = guide_files(folder)?;
    let contents = Contents {
        // Code that uses the SDK's `describe!` has its manifest already.
        manifest: Contents::of(&code)
            .is_ok_and(|it| it.manifest.is_none())
            .then_some(manifest.as_bytes()),
        wit: wit.iter().map(String::as_bytes).collect(),
        files: files.iter().map(|(path, bytes)| (path.as_str(), &bytes[..])).collect(),
        ..Contents::default()
    };
    let component = contents.attach_to(Some(code));
    Description::of(&component).map_err(|why| usage!("the skill could not be installed: {why}"))?;
    Ok((name, component))
}

fn guide_files(project: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let Ok(guide) = std::fs::read(project.join(GUIDE_FILE)) else { return Ok(BTreeMap::new()) };
    let mut files = BTreeMap::from([(GUIDE_FILE.into(), guide)]);
    for name in GUIDE_FOLDERS.into_iter().filter(|name| project.join(name).is_dir()) {
        let inside = read_files(&project.join(name), project, &Limits::default())?;
        files.extend(inside.into_iter().map(|(path, bytes)| (format!("{name}/{path}"), bytes)));
    }
    Ok(files)
}

/// Differs whenever a project's source has been saved.
pub fn fingerprint(project: &Path) -> u64 {
    let is_made = |name: &str| {
        ["build", "target", "node_modules", "__pycache__", "deps", "Cargo.lock"].contains(&name)
            || name.starts_with('.')
            || name.ends_with(".wasm")
    };
    let walk = walkdir::WalkDir::new(project).sort_by_file_name().into_iter();
    let mut hasher = DefaultHasher::new();
    for entry in walk
        .filter_entry(|it| it.depth() == 0 || !is_made(&it.file_name().to_string_lossy()))
        .flatten()
    {
        if let Some(file) = entry.path().metadata().ok().filter(|it| it.is_file()) {
            (entry.path(), file.len(), file.modified().ok()).hash(&mut hasher);
        }
    }
    hasher.finish()
}
