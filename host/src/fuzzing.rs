//! What must hold for any input to the parsers that we wrote. `make fuzz` searches for exceptions.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use http::Method;
#[cfg(feature = "fuzzing")]
pub use libfuzzer_sys::fuzz_target;
use tempfile::TempDir;
use url::Url;

use crate::sandbox::HostRule;
use crate::skills::{Contents, Description, GUIDE_FILE, Grant};
use crate::store::Blobs;
use crate::workspace::{Access, Mount, Open, Opened, Quota, Scope, Stage, View};

/// The input is a manifest, WIT and a `SKILL.md`, with a NUL after each. Whatever loads must also survive being stored.
pub fn manifest(input: &[u8]) {
    let mut parts = input.splitn(3, |&byte| byte == 0);
    let (manifest, wit) = (parts.next(), parts.next().into_iter().collect());
    let files = parts.map(|guide| (GUIDE_FILE, guide)).collect();
    let component = Contents { manifest, wit, files, ..Contents::default() }.attach_to(None);
    let Ok(Description { manifest: Some(manifest), .. }) = Description::of(&component) else {
        return;
    };
    assert_eq!(Path::new(&manifest.name).file_name().unwrap(), manifest.name.as_str());
    let stored: crate::Manifest =
        serde_json::from_str(&serde_json::to_string(&manifest).unwrap()).unwrap();
    assert_eq!(stored.requests, manifest.requests);
    let grant = Grant::accepting(&manifest.requests);
    assert_eq!(grant.check(Some(&manifest.requests)), Ok(()));
    grant.read.with(&grant.write).covers(Path::new("a/b"));
}

/// The input is a rule, then a line with a URL. A rule must mean the same once it is stored, and
/// the rule that a refusal suggests must allow that request and no other site.
pub fn url_rule(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (rule, url) = input.split_once('\n').unwrap_or((&input, ""));
    let rule = rule.parse::<HostRule>().ok();
    if let Some(rule) = &rule {
        assert_eq!(rule.to_string().parse().as_ref(), Ok(rule));
    }
    let Some(url) = Url::parse(url).ok().filter(HostRule::can_name) else { return };
    let needed = HostRule::needed_for(&Method::POST, &url);
    assert_eq!(needed.to_string().parse().as_ref(), Ok(&needed));
    assert!(needed.matches(&Method::POST, &url));
    let lookalike = Url::parse(&format!("https://{}.evil.test/", url.host_str().unwrap()));
    assert!(!lookalike.is_ok_and(|url| needed.matches(&Method::POST, &url)));
    if let Some(rule) = rule.filter(|rule| rule.matches(&Method::POST, &url)) {
        assert!(rule.overlaps(&needed));
    }
}

const CANARY: &str = "CANARY";

static MAZE: LazyLock<TempDir> = LazyLock::new(|| {
    let root = TempDir::new().unwrap();
    for (path, content) in [
        ("w/a", "a"),
        ("w/d/b", "b"),
        ("w/.env", CANARY),
        ("w/.git/c", CANARY),
        ("w/d/.env", CANARY),
        ("o/s", CANARY),
    ] {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| std::fs::write(path, content))
            .unwrap();
    }
    for (link, target) in [
        ("w/u", "../o"),
        ("w/e", ".env"),
        ("w/g", ".git/"),
        ("w/l", "l"),
        ("w/d/p", ".."),
        ("w/i", "d"),
    ] {
        symlink(target, root.path().join(link)).unwrap();
    }
    symlink(root.path().join("w/../o"), root.path().join("w/x")).unwrap();
    root
});

/// Each line of the input is an operation on a folder full of traps. None may read what is private
/// or outside, or stage a change to it.
pub fn paths(input: &[u8]) {
    let home = MAZE.path().canonicalize().unwrap().join("home");
    let root = home.with_file_name("w");
    let mount = Mount {
        guest_path: "/workspace".into(),
        root: root.clone(),
        read: Scope::all_if(true),
        write: Scope::all_if(true),
    };
    let access = Arc::new(Access { mounts: vec![mount], home: home.clone(), ..Access::default() });
    let mut view = View::new(
        access,
        Stage::default(),
        Blobs::new(&home),
        Quota::new(1 << 20, 100),
        SystemTime::now(),
    );
    let mut here = view.roots().next().unwrap().0;

    for line in String::from_utf8_lossy(input).lines() {
        let mut words = line.split(' ');
        let [verb, path, other] = [(); 3].map(|()| words.next().unwrap_or_default());
        _ = match verb {
            "mkdir" => view.make_folder(&here, path),
            "rmdir" => view.remove_folder(&here, path),
            "rm" => view.remove_file(&here, path),
            "mv" => view.rename(&here, path, &here, other),
            "ln" => view.make_link(&here, path, other),
            "ls" => view.list(&here).map(|names| {
                assert!(names.iter().all(|(name, _)| name != ".env" && name != ".git"))
            }),
            _ => {
                let how = Open {
                    follow: true,
                    write: verb == "write",
                    create: verb == "write",
                    ..Open::default()
                };
                view.open(&here, path, how).map(|opened| match opened {
                    Opened::Folder(folder) => here = folder,
                    Opened::File(file) => assert_ne!(file.read(0, 10).unwrap(), CANARY.as_bytes()),
                })
            }
        };
    }
    for (path, _) in view.seal().unwrap_or_default().changes.summary() {
        let relative = path.strip_prefix(&root).unwrap();
        assert!(
            relative
                .iter()
                .all(|name| ![".env", ".git", ".."].iter().any(|it| name.eq_ignore_ascii_case(it)))
        );
    }
}

#[test]
fn the_kept_inputs_pass() {
    let targets = [("manifest", manifest as fn(&[u8])), ("url-rule", url_rule), ("paths", paths)];
    for (name, check) in targets {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fuzz").join(name);
        let inputs: Vec<_> = folder
            .read_dir()
            .unwrap()
            .map(|it| std::fs::read(it.unwrap().path()).unwrap())
            .collect();
        assert!(!inputs.is_empty());
        inputs.iter().for_each(|input| check(input));
    }
}
