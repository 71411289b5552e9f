//! Immutable content, named by its hash.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tempfile::{NamedTempFile, TempPath};

use super::private_folder;

/// A SHA-256 hash, written `sha256:HEX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of all that `source` yields.
    pub fn of_reader(source: impl Read) -> io::Result<Self> {
        let (mut source, mut hash) = (BufReader::with_capacity(1 << 16, source), Sha256::new());
        loop {
            let chunk = source.fill_buf()?;
            if chunk.is_empty() {
                return Ok(Self(hash.finalize().into()));
            }
            hash.update(chunk);
            let read = chunk.len();
            source.consume(read);
        }
    }

    /// The hash alone, in hexadecimal.
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "sha256:{}", self.hex())
    }
}

impl FromStr for Digest {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let bytes = text.strip_prefix("sha256:").and_then(|hex| hex::FromHex::from_hex(hex).ok());
        bytes.map(Self).ok_or_else(|| io::Error::other("a digest is `sha256:` and 64 hex digits"))
    }
}

impl TryFrom<String> for Digest {
    type Error = io::Error;

    fn try_from(text: String) -> io::Result<Self> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> String {
        digest.to_string()
    }
}

#[derive(Clone)]
pub struct Blobs {
    home: Arc<Path>,
}

impl Blobs {
    pub fn new(home: &Path) -> Self {
        Self { home: home.into() }
    }

    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.home.join("blobs").join(digest.hex())
    }

    pub fn read(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        let bytes = fs::read(self.path(digest))?;
        (Digest::of(&bytes) == *digest).then_some(bytes).ok_or_else(|| damaged(digest))
    }

    /// Like [`Self::read`], it fails unless the content is what its name says.
    pub fn open(&self, digest: &Digest) -> io::Result<File> {
        let mut file = File::open(self.path(digest))?;
        (Digest::of_reader(&file)? == *digest).ok_or_else(|| damaged(digest))?;
        file.rewind().map(|()| file)
    }

    /// An empty file that [`Self::keep`] can take over, and that is otherwise removed on drop.
    pub fn scratch(&self) -> io::Result<NamedTempFile> {
        let folder = self.home.join("tmp");
        private_folder(&folder)?;
        NamedTempFile::new_in(folder)
    }

    /// Stores `bytes` so that they survive a power cut.
    pub fn put(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.touch(&digest) {
            let mut file = self.scratch()?;
            file.write_all(bytes)?;
            self.keep(&file.into_temp_path())?;
            self.sync()?;
        }
        Ok(digest)
    }

    /// Makes a scratch file a blob. Call [`Self::sync`] before the journal relies on it.
    pub fn keep(&self, scratch: &TempPath) -> io::Result<Digest> {
        let file = File::open(scratch)?;
        let digest = Digest::of_reader(&file)?;
        let path = self.path(&digest);
        if !self.touch(&digest) {
            let folder = path.parent().expect("blobs are in a folder");
            if !folder.exists() {
                private_folder(folder)?;
                File::open(&self.home)?.sync_all()?;
            }
            file.sync_data()?;
            fs::rename(scratch, &path)?;
        }
        Ok(digest)
    }

    /// Whether it is there, and whole. If so it now counts as new, so that `gc` leaves it for whoever
    /// is about to name it.
    fn touch(&self, digest: &Digest) -> bool {
        self.open(digest).and_then(|file| file.set_modified(std::time::SystemTime::now())).is_ok()
    }

    /// Makes the names of kept blobs survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        match File::open(self.home.join("blobs")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            folder => folder?.sync_all(),
        }
    }
}

fn damaged(digest: &Digest) -> io::Error {
    let why = format!("its saved copy in the data folder is damaged (blobs/{})", digest.hex());
    io::Error::new(io::ErrorKind::InvalidData, why)
}
