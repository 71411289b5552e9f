//! Which changes need a person's approval.

use std::path::{Path, PathBuf};

use super::Globs;
use super::layer::{Entry, Layer};
use super::links::reached_by_links;
use super::names::is_obeyed;

/// The changes that go in only with a person's approval, each with the reason.
/// `also_obeyed` names files that configure this very run, and `home` is the data folder.
pub fn held_back(
    changes: &Layer,
    workspace: &Path,
    home: &Path,
    also_obeyed: &[PathBuf],
) -> Vec<(PathBuf, &'static str)> {
    if changes.is_empty() {
        return Vec::new();
    }
    let has_obeyed_name = |path: &Path| {
        // Folders that lead to the workspace are the user's choice, whatever they are called.
        let mut way = path.ancestors().take_while(|step| !workspace.starts_with(step));
        let in_skill = |folder: &Path| folder.join("SKILL.md").exists();
        way.any(|step| is_obeyed(step) || step.parent().is_some_and(in_skill))
            || also_obeyed.iter().any(|obeyed| obeyed == path)
    };
    let linked = reached_by_links(workspace, Some(home), has_obeyed_name);
    let reason = |path: &Path| {
        let change = &changes.0[path];
        if change.raced && !change.appended {
            Some("you changed it while the work was under way")
        } else if matches!(change.now, Entry::Link { .. }) {
            Some("other programs will follow this link")
        } else if has_obeyed_name(path) {
            Some("other programs obey this file")
        } else if linked.iter().any(|target| path.starts_with(target)) {
            Some("other programs obey this file, through a link")
        } else {
            None
        }
    };
    changes.summary().filter_map(|(path, _)| Some((path.into(), reason(path)?))).collect()
}

/// The paths of `changes` that `protected` covers, relative to the workspace.
pub fn protected_among<'a>(
    changes: &'a Layer,
    workspace: &Path,
    protected: &Globs,
) -> Vec<&'a Path> {
    if changes.is_empty() || protected.is_empty() {
        return Vec::new();
    }
    let is_protected =
        |path: &Path| path.strip_prefix(workspace).is_ok_and(|it| protected.covers(it));
    let linked = reached_by_links(workspace, None, is_protected);
    let paths = changes.summary().map(|(path, _)| path);
    let paths =
        paths.filter(|path| is_protected(path) || linked.iter().any(|it| path.starts_with(it)));
    paths.map(|path| path.trim_prefix(workspace)).collect()
}
