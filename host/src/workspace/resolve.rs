//! From a path as a guest gives it to a real path with no links, inside the mount.

use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::access::within;
use super::tree::{Kind, Node, Tree};
use super::{Access, Fault, FileRefusal, Mount};

pub const MOST_LINKS: usize = 40;
const PATH_BYTES: usize = 4096;
const NAME_BYTES: usize = 255;
/// Each level holds a descriptor open while the disk is walked.
const MOST_DEPTH: usize = 128;

/// A folder that a guest holds, and that its paths start from.
#[derive(Clone, PartialEq)]
pub struct Folder {
    pub(super) mount: usize,
    pub(super) path: PathBuf,
}

impl Folder {
    /// Whether this is `path` or below it, in the mount of `start`.
    fn lies_in(&self, start: &Folder, path: &Path) -> bool {
        self.mount == start.mount && within(path, &self.path).is_some()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To use what the path leads to, through a final link.
    Target,
    /// To use the final entry itself, even if that is a link.
    Entry,
}

pub struct Resolved {
    pub path: PathBuf,
    pub node: Node,
    /// The path ended in a slash, so only a folder may be made there.
    pub folder_only: bool,
}

/// Every component is judged as it is reached, so no route passes through a private folder.
pub fn resolve(
    tree: &mut Tree,
    access: &Access,
    start: &Folder,
    given: &str,
    purpose: Purpose,
) -> Result<Resolved, Fault> {
    let mount = &access.mounts[start.mount];
    let outside = || Fault::from(FileRefusal::Outside(given.into()));
    check_spelling(given)?;
    if given.starts_with('/') {
        return Err(outside());
    }
    let has_passed =
        |tree: &Tree, path: &Path| tree.passed.as_ref().is_some_and(|it| it.lies_in(start, path));
    if start.path != mount.root && !has_passed(tree, &start.path) {
        if tree.node(&start.path)?.kind() != Kind::Folder {
            return Err(Errno::NOENT.into());
        }
        tree.passed = Some(start.clone());
    }

    let mut path = start.path.clone();
    let mut remaining = steps(given);
    let mut folder_only = given.ends_with('/');
    let mut links = 0;
    while let Some(step) = remaining.pop() {
        match step.as_str() {
            "." => continue,
            // WASI confines a path to the folder that it starts from. A link may lead further.
            ".." if path == mount.root || (path == start.path && links == 0) => {
                return Err(outside());
            }
            ".." => {
                path.pop();
                continue;
            }
            name => path.push(name),
        }
        if !remaining.is_empty() && has_passed(tree, &path) {
            continue;
        }
        check_length(&path)?;
        let node = tree.node(&path)?;
        let (kind, is_last) = (node.kind(), remaining.is_empty());
        // What is absent could become a folder, so it is judged as one until it is written.
        access.may_read(mount, &path, matches!(kind, Kind::Folder | Kind::Absent))?;
        if let Node::Live(metadata) = &node {
            access.refuse_alias(&tree.aliases, mount, &path, Some(metadata))?;
        }
        match kind {
            Kind::Link if !is_last || purpose == Purpose::Target => {
                links += 1;
                if links > MOST_LINKS {
                    return Err(Errno::LOOP.into());
                }
                let target = tree.link_target(&path, &node)?;
                folder_only |= is_last && target.ends_with('/');
                path.pop();
                let (from, rest) = follow(mount, path, &target).ok_or_else(outside)?;
                remaining.extend(steps(rest));
                path = from;
            }
            Kind::Special => return Err(Errno::NOTSUP.into()),
            Kind::Absent if !is_last => return Err(Errno::NOENT.into()),
            Kind::File | Kind::Link if !is_last || folder_only => return Err(Errno::NOTDIR.into()),
            Kind::Folder if !is_last => {
                tree.passed = Some(Folder { mount: start.mount, path: path.clone() })
            }
            _ => return Ok(Resolved { path, node, folder_only }),
        }
    }
    access.may_read(mount, &path, true)?;
    Ok(Resolved { node: tree.node(&path)?, path, folder_only })
}

/// Where a link in `folder` starts from, and the path from there.
fn follow<'t>(mount: &Mount, folder: PathBuf, target: &'t str) -> Option<(PathBuf, &'t str)> {
    if !target.starts_with('/') {
        return Some((folder, target));
    }
    Some((mount.root.clone(), Path::new(target).strip_prefix(&mount.root).ok()?.to_str()?))
}

/// The components of `path`, last first.
fn steps(path: &str) -> Vec<String> {
    path.rsplit('/').filter(|step| !step.is_empty()).map(String::from).collect()
}

pub fn check_spelling(path: &str) -> Result<(), Errno> {
    match path {
        "" => Err(Errno::NOENT),
        _ if path.len() >= PATH_BYTES => Err(Errno::NAMETOOLONG),
        _ if path.contains('\0') => Err(Errno::INVAL),
        _ => Ok(()),
    }
}

/// What could be staged but not applied is refused at once.
pub fn check_length(path: &Path) -> Result<(), Errno> {
    let too_long = path.as_os_str().len() >= PATH_BYTES
        || path.file_name().is_some_and(|name| name.len() > NAME_BYTES)
        || (path.as_os_str().len() > 2 * MOST_DEPTH && path.iter().count() > MOST_DEPTH);
    if too_long { Err(Errno::NAMETOOLONG) } else { Ok(()) }
}
