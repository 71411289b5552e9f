//! The sandbox for native commands. Only what is listed here exists inside it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use anyhow::Result;
use tokio::process::Command;
use toml::Table;
use url::Url;

use super::Launch;
use crate::workspace::{Overlay, private_entries};

#[rustfmt::skip]
const ISOLATION: [&str; 11] = [
    "--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session",
    "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev",
];

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/etc/alternatives",
    "/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts",
    "/etc/localtime", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/mime.types", "/etc/os-release",
    "/etc/maven/m2.conf", "/etc/maven/logging",
];

/// Toolchains: a variable that may say where, the usual place in the home folder, and the parts
/// that hold no credentials.
const TOOLCHAINS: &[(&str, &str, &[&str])] = &[
    ("RUSTUP_HOME", ".rustup", &[""]),
    ("CARGO_HOME", ".cargo", &["bin"]),
    ("PYENV_ROOT", ".pyenv", &[""]),
    ("VIRTUAL_ENV", ".virtualenvs", &[""]),
    ("NVM_DIR", ".nvm", &["versions"]),
    ("VOLTA_HOME", ".volta", &[""]),
    ("ASDF_DATA_DIR", ".asdf", &[""]),
    ("MISE_DATA_DIR", ".local/share/mise", &["installs", "shims"]),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[""]),
    ("UV_TOOL_DIR", ".local/share/uv/tools", &[""]),
    ("PIPX_HOME", ".local/share/pipx", &["venvs", "shared"]),
    ("POETRY_CACHE_DIR", ".cache/pypoetry", &["virtualenvs"]),
    ("GOPATH", "go", &["bin", "pkg"]),
];

static WORKS: LazyLock<bool> = LazyLock::new(|| {
    let Ok(lower) = tempfile::tempdir() else { return false };
    let mut trial = std::process::Command::new("bwrap");
    trial.args(["--ro-bind", "/", "/"]).args(ISOLATION).arg("--overlay-src").arg(lower.path());
    trial.arg("--tmp-overlay").arg(lower.path()).args(["/bin/sh", "-c", ":"]);
    trial.stdin(Stdio::null()).output().is_ok_and(|it| it.status.success())
});

/// Whether this machine has a bubblewrap that can mount overlays.
pub fn has_sandbox() -> bool {
    cfg!(target_os = "linux") && *WORKS
}

/// `sh` in the sandbox, with the overlay at the workspace's real path.
pub fn enclose(overlay: &Overlay, launch: &Launch, folders: &[PathBuf]) -> Result<Command> {
    let mut bwrap = Command::new("bwrap");
    bwrap.args(ISOLATION).args(["--tmpfs", "/tmp"]);
    let show = |bwrap: &mut Command, source: &Path, at: &Path| {
        bwrap.arg("--ro-bind-try").args([source, at]);
    };
    SYSTEM.iter().for_each(|path| show(&mut bwrap, path.as_ref(), path.as_ref()));

    for entry in std::fs::read_dir("/etc")?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"java-") {
            show(&mut bwrap, &entry.path(), &entry.path());
        }
    }

    let home = env::home_dir().filter(|it| it.parent().is_some()).unwrap_or("/tmp".into());
    bwrap.arg("--tmpfs").arg(&home);
    let place =
        |variable: &str, usual: &str| env::var_os(variable).map_or(home.join(usual), PathBuf::from);
    let mut shown: Vec<_> = TOOLCHAINS
        .iter()
        .flat_map(|(variable, usual, parts)| {
            parts.iter().map(move |part| place(variable, usual).join(part))
        })
        .collect();
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    for programs in &path {
        let beside = programs.ends_with("bin").then_some(["lib", "include", "pyvenv.cfg"]);
        shown.extend(beside.into_iter().flatten().map(|name| programs.with_file_name(name)));
        shown.push(programs.clone());
    }
    // A virtual environment's interpreter is a link to wherever it was made from.
    let interpreters =
        [".venv", "venv"].map(|it| overlay.real.join(it).join("bin/python").canonicalize());
    for prefix in interpreters.iter().flatten().filter_map(|python| python.ancestors().nth(2)) {
        shown.extend(["bin", "lib"].map(|part| prefix.join(part)));
    }
    shown.retain(|it| it.is_absolute() && !home.starts_with(it) && !it.starts_with(overlay.real));
    shown.extend_from_slice(folders);
    shown.sort();
    shown.dedup_by(|inner, outer| inner.starts_with(outer));
    shown.retain(|it| !SYSTEM.iter().any(|system| it.starts_with(system)) || it.starts_with(&home));
    shown.iter().for_each(|path| show(&mut bwrap, path, path));
    let programs = path.iter().filter(|it| shown.iter().any(|outer| it.starts_with(outer)));
    let searched = programs.map(|it| (it, 1)).chain(folders.iter().map(|it| (it, usize::MAX)));
    let private = searched.flat_map(|(folder, depth)| private_entries(folder, depth));
    for entry in private.filter(|it| !it.path().starts_with(overlay.real)) {
        match entry.file_type().is_dir() {
            true => _ = bwrap.arg("--tmpfs").arg(entry.path()),
            false => show(&mut bwrap, "/dev/null".as_ref(), entry.path()),
        }
    }

    // Cargo unpacks into its caches, and finds them by its configuration.
    let cargo = place("CARGO_HOME", ".cargo");
    for cache in ["registry", "git"].map(|it| cargo.join(it)).iter().filter(|it| it.is_dir()) {
        bwrap.arg("--overlay-src").arg(cache).arg("--tmp-overlay").arg(cache);
    }
    if let Ok(config) = std::fs::read_to_string(cargo.join("config.toml")) {
        let copy = overlay.work.with_file_name("cargo.toml");
        std::fs::write(&copy, harmless_part(config.parse().unwrap_or_default()).to_string())?;
        show(&mut bwrap, &copy, &cargo.join("config.toml"));
    }

    bwrap.arg("--tmpfs").arg(launch.data);
    launch.skills.iter().for_each(|(folder, at)| show(&mut bwrap, folder, at.as_ref()));
    bwrap.arg("--overlay-src").arg(overlay.real).arg("--overlay-src").arg(&overlay.staged);
    bwrap.arg("--overlay").args([&launch.replica.written(), &overlay.work, overlay.real]);
    bwrap.arg("--chdir").arg(overlay.real).arg("/bin/sh");
    Ok(bwrap)
}

/// Of Cargo's configuration, the tables that a build needs, without credentials.
fn harmless_part(mut config: Table) -> Table {
    fn scrub(table: &mut Table) {
        let has_password = |text: &str| Url::parse(text).is_ok_and(|url| url.password().is_some());
        table.retain(|key, value| key != "token" && !value.as_str().is_some_and(has_password));
        table.iter_mut().filter_map(|(_, value)| value.as_table_mut()).for_each(scrub);
    }
    let needed =
        ["alias", "build", "patch", "profile", "registries", "resolver", "source", "target"];
    config.retain(|name, _| needed.contains(&name));
    scrub(&mut config);
    config
}
