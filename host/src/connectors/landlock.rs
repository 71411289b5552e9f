//! Keeps a command that has no sandbox from reading the real workspace. It runs in a copy, and
//! whatever still pointed at the real folder would have it test code that is not the run's.

use std::path::Path;

use anyhow::Result;

/// From here on, this thread and the programs that it starts can read any file outside `folder`,
/// and none inside it.
#[cfg(target_os = "linux")]
pub fn forbid_reading(folder: &Path) -> Result<()> {
    use landlock::{
        AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
        RulesetCreatedAttr,
    };

    let mut rules = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::ReadFile)?
        .set_compatibility(CompatLevel::BestEffort)
        // Unless it is named, moving a file to another folder is refused.
        .handle_access(AccessFs::Refer)?
        .create()?
        .add_rule(PathBeneath::new(PathFd::new("/")?, AccessFs::Refer))?;
    // Landlock can only allow, so it allows everything that lies beside the way to the folder.
    let beside = folder.ancestors().skip(1).flat_map(Path::read_dir).flatten().flatten();
    for path in beside.map(|it| it.path()).filter(|it| !folder.starts_with(it) && !it.is_symlink())
    {
        if let Ok(entry) = PathFd::new(path) {
            rules = rules.add_rule(PathBeneath::new(entry, AccessFs::ReadFile))?;
        }
    }
    Ok(rules.restrict_self().map(drop)?)
}

#[cfg(not(target_os = "linux"))]
pub fn forbid_reading(_: &Path) -> Result<()> {
    anyhow::bail!("this system has no Landlock")
}
