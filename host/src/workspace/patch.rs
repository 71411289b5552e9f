//! A layer as a patch in git's format.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flate2::{Compression, write::ZlibEncoder};
use similar::{Algorithm, ChangeTag};

use super::layer::{Entry, Layer};
use crate::store::Blobs;

const CONTEXT_LINES: usize = 3;
/// After this a diff is still right, only longer than it could be.
const SEARCH_TIME: Duration = Duration::from_secs(2);
const LINK_MODE: u32 = 0o120000;

/// One side of a change. Folders have none, as git does not track them.
struct Side {
    mode: u32,
    bytes: Vec<u8>,
}

/// Paths are relative to `root`. Those outside it start with `..`, which `git apply` refuses.
pub fn patch(changes: &Layer, root: &Path, blobs: &Blobs) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    for (path, change) in &changes.0 {
        let path = pathdiff::diff_paths(path, root).unwrap_or_else(|| path.clone());
        match (side(&change.base, blobs)?, side(&change.now, blobs)?) {
            (Some(old), Some(new)) if (old.mode == LINK_MODE) != (new.mode == LINK_MODE) => {
                write_file(&mut out, &path, Some(&old), None)?;
                write_file(&mut out, &path, None, Some(&new))?;
            }
            (old, new) => write_file(&mut out, &path, old.as_ref(), new.as_ref())?,
        }
    }
    Ok(out)
}

fn side(entry: &Entry, blobs: &Blobs) -> io::Result<Option<Side>> {
    Ok(match entry {
        Entry::Absent | Entry::Folder { .. } => None,
        Entry::Link { target } => Some(Side { mode: LINK_MODE, bytes: target.clone().into() }),
        Entry::File { content, mode, .. } => {
            let executable = mode.is_some_and(|mode| mode & 0o100 != 0);
            let mode = if executable { 0o100755 } else { 0o100644 };
            Some(Side { mode, bytes: blobs.read(content)? })
        }
    })
}

fn write_file(
    out: &mut Vec<u8>,
    path: &Path,
    old: Option<&Side>,
    new: Option<&Side>,
) -> io::Result<()> {
    let modes = match (old, new) {
        (None, None) => return Ok(()),
        (None, Some(new)) => format!("new file mode {:o}\n", new.mode),
        (Some(old), None) => format!("deleted file mode {:o}\n", old.mode),
        (Some(old), Some(new)) if old.mode != new.mode => {
            format!("old mode {:o}\nnew mode {:o}\n", old.mode, new.mode)
        }
        (Some(old), Some(new)) if old.bytes == new.bytes => return Ok(()),
        _ => String::new(),
    };
    let (a, b) = (quoted(Path::new("a").join(path)), quoted(Path::new("b").join(path)));
    write!(out, "diff --git {a} {b}\n{modes}")?;

    let [before, after] = [old, new].map(|side| side.map_or(&[][..], |side| &side.bytes));
    if before == after {
        return Ok(());
    }
    if before.contains(&0) || after.contains(&0) {
        writeln!(out, "index {}..{}\nGIT binary patch", object_id(old), object_id(new))?;
        return write_literal(out, after).and_then(|()| write_literal(out, before));
    }
    let label = |side: Option<&Side>, name: &str| match side {
        None => "/dev/null".to_owned(),
        // The tab tells `patch` where a name with spaces ends.
        Some(_) if name.contains(' ') => format!("{name}\t"),
        Some(_) => name.to_owned(),
    };
    writeln!(out, "--- {}\n+++ {}", label(old, &a), label(new, &b))?;
    write_hunks(out, before, after)
}

/// `similar` can print hunks too, but it also ends lines at a lone CR, and git does not.
fn write_hunks(out: &mut Vec<u8>, before: &[u8], after: &[u8]) -> io::Result<()> {
    let [old, new] =
        [before, after].map(|it| it.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let deadline = Some(Instant::now() + SEARCH_TIME);
    let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    for hunk in similar::group_diff_ops(steps, CONTEXT_LINES) {
        writeln!(out, "{}", similar::udiff::UnifiedHunkHeader::new(&hunk))?;
        for line in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
            out.push(match line.tag() {
                ChangeTag::Equal => b' ',
                ChangeTag::Delete => b'-',
                ChangeTag::Insert => b'+',
            });
            out.extend(line.value());
            if !line.value().ends_with(b"\n") {
                out.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
    Ok(())
}

/// Deflated, in lines of base 85 that each start with a letter for their length.
fn write_literal(out: &mut Vec<u8>, bytes: &[u8]) -> io::Result<()> {
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::default());
    deflated.write_all(bytes)?;
    writeln!(out, "literal {}", bytes.len())?;
    for line in deflated.finish()?.chunks(52) {
        let length = (b'A'..=b'Z').chain(b'a'..=b'z').nth(line.len() - 1).expect("at most 52");
        let mut padded = line.to_vec();
        padded.resize(line.len().next_multiple_of(4), 0);
        writeln!(out, "{}{}", char::from(length), base85::encode(&padded))?;
    }
    writeln!(out)
}

fn object_id(side: Option<&Side>) -> String {
    side.map_or("0".repeat(40), |Side { bytes, .. }| {
        let mut hash = sha1_smol::Sha1::from(format!("blob {}\0", bytes.len()));
        hash.update(bytes);
        hash.digest().to_string()
    })
}

fn quoted(path: PathBuf) -> String {
    let name = path.to_string_lossy();
    let is_special = |c: char| c.is_ascii_control() || c == '"' || c == '\\';
    if !name.contains(is_special) {
        return name.into_owned();
    }
    let escape = |c: char| if is_special(c) { format!("\\{:03o}", c as u32) } else { c.into() };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}
