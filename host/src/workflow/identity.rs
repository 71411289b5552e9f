//! The file in which a project tells agents how to behave.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::store::Store;
use crate::text::{as_read, excerpt};
use crate::workspace::{Access, Mount, Open, Opened, Quota, Scope, Stage, View};

const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "identity.md"];
const SHOWN_BYTES: usize = 32_000;

/// The first that exists, as a section of a prompt. It is read as a skill would read it, so a link
/// cannot put a private or outside file in front of a model.
pub fn identity(workspace: &Path, store: &Store) -> String {
    let mount = Mount {
        guest_path: String::new(),
        root: workspace.into(),
        read: Scope::all_if(true),
        write: Scope::default(),
    };
    let access =
        Arc::new(Access { mounts: vec![mount], home: store.home().into(), ..Access::default() });
    let mut view = View::new(
        access,
        Stage::default(),
        store.blobs.clone(),
        Quota::new(0, 0),
        SystemTime::now(),
    );
    let (root, _) = view.roots().next().expect("there is one mount");
    let read = |name: &str| {
        let Ok(Opened::File(file)) =
            view.open(&root, name, Open { follow: true, ..Open::default() })
        else {
            return None;
        };
        let text = as_read(&encoding_rs::UTF_8.decode(&file.read(0, u64::MAX).ok()?).0);
        Some(format!("## The project's {name}\n\n{}", excerpt(text.trim(), SHOWN_BYTES)))
    };
    NAMES.into_iter().find_map(read).unwrap_or_default()
}
