//! Compiles the guests for `wasm32-wasip2`, and lists the built-in ones for embedding.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

const TARGET: &str = "wasm32-wasip2";
const BUILT_IN: [&str; 8] =
    ["agent", "execute", "files", "plan", "research", "shell", "verify", "web"];

fn main() -> Result<()> {
    for source in ["../skills", "../wit", "../tests/guests", "../examples/support-tickets/orders"] {
        println!("cargo::rerun-if-changed={source}");
    }
    require_target()?;

    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Outside the profile's folder, so that debug, release and clippy builds share the work.
    let profile = out.ancestors().find(|it| it.ends_with("build")).and_then(Path::parent);
    let target_dir = profile.context("OUT_DIR is in no build folder")?.with_file_name("guests");
    build_guests(&target_dir)?;
    let built = target_dir.join(TARGET).join("release");
    println!("cargo::rustc-env=TACKROOM_GUESTS={}", built.display());

    fs::write(out.join("wit_dependencies.rs"), wit_dependencies()?)?;

    let mut table = String::from("[");
    for name in BUILT_IN {
        // A copy, since another profile's build may replace the original after it has been hashed.
        let file = out.join(format!("{name}.wasm"));
        fs::copy(built.join(format!("{name}.wasm")), &file)?;
        let digest: [u8; 32] = Sha256::digest(fs::read(&file)?).into();
        writeln!(table, "({name:?}, {digest:?}, include_bytes!({file:?})),")?;
    }
    Ok(fs::write(out.join("built_in.rs"), table + "]")?)
}

fn require_target() -> Result<()> {
    let query = ["--print", "target-libdir", "--target", TARGET];
    let answer = Command::new(env::var("RUSTC")?).args(query).output()?;
    ensure!(
        Path::new(String::from_utf8(answer.stdout)?.trim()).exists(),
        "the built-in skills need the Rust target {TARGET}. Run: rustup target add {TARGET}"
    );
    Ok(())
}

fn build_guests(target_dir: &Path) -> Result<()> {
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--release", "--locked", "--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .current_dir("../skills")
        .env("CARGO_ENCODED_RUSTFLAGS", anonymous_paths()? + "\x1f-Ctarget-feature=+simd128")
        // These are meant for the host.
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    ensure!(status.success(), "the guests did not build");
    Ok(())
}

/// Panic messages name their source files, which must not name the machine that built them.
fn anonymous_paths() -> Result<String> {
    let cargo = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or(env::home_dir().map(|it| it.join(".cargo")));
    let registries = cargo
        .and_then(|it| it.join("registry/src").read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    // With rust-src installed, the standard library's files are named by their place in it.
    let sysroot = Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?;
    let own = [String::from_utf8(sysroot.stdout)?.trim().into(), Path::new("..").canonicalize()?];
    let mut folders: Vec<_> = registries.map(|it| it.path()).chain(own).collect();
    folders.sort();
    Ok(folders
        .iter()
        .map(|it| format!("--remap-path-prefix={}=.", it.display()))
        .collect::<Vec<_>>()
        .join("\x1f"))
}

/// The WIT that new projects get. WASI's comes from the crate that the guests use.
fn wit_dependencies() -> Result<String> {
    let query = ["metadata", "--locked", "--format-version=1", "--filter-platform", TARGET];
    let answer = Command::new(env::var("CARGO")?).args(query).current_dir("../skills").output()?;
    let metadata: serde_json::Value = serde_json::from_slice(&answer.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let wasi = packages.find(|package| package["name"] == "wasip2");
    let wasi = wasi.and_then(|it| it["manifest_path"].as_str()).context("wasip2 is missing")?;

    let mut table = String::from("[");
    let standard = ["cli", "clocks", "filesystem", "http", "io", "random", "sockets"]
        .map(|name| (name, Path::new(wasi).with_file_name(format!("wit/deps/{name}.wit"))));
    let ours =
        [("tackroom", "../wit/skill.wit".into()), ("config", "../wit/deps/config.wit".into())];
    for (name, file) in standard.into_iter().chain(ours) {
        writeln!(table, "(\"{name}.wit\", include_str!({:?})),", file.canonicalize()?)?;
    }
    Ok(table + "]")
}
