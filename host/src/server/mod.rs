//! `tackroom serve`: the HTTP API, MCP and the console, over the library's public API.

mod console;
mod decisions;
mod error;
mod events;
mod guard;
mod knowledge;
mod mcp;
mod openapi;
mod runs;
mod skills;
mod webhook;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use serde_json::json;
use tackroom::{
    Caller, Host, ModelChoice, Overrides, Report, RunFilter, RunSummary, Settings, Underway,
    WorkflowInfo, built_in_workflows, real_folder,
};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use error::{Refusal, Reply};

/// What every handler shares.
pub struct Service {
    host: Host,
    settings: Settings,
    model: ModelChoice,
    workspaces: BTreeMap<String, PathBuf>,
    /// Each with what the library knows it as.
    workflows: BTreeMap<String, (String, WorkflowInfo)>,
    slots: Semaphore,
    runs: TaskTracker,
    closing: CancellationToken,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

type State = axum::extract::State<Arc<Service>>;

impl Service {
    /// Fails on a folder or a workflow that no request could use.
    pub fn new(
        host: Host,
        workspace: &Path,
        model: ModelChoice,
        warn: Box<dyn Fn(&str) + Send + Sync>,
    ) -> Result<Arc<Self>> {
        let settings = host.settings(workspace)?;
        let (mut workspaces, mut named) =
            (settings.serve.workspaces.clone(), settings.serve.workflows.clone());
        if workspaces.is_empty() {
            workspaces.insert("default".into(), workspace.into());
        }
        if named.is_empty() {
            named =
                built_in_workflows()?.into_iter().map(|it| (it.name.clone(), it.name)).collect();
        }
        let describe = |(name, source): (String, String)| {
            Ok((
                name.clone(),
                (source.clone(), WorkflowInfo { name, ..WorkflowInfo::of(&source)? }),
            ))
        };
        Ok(Arc::new(Self {
            workspaces: workspaces
                .into_iter()
                .map(|(name, path)| Ok((name, real_folder(&path)?)))
                .collect::<Result<_>>()?,
            workflows: named.into_iter().map(describe).collect::<Result<_>>()?,
            slots: Semaphore::new(settings.serve.at_once.get() as usize),
            runs: TaskTracker::new(),
            closing: CancellationToken::new(),
            host,
            settings,
            model,
            warn,
        }))
    }

    /// Serves until `stop`, then gives runs time to end. Those that do not are resumed next time.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        stop: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let announcing = webhook::start(&self)?;
        self.resume_interrupted()?;
        let guard = guard::Guard::new(&self, listener.local_addr()?);
        let parts = [runs::routes, decisions::routes, knowledge::routes, skills::routes];
        let api =
            parts.into_iter().fold(openapi::Api::default(), |api, add| add(api)).into_router();
        let routes = api
            .nest_service("/mcp", mcp::service(&self, &guard))
            .layer(middleware::from_fn_with_state(guard.clone(), guard::authenticate))
            .route("/health", get(Json(json!({ "status": "ok" }))))
            .merge(console::routes())
            .layer(middleware::from_fn_with_state(guard, guard::screen));
        let routes: Router = routes.with_state(self.clone());
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let serving = axum::serve(listener, routes)
            .with_graceful_shutdown(self.closing.clone().cancelled_owned());
        let serving = tokio::spawn(serving.into_future());

        stop.await?;
        self.closing.cancel();
        self.runs.close();
        let patience = Duration::from_secs(self.settings.serve.drain_seconds.into());
        _ = tokio::time::timeout(patience, async { (serving.await, self.runs.wait().await) }).await;
        announcing.finish().await;
        Ok(())
    }

    fn resume_interrupted(self: &Arc<Self>) -> Result<()> {
        let running = RunFilter { status: Some("running".into()), limit: u32::MAX, ..self.ours() };
        for run in self.host.runs().list(&running)?.iter().rev().filter(|run| run.interrupted) {
            match self.host.runs().begin_resuming(&run.id, &Overrides::default()) {
                Ok(underway) => _ = self.advance(underway),
                Err(error) => (self.warn)(&format!("run {} cannot be resumed: {error:#}", run.id)),
            }
        }
        Ok(())
    }

    /// In a task of its own, so that a client which hangs up stops nothing.
    fn advance(self: &Arc<Self>, underway: Underway) -> JoinHandle<Option<Report>> {
        let service = self.clone();
        self.runs.spawn(async move {
            let _slot = tokio::select! {
                biased;
                () = service.closing.cancelled() => return None,
                slot = service.slots.acquire() => slot,
                () = underway.asked_to_stop() => return None,
            };
            let id = underway.id.clone();
            underway
                .finish()
                .await
                .inspect_err(|error| {
                    (service.warn)(&format!("run {id} was interrupted: {error:#}"))
                })
                .ok()
        })
    }

    /// The data folder may hold runs in other folders, which are not the server's to show.
    fn ours(&self) -> RunFilter {
        RunFilter { workspaces: self.workspaces.values().cloned().collect(), ..Default::default() }
    }

    fn is_ours(&self, run: &RunSummary) -> bool {
        self.workspaces.values().any(|it| *it == run.workspace)
    }

    /// A workspace's settings, and what is laid over them for `caller`.
    fn terms(&self, caller: &Caller, workspace: &Path) -> Reply<(Settings, Overrides)> {
        let settings = self.host.settings(workspace)?;
        if settings.untrusted_file.is_some() {
            return Err(Refusal::conflict(anyhow!(
                "the workspace's tackroom.toml is new or has changed. Whoever runs the server \
                 must read it, then run `tackroom trust` there"
            )));
        }
        let files = self.workflows.values().flat_map(|(_, info)| &info.files);
        let protect = files
            .filter_map(|file| file.strip_prefix(workspace).ok())
            .map(|file| globset::escape(&file.to_string_lossy()));
        let model = self.model.clone();
        Ok((settings, Overrides { model, protect: protect.collect(), ..caller.overrides() }))
    }

    /// By name, or the only one.
    fn workspace(&self, name: Option<&str>) -> Reply<&PathBuf> {
        choose("workspace", &self.workspaces, name)
    }
}

fn choose<'a, T>(what: &str, among: &'a BTreeMap<String, T>, name: Option<&str>) -> Reply<&'a T> {
    let only = among.values().next().filter(|_| name.is_none() && among.len() == 1);
    let names = || among.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    only.or(among.get(name.unwrap_or("default")))
        .ok_or_else(|| Refusal::invalid(format!("the {what} must be one of: {}", names())))
}
