//! Which changes need a person's approval.

use std::path::{Path, PathBuf};

use super::layer::{Entry, Layer};
use super::names::is_obeyed;

/// The changes that go in only with a person's approval, each with the reason.
/// `also_obeyed` names files that configure this very run.
pub fn held_back(
    changes: &Layer,
    workspace: &Path,
    also_obeyed: &[PathBuf],
) -> Vec<(PathBuf, &'static str)> {
    let reason = |path: &Path| {
        let change = &changes.0[path];
        // Folders that lead to the workspace are the user's choice, whatever they are called.
        let mut way = path.ancestors().take_while(|step| !workspace.starts_with(step));
        let in_skill = |folder: &Path| folder.join("SKILL.md").exists();
        if change.raced {
            Some("you changed it while the work was under way")
        } else if matches!(change.now, Entry::Link { .. }) {
            Some("other programs will follow this link")
        } else if way.any(|step| is_obeyed(step) || step.parent().is_some_and(in_skill))
            || also_obeyed.iter().any(|obeyed| obeyed == path)
        {
            Some("other programs obey this file")
        } else {
            None
        }
    };
    changes.summary().filter_map(|(path, _)| Some((path.into(), reason(path)?))).collect()
}
