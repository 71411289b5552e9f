//! A name that is private, obeyed or protected makes what it leads to the same.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::link_index::search;
use super::names::is_private;
use super::resolve::MOST_LINKS;
use super::survey::is_generated;

/// What the chosen links in `root` lead to, and the links on the way there. `is_chosen` gets
/// whole paths, and `home` is the data folder.
pub fn reached_by_links(
    root: &Path,
    home: Option<&Path>,
    is_chosen: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let found = search(root, home);
    follow(root, &found.links, is_chosen).into_iter().flat_map(|(_, trail)| trail).collect()
}

/// The chosen ones of `links`, and then those in the folders that they lead to. Each comes as the
/// chosen link that it goes back to, and its own trail.
fn follow<'a>(
    root: &Path,
    links: &'a [PathBuf],
    is_chosen: impl Fn(&Path) -> bool,
) -> Vec<(&'a Path, Vec<PathBuf>)> {
    let (chosen, mut others): (Vec<_>, Vec<_>) = links.iter().partition(|link| is_chosen(link));
    let mut queue: Vec<_> = chosen.into_iter().map(|link| (link.as_path(), link)).collect();
    let mut followed = Vec::new();
    while let Some((first, link)) = queue.pop() {
        let trail = trail(link);
        if let Some(target) = trail.last().filter(|target| !root.starts_with(target)) {
            queue.extend(others.extract_if(.., |it| it.starts_with(target)).map(|it| (first, it)));
            followed.push((first, trail));
        }
    }
    followed
}

/// The files that a private name leads to, under their other names.
#[derive(Default)]
pub struct PrivateAliases {
    /// Each with its private name, relative to its folder.
    targets: Vec<(PathBuf, PathBuf)>,
    hard_links: Vec<((u64, u64), PathBuf)>,
}

impl PrivateAliases {
    pub fn find<'a>(roots: impl IntoIterator<Item = &'a Path>, home: Option<&Path>) -> Self {
        let mut aliases = Self::default();
        for root in roots {
            let found = search(root, home);
            for (link, mut trail) in follow(root, &found.links, |link| is_in_private(root, link)) {
                aliases.targets.extend(trail.pop().map(|it| (it, link.trim_prefix(root).into())));
            }
            let targets = aliases.targets.iter().map(|(path, name)| (path, name.as_path()));
            let files = found.private.iter().map(|path| (path, path.trim_prefix(root)));
            for (path, name) in files.chain(targets) {
                // A repository's own data is large, and clones on one disk share it by hard links.
                let is_searched = |it: &Path| !name.ends_with(".git") && !is_generated(it);
                let entries =
                    WalkDir::new(path).into_iter().filter_entry(|it| is_searched(it.path()));
                let inodes = entries
                    .flatten()
                    .filter_map(|it| shared_inode(&it.path().symlink_metadata().ok()?));
                aliases.hard_links.extend(inodes.map(|it| (it, name.into())));
            }
        }
        aliases
    }

    /// The private names of `path`. `inode` is its device and number, if it exists.
    pub fn names_of(
        &self,
        path: &Path,
        inode: impl FnOnce() -> Option<(u64, u64)>,
    ) -> impl Iterator<Item = &Path> {
        let linked = self.targets.iter().filter(move |(target, _)| path.starts_with(target));
        let inode = (!self.hard_links.is_empty()).then(inode).flatten();
        let same = self.hard_links.iter().filter(move |(its, _)| inode == Some(*its));
        linked.map(|(_, name)| name.as_path()).chain(same.map(|(_, name)| name.as_path()))
    }

    /// [`Self::names_of`] a real file.
    pub fn names_on_disk(&self, path: &Path) -> impl Iterator<Item = &Path> {
        self.names_of(path, || shared_inode(&path.symlink_metadata().ok()?))
    }
}

pub fn shared_inode(metadata: &Metadata) -> Option<(u64, u64)> {
    (metadata.is_file() && metadata.nlink() > 1).then(|| (metadata.dev(), metadata.ino()))
}

/// A hook that is kept among the sources is obeyed, but it is no secret.
fn is_in_private(root: &Path, link: &Path) -> bool {
    let mut way = link.ancestors().take_while(|step| *step != root);
    !link.parent().is_some_and(|it| it.ends_with(".git/hooks"))
        && way.any(|step| is_private(step, step != link || link.is_dir()))
}

/// The links that `link` passes through, and last what it leads to, which need not exist.
fn trail(link: &Path) -> Vec<PathBuf> {
    let (mut trail, mut reached, mut rest) = (Vec::new(), PathBuf::new(), link.to_owned());
    loop {
        let mut components = rest.components();
        let Some(next) = components.next().filter(|_| trail.len() < MOST_LINKS) else { break };
        match next {
            Component::CurDir => {}
            Component::ParentDir => _ = reached.pop(),
            _ => reached.push(next),
        }
        rest = match reached.read_link() {
            Ok(target) => {
                trail.push(reached.clone());
                reached.pop();
                target.join(components)
            }
            Err(_) => components.as_path().into(),
        };
    }
    trail.push(reached);
    trail
}
