//! A skill as one file. Whatever is not code travels in the component's custom sections, so one
//! digest, one signature and one pin cover all of it. A `SKILL.md` folder is a component with no code.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{Parser, Payload};

use crate::store::{Blobs, Digest, private_folder};

const MANIFEST_SECTION: &str = "tackroom-manifest";
const WIT_SECTION: &str = "tackroom-wit";
/// Followed by the file's path.
const FILE_SECTION: &str = "tackroom-file:";
/// For the manifest and the WIT together.
const TEXT_BYTES: usize = 256 << 10;
pub const MOST_FILES: usize = 10_000;

/// A skill that has been fetched, and not yet checked.
#[derive(Clone)]
pub struct Package {
    /// The component.
    pub bytes: Vec<u8>,
    /// The name that it takes if it has none of its own.
    pub stem: String,
    /// A minisign signature of `bytes`, if one came with it.
    pub signature: Option<String>,
    /// Where it can be had again.
    pub origin: Origin,
}

/// Where a skill came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// As `skill add` takes it, pinned to a commit or a digest where the source has one.
    pub source: String,
    /// For `python`: its packages, each with its exact version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
    /// The publisher whose key its signature was checked against, with that key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<String>,
}

/// What a component carries beside its code.
#[derive(Default)]
pub struct Contents<'a> {
    pub manifest: Option<&'a [u8]>,
    pub wit: Vec<&'a [u8]>,
    pub files: BTreeMap<&'a str, &'a [u8]>,
    /// It has something other than custom sections.
    pub has_code: bool,
    pub has_start_function: bool,
    /// The names of its own imports and exports, without those of the components inside it.
    pub imports: Vec<&'a str>,
    pub exports: Vec<&'a str>,
}

impl<'a> Contents<'a> {
    /// Sections count at any depth, since a compiler puts its own inside the core module.
    pub fn of(component: &'a [u8]) -> Result<Self, String> {
        let (mut contents, mut depth) = (Self::default(), 0);
        let malformed = |error: wasmparser::Error| error.to_string();
        for payload in Parser::new(0).parse_all(component) {
            match payload.map_err(malformed)? {
                Payload::CustomSection(section) => contents.add(section.name(), section.data())?,
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                Payload::ComponentImportSection(section) if depth == 1 => {
                    contents.has_code = true;
                    for import in section {
                        contents.imports.push(import.map_err(malformed)?.name.name);
                    }
                }
                Payload::ComponentExportSection(section) if depth == 1 => {
                    contents.has_code = true;
                    for export in section {
                        contents.exports.push(export.map_err(malformed)?.name.name);
                    }
                }
                Payload::StartSection { .. } | Payload::ComponentStartSection { .. } => {
                    contents.has_start_function = true
                }
                _ => contents.has_code = true,
            }
        }
        if contents.manifest.iter().chain(&contents.wit).map(|text| text.len()).sum::<usize>()
            > TEXT_BYTES
        {
            return Err(format!("its manifest and WIT take more than {} KiB", TEXT_BYTES >> 10));
        }
        Ok(contents)
    }

    fn add(&mut self, section: &'a str, data: &'a [u8]) -> Result<(), String> {
        match (section, section.strip_prefix(FILE_SECTION)) {
            (MANIFEST_SECTION, _) if self.manifest.replace(data).is_some() => {
                Err("it has two manifests".into())
            }
            (WIT_SECTION, _) => {
                self.wit.push(data);
                Ok(())
            }
            (_, Some(path)) if !is_plain(path) => {
                Err(format!("it holds a file with the path `{path}`"))
            }
            (_, Some(_)) if self.files.len() == MOST_FILES => {
                Err(format!("it holds more than {MOST_FILES} files"))
            }
            (_, Some(path)) if self.files.insert(path, data).is_some() => {
                Err(format!("it holds `{path}` twice"))
            }
            _ => Ok(()),
        }
    }

    /// Adds these contents to `component`, or with `None` to an empty one.
    pub fn attach_to(&self, component: Option<Vec<u8>>) -> Vec<u8> {
        let mut component = component.unwrap_or_else(|| wasm_encoder::Component::new().finish());
        let texts = self
            .manifest
            .iter()
            .map(|it| (MANIFEST_SECTION.into(), it))
            .chain(self.wit.iter().map(|it| (WIT_SECTION.into(), it)));
        for (name, &data) in
            texts.chain(self.files.iter().map(|(path, it)| (format!("{FILE_SECTION}{path}"), it)))
        {
            CustomSection { name: name.into(), data: data.into() }
                .append_to_component(&mut component);
        }
        component
    }
}

/// Relative, and leading only downwards.
pub fn is_plain(path: &str) -> bool {
    let mut parts = Path::new(path).components();
    !path.is_empty()
        && !path.contains('\0')
        && path.len() < 1024
        && parts.all(|it| matches!(it, Component::Normal(_)))
}

/// The folder that holds a skill's files, which is made on first use.
pub fn unpacked(home: &Path, blobs: &Blobs, digest: &Digest) -> io::Result<PathBuf> {
    let parent = home.join("unpacked");
    let folder = parent.join(digest.hex());
    if folder.exists() {
        return Ok(folder);
    }
    private_folder(&parent)?;
    let (scratch, component) = (tempfile::tempdir_in(&parent)?, blobs.read(digest)?);
    for (path, data) in Contents::of(&component).map_err(io::Error::other)?.files {
        let path = scratch.path().join(path);
        private_folder(path.parent().expect("it is in the scratch folder"))?;
        std::fs::write(path, data)?;
    }
    match std::fs::rename(&scratch, &folder) {
        // Another process was quicker.
        Err(_) if folder.exists() => Ok(folder),
        moved => moved.map(|()| folder),
    }
}
