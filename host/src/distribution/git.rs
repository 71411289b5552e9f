//! Repositories, through the user's own git and its credentials. Nothing is checked out, so none
//! of a repository's hooks, filters or submodules can run.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::process::Command;
use url::Url;

use super::archive::extract_tar;
use super::download::{PATIENCE, checked};
use crate::error::usage;
use crate::sandbox::Limits;
use crate::skills::is_plain;

const FORGES: [&str; 4] = ["github.com", "gitlab.com", "codeberg.org", "bitbucket.org"];

/// Written `URL[#REVISION[:FOLDER]]`.
pub struct Repository {
    pub url: Url,
    revision: String,
    folder: String,
}

impl Repository {
    /// `None` if `text` names something other than a repository.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let (address, fragment) = text.split_once('#').unwrap_or((text, ""));
        let spelt = match address.strip_prefix("git@").and_then(|rest| rest.split_once(':')) {
            Some((host, path)) => format!("ssh://git@{host}/{path}"),
            None => address.trim_prefix("git+").into(),
        };
        let Some(mut url) = Url::parse(&spelt).ok().filter(|_| spelt.contains("://")) else {
            return Ok(None);
        };
        let (mut revision, mut folder): (String, String) = fragment
            .split_once(':')
            .map_or((fragment.into(), String::new()), |(a, b)| (a.into(), b.into()));

        let path = url.path().trim_matches('/').to_owned();
        let on_forge = url.host_str().is_some_and(|host| FORGES.contains(&host));
        match path.split('/').collect::<Vec<_>>()[..] {
            // The address of a folder, as a browser shows it.
            [owner, name, "tree", branch, ref rest @ ..] if on_forge => {
                (revision, folder) = (branch.into(), rest.join("/"));
                url.set_path(&format!("{owner}/{name}"));
            }
            [_, _] if on_forge => {}
            _ if spelt != address || path.ends_with(".git") || url.scheme() == "ssh" => {}
            _ if url.to_file_path().is_ok_and(|it| it.join(".git").exists()) => {}
            _ => return Ok(None),
        }
        if revision.starts_with('-') || !(folder.is_empty() || is_plain(&folder)) {
            return Err(usage!("`{fragment}` is not a revision and a folder"));
        }
        let url = if ["ssh", "file"].contains(&url.scheme()) { url } else { checked(url)? };
        Ok(Some(Self { url, revision, folder }))
    }

    /// Unpacks it below `scratch`. Returns where, and the source pinned to the commit.
    pub async fn export(&self, scratch: &Path, limits: &Limits) -> Result<(PathBuf, String)> {
        let git =
            async |arguments: &[&str]| run_git(&scratch.join(".git"), arguments, limits).await;
        let revision = if self.revision.is_empty() { "HEAD" } else { &self.revision };
        git(&["init", "--bare", "--quiet", "--template="]).await?;
        // One pack file, so that the limit on a file's size bounds the whole download.
        git(&[
            "-c",
            "fetch.unpackLimit=1",
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--",
            self.url.as_str(),
            revision,
        ])
        .await?;
        let commit = git(&["rev-parse", "FETCH_HEAD^{commit}"]).await?;
        let archive = scratch.join(".git/export.tar");
        git(&[
            "archive",
            "--output",
            &archive.to_string_lossy(),
            &format!("{commit}:{}", self.folder),
        ])
        .await?;

        let named = if self.folder.is_empty() { self.url.path() } else { &self.folder };
        let tree =
            scratch.join("tree").join(Path::new(named).file_stem().unwrap_or("skill".as_ref()));
        extract_tar(std::io::BufReader::new(std::fs::File::open(archive)?), &tree, limits)?;
        let folder =
            if self.folder.is_empty() { String::new() } else { format!(":{}", self.folder) };
        Ok((tree, format!("git+{}#{commit}{folder}", self.url)))
    }
}

async fn run_git(repository: &Path, arguments: &[&str], limits: &Limits) -> Result<String> {
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(repository).args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    git.env("GIT_ALLOW_PROTOCOL", "https:http:ssh:file").env_remove("GIT_WORK_TREE");
    let most = Some(limits.write_bytes());
    // SAFETY: this is one system call, which neither allocates nor locks.
    unsafe {
        git.pre_exec(move || {
            Ok(setrlimit(Resource::Fsize, Rlimit { current: most, maximum: most })?)
        })
    };
    let output = tokio::time::timeout(PATIENCE, git.output()).await.context("git took too long")?;
    let output = output.context("cannot run git. Install it")?;
    ensure!(
        output.status.success(),
        "git failed, or passed {} MiB (limits.write_mib): {}",
        limits.write_mib,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
