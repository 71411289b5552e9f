//! The library's front door.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::effects::{NativeTool, Notice, Observer};
use crate::error::usage;
use crate::sandbox::{Lifetime, Sandbox};
use crate::session::{Offer, Session};
use crate::settings::{FILE_NAME, Settings, Sources, Untrusted};
use crate::skills::{Grant, Registry, Skill, SkillInfo};
use crate::store::Store;
use crate::workflow::Runs;
use crate::workspace::real_folder;

/// How to open a [`Host`].
#[derive(Default)]
pub struct Options {
    /// The data folder. Default: the platform's, such as `~/.local/share/tackroom`.
    pub home: Option<PathBuf>,
    /// A settings file to use in place of the project's. Naming it trusts it.
    pub config: Option<PathBuf>,
    /// A program that calls [`crate::serve_compile_request`] as it starts. Default: this one.
    pub compiler: Option<PathBuf>,
    /// Default: long, with a pool of instances.
    pub lifetime: Lifetime,
    /// Hears of progress. Default: nobody.
    pub observer: Option<Observer>,
    /// Functions of this program that runs and sessions get as tools.
    pub tools: Vec<NativeTool>,
}

/// One data folder's skills and runs, and the sandbox that they run in.
#[derive(Clone)]
pub struct Host {
    pub(crate) runs: Runs,
    pub(crate) compiler: PathBuf,
}

impl Host {
    /// Opens the data folder, creating or upgrading it if need be.
    pub fn open(options: Options) -> Result<Self> {
        let platform = || Some(directories::BaseDirs::new()?.data_dir().join("tackroom"));
        let home =
            options.home.or_else(platform).context("there is no home folder. Set TACKROOM_HOME")?;
        let home = std::path::absolute(home)?;
        let compiler = options.compiler.map_or_else(std::env::current_exe, Ok)?;
        // Setting up the pool takes as long as opening the store. With no pool, a thread is a loss.
        let (store, sandbox) = std::thread::scope(|scope| {
            let open = || Store::open(&home);
            let opening = (options.lifetime == Lifetime::Long).then(|| scope.spawn(open));
            let sandbox = Sandbox::new(&home, compiler.clone(), options.lifetime);
            (opening.map_or_else(open, |it| it.join().expect("it does not panic")), sandbox)
        });
        let (store, sandbox) = (Arc::new(store?), sandbox?);
        let observer = options.observer.unwrap_or_else(|| Arc::new(|_| {}));
        let told = observer.clone();
        let registry = Registry::new(
            store.clone(),
            sandbox,
            Box::new(move |skill| told(Notice::Compiling(skill))),
        );
        let find = |file: PathBuf| {
            file.canonicalize().map_err(|error| usage!("cannot read {}: {error}", file.display()))
        };
        let config = options.config.map(find).transpose()?;
        Ok(Self {
            runs: Runs {
                store,
                registry: registry.into(),
                observer,
                config,
                ignores_project_settings: false,
                clients: Arc::default(),
                native: Arc::new(options.tools.into_iter().map(NativeTool::entry).collect()),
                on_stop: crate::insight::on_stop,
            },
            compiler,
        })
    }

    /// Its skills, their grants, and the secrets.
    pub fn skills(&self) -> &Registry {
        &self.runs.registry
    }

    /// Its runs.
    pub fn runs(&self) -> &Runs {
        &self.runs
    }

    /// The settings that hold in `workspace`.
    pub fn settings(&self, workspace: &Path) -> Result<Settings> {
        self.runs.settings(&real_folder(workspace)?, self.runs.config.as_deref())
    }

    /// All that `skill` is granted under `settings`.
    pub fn grant(&self, skill: &Skill, settings: &Settings) -> Result<Grant> {
        self.skills().grant_in(skill, &settings.skills)
    }

    /// An installed skill, with all that it is granted under `settings`.
    pub fn describe(&self, skill: &Skill, settings: &Settings) -> Result<SkillInfo> {
        Ok(SkillInfo::new(skill, self.skills().origin(&skill.name)?, self.grant(skill, settings)?))
    }

    /// A way to call tools on `workspace`, outside any run.
    pub fn session(&self, workspace: &Path, settings: Settings, offer: Offer) -> Result<Session> {
        Session::new(self.runs.clone(), real_folder(workspace)?, settings, offer)
    }

    /// The workspace's `tackroom.toml`, if that stops runs and sessions until it is trusted.
    pub fn untrusted_settings(&self, workspace: &Path) -> Result<Option<Untrusted>> {
        let Runs { store, config, ignores_project_settings: ignores_project, .. } = &self.runs;
        let (workspace, config) = (&real_folder(workspace)?, config.as_deref());
        Settings::awaiting_trust(
            store,
            &Sources { workspace, config, ignores_project: *ignores_project },
        )
    }

    /// The same host, going on without any workspace's `tackroom.toml`, and so without its gates.
    pub fn ignoring_project_settings(mut self) -> Self {
        self.runs.ignores_project_settings = true;
        self
    }

    /// Lets the workspace's `tackroom.toml` take effect until it changes. Returns its path and text.
    pub fn trust(&self, workspace: &Path) -> Result<(PathBuf, String)> {
        Settings::trust(&self.runs.store, &real_folder(workspace)?)
    }

    /// Stops the workspace's `tackroom.toml` from taking effect.
    pub fn distrust(&self, workspace: &Path) -> Result<()> {
        self.runs.store.set_trusted(&real_folder(workspace)?.join(FILE_NAME), None)
    }

    /// Writes the calls that are still waiting for their batch. Dropping the host does so too, but
    /// cannot report a failure.
    pub fn flush(&self) -> Result<()> {
        self.runs.store.settle()
    }
}
