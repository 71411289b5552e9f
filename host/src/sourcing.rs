//! The parts of [`Host`] that bring skills and servers in from outside.

use std::path::Path;

use anyhow::Result;

use crate::authoring::{CaseResult, build_python, run_cases};
use crate::connectors::RemoteTool;
use crate::distribution::{self, Found};
use crate::effects::{pin_tools, server};
use crate::error::{suggest, usage};
use crate::settings::Settings;
use crate::skills::{PYTHON, Package};
use crate::store::private_folder;
use crate::workspace::real_folder;
use crate::{Host, Lifetime, Options};

impl Host {
    /// Fetches the skills at a path, or an https, git or `oci://` address. The source `python` is
    /// built here, with `packages` as its pip requirements.
    pub async fn fetch(
        &self,
        source: &str,
        packages: &[String],
        settings: &Settings,
    ) -> Result<Found> {
        let scratch = self.scratch()?;
        if source == PYTHON {
            let cache = self.runs.store.home().join("cache");
            let package = build_python(packages, &cache, scratch.path(), &settings.limits)?;
            return Ok(Found { packages: vec![package], skipped: Vec::new() });
        } else if !packages.is_empty() {
            return Err(usage!("only `{PYTHON}` takes packages"));
        }
        distribution::fetch(source, scratch.path(), &settings.limits, &settings.publishers).await
    }

    /// Installs the skills at `source`, and grants each what it requests, with nobody asked.
    pub async fn install(&self, source: &str, settings: &Settings) -> Result<()> {
        for package in self.fetch(source, &[], settings).await?.packages {
            self.skills()
                .install(&self.skills().propose(package, None, &settings.limits).await?)?;
        }
        Ok(())
    }

    /// Runs the cases in `file` against a package, in a data folder that is then thrown away.
    pub async fn test(
        &self,
        package: Package,
        file: &Path,
        settings: &Settings,
    ) -> Result<Vec<CaseResult>> {
        let (scratch, cache) = (self.scratch()?, self.runs.store.home().join("cache"));
        private_folder(&cache)?;
        std::os::unix::fs::symlink(cache, scratch.path().join("cache"))?;
        let trial = Self::open(Options {
            home: Some(scratch.path().into()),
            compiler: Some(self.compiler.clone()),
            lifetime: Lifetime::Brief,
            observer: Some(self.runs.observer.clone()),
            ..Options::default()
        })?;
        let proposal = trial.skills().propose(package, None, &settings.limits).await?;
        trial.skills().install(&proposal)?;
        run_cases(file, &trial.runs.registry, &trial.skills().get(&proposal.skill.name)?).await
    }

    /// Starts the MCP server called `name`, and returns its tools as pinned and as they are now.
    pub async fn server_tools(
        &self,
        name: &str,
        workspace: &Path,
        settings: &Settings,
    ) -> Result<[Vec<RemoteTool>; 2]> {
        let unknown = || {
            usage!(
                "the settings have no [mcp.{name}].{}",
                suggest(name, settings.mcp.keys().map(String::as_str))
            )
        };
        let (declared, store) = (settings.mcp.get(name).ok_or_else(unknown)?, &self.runs.store);
        let pinned = match store.pinned_tools(&declared.digest())? {
            Some(tools) => serde_json::from_slice(&store.blobs.read(&tools)?)?,
            None => Vec::new(),
        };
        Ok([
            pinned,
            server(name, declared, &settings.surroundings(&real_folder(workspace)?))
                .tools()
                .await?,
        ])
    }

    /// Accepts `tools` as those of the MCP server called `name`.
    pub fn pin_server(&self, name: &str, tools: &[RemoteTool], settings: &Settings) -> Result<()> {
        let declared =
            settings.mcp.get(name).ok_or_else(|| usage!("the settings have no [mcp.{name}]"))?;
        pin_tools(&self.runs.store, declared, tools).map(drop)
    }

    fn scratch(&self) -> Result<tempfile::TempDir> {
        let folder = self.runs.store.home().join("tmp");
        private_folder(&folder)?;
        Ok(tempfile::tempdir_in(folder)?)
    }
}
