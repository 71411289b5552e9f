//! Minisign signatures, and the publishers whose skills must have one.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use minisign::{PublicKey, SecretKeyBox, SignatureBox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::skills::Package;

/// In a `SKILL.md` folder: the signature of the component that the rest of it packs into.
pub const FOLDER_SIGNATURE: &str = "skill.minisig";

pub fn beside(file: &Path) -> PathBuf {
    file.with_added_extension("minisig")
}

/// The `[publishers]` table: a minisign public key for each start of a source.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Publishers(BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, String>> for Publishers {
    type Error = String;

    fn try_from(keys: BTreeMap<String, String>) -> Result<Self, String> {
        for (source, key) in &keys {
            PublicKey::from_base64(key)
                .map_err(|_| format!("the key for {source} is not a minisign public key"))?;
            if !source.contains("://") && !source.starts_with('/') {
                return Err(format!("the publisher {source} must be a URL, or a path in full"));
            }
        }
        Ok(Self(keys))
    }
}

impl Publishers {
    /// The longest entry that covers `place` decides. The result says who signed, if anyone had to.
    pub(super) fn check(&self, place: &str, package: &Package) -> Result<Option<String>> {
        let prefix = |source: &str| match Url::parse(source) {
            Ok(url) => place_of(&url),
            Err(_) => Path::new(source)
                .canonicalize()
                .map_or(source.into(), |it| it.display().to_string()),
        };
        let covers =
            |prefix: &String| Path::new(&place.to_lowercase()).starts_with(prefix.to_lowercase());
        let entries = self.0.iter().map(|(source, key)| (prefix(source), source, key));
        let Some((_, source, key)) = entries.filter(|it| covers(&it.0)).max_by_key(|it| it.0.len())
        else {
            return Ok(None);
        };

        let Some(signature) = &package.signature else {
            bail!(
                "{} is refused: it is not signed, and [publishers] has a key for {source}",
                package.stem
            );
        };
        let verified = SignatureBox::from_string(signature).and_then(|signature| {
            minisign::verify(
                &PublicKey::from_base64(key)?,
                &signature,
                Cursor::new(&package.bytes),
                true,
                false,
                false,
            )
        });
        verified.map(|()| Some(format!("{source}, key {key}"))).map_err(|_| {
            anyhow!(
                "{} is refused: it was altered, or not signed with the key for {source}",
                package.stem
            )
        })
    }
}

/// Without the scheme, user and `.git`, so that another spelling of a source cannot dodge its key.
pub fn place_of(url: &Url) -> String {
    let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
    let port =
        url.port().filter(|port| ![22, 80, 443].contains(port)).map(|port| format!(":{port}"));
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    format!(
        "{host}{}{}",
        port.unwrap_or_default(),
        path.trim_end_matches('/').trim_end_matches(".git")
    )
}

/// Signs the package that was read from `source`, a file or a folder, and returns where the
/// signature went. `password` is called only if the key needs one.
pub fn sign(
    package: &Package,
    source: &Path,
    secret_key: &str,
    password: impl FnOnce() -> Result<String>,
) -> Result<PathBuf> {
    let sealed = || SecretKeyBox::from_string(secret_key);
    let key = match sealed()?.into_unencrypted_secret_key() {
        Ok(key) => key,
        Err(_) => sealed()?.into_secret_key(Some(password()?))?,
    };
    let built = source.join(&package.stem).with_added_extension("wasm");
    let file = match source.is_dir() {
        true if std::fs::read(&built).is_ok_and(|bytes| bytes == package.bytes) => beside(&built),
        true => source.join(FOLDER_SIGNATURE),
        false => beside(source),
    };
    std::fs::write(
        &file,
        minisign::sign(None, &key, &package.bytes[..], None, None)?.into_string(),
    )?;
    Ok(file)
}
