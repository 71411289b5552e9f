//! Which names hold secrets, and which are obeyed by other programs.

use std::borrow::Cow;
use std::path::Path;

use crate::text::is_invisible;

/// Starts the name of a file that a delivery has not yet moved into place.
pub const IN_TRANSIT: &str = ".tackroom-";

/// Patterns for one name, in which `*` stands for any text.
#[rustfmt::skip]
const PRIVATE: &[&str] = &[
    ".git", ".hg", ".svn", ".jj", "git~1", ".tackroom*",
    ".env*", "*.env", ".dev.vars*", "*.tfstate", "*.tfstate.backup", "*.tfvars",
    ".ssh", ".gnupg", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*",
    "*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx",
    ".aws", ".azure", ".kube", ".docker", ".password-store", ".mozilla", ".netrc", "_netrc",
    ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".s3cfg", ".boto", ".htpasswd", ".terraformrc",
    ".vault-token", ".git-credentials", ".credentials*", ".claude.json", ".*_history",
    "credentials.json", "credentials.toml", "credentials.yml", "credentials.yaml",
    "credentials.ini", "credentials.xml", "credentials.csv", "credentials.tfrc.json",
    "*_credentials.json", "client_secret*.json", "service-account*.json", "service_account*.json",
    "secrets.json", "secrets.toml", "secrets.yml", "secrets.yaml", "kubeconfig",
];

/// As the name of a file only, since source trees have folders called these.
const PRIVATE_FILES: &[&str] = &["credentials", "secrets"];

/// Common names that are private only inside a certain folder.
const PRIVATE_WITHIN: &[(&str, &[&str])] = &[
    (".config", &["gh", "gcloud", "hub", "op", "rclone", "google-chrome", "chromium"]),
    (".codex", &["auth.json"]),
    (".gemini", &["oauth_creds.json"]),
    (".m2", &["settings*.xml"]),
    ("share", &["keyrings", "tackroom"]),
    ("library", &["keychains"]),
];

/// Any name that starts with a dot counts too, so that tools we have not heard of are covered.
#[rustfmt::skip]
const OBEYED: &[&str] = &[
    "tackroom.toml", "tackroom.lock", "skill.md", "skill.toml", "agents.md", "agents.override.md",
    "claude.md", "claude.local.md", "gemini.md", "identity.md", "mcp.json", "opencode.json*",
    "jenkinsfile", "azure-pipelines*.yml", "bitbucket-pipelines.yml", "appveyor.yml",
    "cloudbuild.yaml", "buildspec.yml", "lefthook.yml", "mise.toml", "*.code-workspace",
    "config.fish", "*profile.ps1", "sitecustomize.py", "usercustomize.py", "*.pth",
    // With `config` and `objects` beside it, this makes a folder a git repository.
    "head",
    // These mark a folder as generated, and such a folder is not searched for private files.
    "cachedir.tag", "pyvenv.cfg",
];

/// Projects publish these to show what the private file should hold.
#[rustfmt::skip]
const TEMPLATES: &[&str] = &[
    "*.example", "*.sample", "*.template", "*.tmpl", "*.dist", ".env-example", ".env-sample",
    ".env_example", ".env_sample", "*example.env", "*sample.env", "*template.env",
];

const INERT_DOT_FILES: &[&str] = &[".gitignore", ".gitkeep", ".keep", ".ignore"];

pub fn is_private(path: &Path, is_folder: bool) -> bool {
    let name = folded(path);
    (matches_any(PRIVATE, &name) && !matches_any(TEMPLATES, &name))
        || (!is_folder && matches_any(PRIVATE_FILES, &name))
        || PRIVATE_WITHIN.iter().any(|(folder, names)| {
            matches_any(names, &name) && path.parent().is_some_and(|it| folded(it) == *folder)
        })
}

pub fn is_obeyed(path: &Path) -> bool {
    let name = folded(path);
    let is_inert = matches_any(INERT_DOT_FILES, &name)
        || (name.starts_with(".env") && matches_any(TEMPLATES, &name));
    matches_any(OBEYED, &name) || (name.starts_with('.') && !is_inert)
}

/// Whether a file that starts with these bytes is a private key, whatever its name.
pub fn is_private_key(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start);
    let first_line = start.trim_start().lines().next().unwrap_or_default();
    (first_line.starts_with("-----BEGIN") && first_line.contains("PRIVATE KEY"))
        || first_line.starts_with("PuTTY-User-Key-File")
}

/// The last component as the most forgiving file system would read it.
fn folded(path: &Path) -> Cow<'_, str> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
        && !name.ends_with(['.', ' '])
    {
        return name;
    }
    let name = name.replace(is_invisible, "").to_uppercase().to_lowercase();
    name.trim_end_matches(['.', ' ']).to_owned().into()
}

fn matches_any(patterns: &[&str], name: &str) -> bool {
    let could_match = |it: &&&str| it.starts_with('*') || it.bytes().next() == name.bytes().next();
    patterns.iter().filter(could_match).any(|pattern| {
        match pattern.bytes().position(|byte| byte == b'*') {
            None => name == *pattern,
            Some(star) => (name.strip_prefix(&pattern[..star]))
                .is_some_and(|rest| rest.ends_with(&pattern[star + 1..])),
        }
    })
}
