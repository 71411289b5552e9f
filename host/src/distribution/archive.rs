//! Unpacks tar and zip archives, within limits, and only below one folder.

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cap_std::fs::Dir;

use crate::sandbox::Limits;
use crate::skills::is_plain;

const MOST_ENTRIES: usize = 100_000;

/// Returns false, having done nothing, if `bytes` are not an archive.
pub fn extract(bytes: &[u8], into: &Path, limits: &Limits) -> Result<bool> {
    match bytes {
        [0x1f, 0x8b, ..] => extract_tar(flate2::read::GzDecoder::new(bytes), into, limits)?,
        [b'P', b'K', 3, 4, ..] => extract_zip(bytes, into, limits)?,
        _ => return Ok(false),
    }
    Ok(true)
}

pub fn extract_tar(source: impl Read, into: &Path, limits: &Limits) -> Result<()> {
    let mut sink = Sink::new(into, limits)?;
    // Headers and long names are read by the library, so the stream as a whole is bounded too.
    let mut archive = tar::Archive::new(source.take(sink.room + 1024 * MOST_ENTRIES as u64));
    for entry in archive.entries()? {
        let entry = entry?;
        let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        match entry.link_name()? {
            Some(target) if kind.is_symlink() => sink.link(&path, &target)?,
            _ if kind.is_file() => sink.file(&path, entry)?,
            _ => {}
        }
    }
    sink.finish()
}

fn extract_zip(bytes: &[u8], into: &Path, limits: &Limits) -> Result<()> {
    let (mut sink, mut archive) =
        (Sink::new(into, limits)?, zip::ZipArchive::new(Cursor::new(bytes))?);
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        if entry.is_file() {
            // Some Windows tools write backslashes.
            sink.file(
                Path::new(&String::from_utf8_lossy(entry.name_raw()).replace('\\', "/")),
                entry,
            )?;
        }
    }
    sink.finish()
}

struct Sink<'a> {
    root: Dir,
    limits: &'a Limits,
    room: u64,
    entries: usize,
    /// Made last, so that no file is ever written through one.
    links: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Sink<'a> {
    fn new(root: &Path, limits: &'a Limits) -> io::Result<Self> {
        std::fs::create_dir_all(root)?;
        let root = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
        Ok(Self { root, limits, room: limits.write_bytes(), entries: 0, links: Vec::new() })
    }

    fn admit(&mut self, path: &Path) -> Result<PathBuf> {
        let path = path.trim_prefix(".");
        ensure!(
            path.to_str().is_some_and(is_plain),
            "the archive holds the path {}, which leads outside it",
            path.display()
        );
        self.entries += path.iter().count();
        ensure!(self.entries <= MOST_ENTRIES * 4, "the archive holds too many files");
        self.root.create_dir_all(path.parent().unwrap_or(path))?;
        Ok(path.into())
    }

    fn file(&mut self, path: &Path, content: impl Read) -> Result<()> {
        let path = self.admit(path)?;
        let written = io::copy(&mut content.take(self.room + 1), &mut self.root.create(path)?)?;
        ensure!(
            written <= self.room,
            "it unpacks to more than {} MiB (limits.write_mib)",
            self.limits.write_mib
        );
        self.room -= written;
        Ok(())
    }

    fn link(&mut self, path: &Path, target: &Path) -> Result<()> {
        let path = self.admit(path)?;
        self.links.push((path, target.into()));
        Ok(())
    }

    /// Where a link leads is judged when it is followed.
    fn finish(self) -> Result<()> {
        Ok(self
            .links
            .iter()
            .try_for_each(|(path, target)| self.root.symlink_contents(target, path))?)
    }
}
