//! Native code on disk. An entry is the compiler's output followed by a checksum.

use std::fs::{self, File, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::sync::Mutex;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::{Limits, compiler};
use crate::store::{Blobs, Digest, private_folder};

const CHECKSUM_BYTES: u64 = 4;

pub struct Cache {
    folder: PathBuf,
    compiler: PathBuf,
    /// Differs with anything that makes native code unusable here: version, processor, settings.
    engine: u64,
    /// One compilation uses every core.
    compiling: Mutex<()>,
}

impl Cache {
    pub fn new(folder: PathBuf, compiler: PathBuf, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { folder, compiler, engine: hasher.finish(), compiling: Mutex::new(()) }
    }

    pub fn suffix(&self) -> String {
        format!("-{:016x}.cwasm", self.engine)
    }

    pub async fn component(
        &self,
        engine: &Engine,
        digest: &Digest,
        blobs: &Blobs,
        limits: &Limits,
        on_compile: impl FnOnce(),
    ) -> Result<Component> {
        let entry = self.folder.join(digest.hex() + &self.suffix());
        if let Ok(component) = load(engine, &entry, digest) {
            return Ok(component);
        }
        on_compile();
        let _turn = self.compiling.lock().await;
        let source = blobs.open(digest).context("the component cannot be read")?;
        private_folder(&self.folder)?;
        let output = tempfile::NamedTempFile::new_in(&self.folder)?;
        compiler::compile(&self.compiler, source, output.reopen()?, limits).await?;
        let sum = checksum(output.reopen()?, digest)?;
        OpenOptions::new().append(true).open(&output)?.write_all(&sum)?;
        fs::rename(&output, &entry)?;
        load(engine, &entry, digest)
    }
}

fn load(engine: &Engine, entry: &Path, digest: &Digest) -> Result<Component> {
    let mut file = File::open(entry)?;
    let metadata = file.metadata()?;
    let ours =
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0;
    ensure!(ours, "others can write to {}", entry.display());

    let code = (&file).take(metadata.len().saturating_sub(CHECKSUM_BYTES));
    let expected = checksum(code, digest)?;
    let mut found = [0; CHECKSUM_BYTES as usize];
    file.read_exact(&mut found)?;
    ensure!(found == expected, "{} is damaged", entry.display());
    // SAFETY: only this user can have written the file, no guest can reach its folder, and it is
    // whole. Entries are replaced by renaming, so the mapping never changes underneath.
    Ok(unsafe { Component::deserialize_file(engine, entry) }?)
}

/// Finds accidents, not forgery. The digest is mixed in to catch an entry under the wrong name.
fn checksum(code: impl Read, digest: &Digest) -> io::Result<[u8; 4]> {
    let mut sum = crc32fast::Hasher::new();
    sum.update(&digest.0);
    let mut code = BufReader::with_capacity(1 << 16, code);
    while let chunk @ [_, ..] = code.fill_buf()? {
        sum.update(chunk);
        let read = chunk.len();
        code.consume(read);
    }
    Ok(sum.finalize().to_le_bytes())
}
