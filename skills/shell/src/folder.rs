//! A WASI folder as a bashkit file system.

use std::ffi::CString;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use bashkit::{DirEntry, FileType, FsBackend, Metadata, Result, async_trait};

const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

/// Many of bashkit's tools decode their input as UTF-8 and replace what is not.
static HAS_READ_OTHER_ENCODING: AtomicBool = AtomicBool::new(false);

pub struct Folder(pub PathBuf);

fn refuse_damaged(content: &[u8]) -> io::Result<()> {
    let is_damaged = HAS_READ_OTHER_ENCODING.load(Relaxed)
        && content.windows(3).any(|it| it == REPLACEMENT)
        && str::from_utf8(content).is_ok();
    match is_damaged {
        true => Err(io::Error::other(
            "the input is not UTF-8 and would be damaged; convert it with iconv first",
        )),
        false => Ok(()),
    }
}

impl Folder {
    fn at(&self, path: &Path) -> PathBuf {
        self.0.join(path.trim_prefix("/"))
    }
}

#[async_trait]
impl FsBackend for Folder {
    async fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let bytes = fs::read(self.at(path))?;
        HAS_READ_OTHER_ENCODING.fetch_or(str::from_utf8(&bytes).is_err(), Relaxed);
        Ok(bytes)
    }

    async fn write(&self, path: &Path, content: &[u8]) -> Result<()> {
        refuse_damaged(content)?;
        Ok(fs::write(self.at(path), content)?)
    }

    async fn append(&self, path: &Path, content: &[u8]) -> Result<()> {
        refuse_damaged(content)?;
        let mut file = OpenOptions::new().append(true).create(true).open(self.at(path))?;
        Ok(file.write_all(content)?)
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        Ok(fs::DirBuilder::new().recursive(recursive).create(self.at(path))?)
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        let path = self.at(path);
        Ok(match (fs::symlink_metadata(&path)?.is_dir(), recursive) {
            (true, true) => fs::remove_dir_all(path),
            (true, false) => fs::remove_dir(path),
            (false, _) => fs::remove_file(path),
        }?)
    }

    // Bashkit follows links itself.
    async fn stat(&self, path: &Path) -> Result<Metadata> {
        Ok(describe(&fs::symlink_metadata(self.at(path))?))
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        let entries = fs::read_dir(self.at(path))?.map(|entry| {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            Ok(DirEntry { name, metadata: describe(&entry.metadata()?) })
        });
        entries.collect()
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(fs::symlink_metadata(self.at(path)).is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        Ok(fs::rename(self.at(from), self.at(to))?)
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        // Read first, so that copying a file onto itself cannot empty it.
        Ok(fs::write(self.at(to), fs::read(self.at(from))?)?)
    }

    async fn symlink(&self, target: &Path, link: &Path) -> Result<()> {
        let c_path = |path: &Path| CString::new(path.as_os_str().as_encoded_bytes());
        let target = c_path(target).map_err(io::Error::from)?;
        let link = c_path(&self.at(link)).map_err(io::Error::from)?;
        // SAFETY: both strings are terminated, and outlive the call.
        match unsafe { libc::symlink(target.as_ptr(), link.as_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error().into()),
        }
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        Ok(fs::read_link(self.at(path))?)
    }

    // `cp`, `tar` and `sed -i` copy modes and times. The host keeps the first and sets the second.
    async fn chmod(&self, _: &Path, _: u32) -> Result<()> {
        Ok(())
    }

    async fn set_modified_time(&self, _: &Path, _: SystemTime) -> Result<()> {
        Ok(())
    }
}

fn describe(metadata: &fs::Metadata) -> Metadata {
    let file_type = match metadata.file_type() {
        kind if kind.is_dir() => FileType::Directory,
        kind if kind.is_symlink() => FileType::Symlink,
        _ => FileType::File,
    };
    let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
    // WASI does not report modes. Calling everything executable lets `./script.sh` run.
    Metadata { file_type, size: metadata.len(), mode: 0o755, modified, created: modified }
}
