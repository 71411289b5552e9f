//! Starting, reading and steering runs.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tackroom::{
    Ability, Caller, Inside, Overrides, Report, RunFilter, RunRequest, RunSummary, Status,
    Underway, WorkflowInfo,
};

use super::error::{Refusal, Reply, allow, require};
use super::openapi::{Api, Done};
use super::{Service, State, choose, events};

const QUEUED_FOR_EACH: usize = 10;

pub type Who = Extension<Caller>;
/// The run goes on after the reply.
pub type Accepted = Reply<Done<RunSummary, 202>>;

pub fn routes(api: Api) -> Api {
    api.route(Method::GET, "/api/me", "Who you are, and what you can choose among", me)
        .route(
            Method::POST,
            "/api/runs",
            "Start a run. An Idempotency-Key header will do for the key",
            start_run,
        )
        .route(Method::GET, "/api/runs", "List runs, a page at a time", list_runs)
        .route(Method::GET, "/api/runs/{id}", "Where a run stands", get_run)
        .route(
            Method::GET,
            "/api/runs/{id}/events",
            "Follow its journal until it ends. Last-Event-ID resumes",
            events::follow_run,
        )
        .route(
            Method::GET,
            "/api/runs/{id}/inside",
            "Its workflow's steps, its lessons and its diff",
            look_inside,
        )
        .route(
            Method::GET,
            "/api/runs/{id}/requests/{number}",
            "All that one request to a model held",
            get_request,
        )
        .route(Method::POST, "/api/runs/{id}/cancel", "Stop it, and keep its work", cancel)
        .route(
            Method::POST,
            "/api/runs/{id}/resume",
            "Carry on after a cancel or an outage",
            resume,
        )
}

#[derive(Serialize, JsonSchema)]
struct Me {
    #[serde(flatten)]
    caller: Caller,
    workspaces: Vec<String>,
    workflows: Vec<WorkflowInfo>,
}

async fn me(service: State, Extension(caller): Who) -> Reply<Done<Me>> {
    let workflows = service.workflows.values().map(|it| it.1.clone()).collect();
    Ok(Done(Me { caller, workspaces: service.workspaces.keys().cloned().collect(), workflows }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// What to do, in words.
    #[schemars(length(min = 1))]
    goal: String,
    /// One of the server's workflows.
    pub workflow: Option<String>,
    /// One of the server's workspaces.
    workspace: Option<String>,
    /// The workflow's input.
    input: Option<Map<String, Value>>,
    /// Given again, it returns the same run and starts none.
    idempotency_key: Option<String>,
    /// Plans need no approval.
    #[serde(default)]
    approve_plan: bool,
    /// The changes stay staged.
    #[serde(default)]
    no_apply: bool,
}

impl Service {
    pub(super) async fn begin(&self, caller: &Caller, new: NewRun) -> Reply<Underway> {
        require(caller, Ability::Start)?;
        // Each run in the queue holds its lease's file, and its tools.
        if self.runs.len() >= self.settings.serve.at_once.get() as usize * (1 + QUEUED_FOR_EACH) {
            let why = "too many runs are queued (serve.at_once). Try again later";
            return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, why.into()));
        }
        let workspace = self.workspace(new.workspace.as_deref())?;
        let request = RunRequest {
            workspace: Some(workspace.clone()),
            workflow: Some(choose("workflow", &self.workflows, new.workflow.as_deref())?.0.clone()),
            overrides: self.terms(caller, workspace)?.1,
            goal: new.goal,
            input: new.input.map_or_default(Value::from),
            idempotency_key: new.idempotency_key.filter(|it| !it.is_empty()),
            approve_plan: new.approve_plan,
            no_apply: new.no_apply,
            ..RunRequest::default()
        };
        Ok(self.host.runs().begin(request).await?)
    }

    /// By its whole id. One that the caller may not see does not exist.
    pub(super) fn run(&self, caller: &Caller, id: &str) -> Reply<RunSummary> {
        self.host
            .runs()
            .summary(id)
            .ok()
            .filter(|run| run.id == id && self.is_ours(run) && caller.sees(run))
            .ok_or_else(|| Refusal::missing("run"))
    }

    pub(super) fn accept(self: &Arc<Self>, underway: Underway) -> Accepted {
        let summary = self.host.runs().summary(&underway.id)?;
        self.advance(underway);
        Ok(Done(summary))
    }
}

async fn start_run(
    service: State,
    caller: Who,
    headers: HeaderMap,
    Json(mut new): Json<NewRun>,
) -> Accepted {
    let key =
        headers.get("idempotency-key").map(|it| String::from_utf8_lossy(it.as_bytes()).into());
    new.idempotency_key = new.idempotency_key.or(key);
    service.accept(service.begin(&caller, new).await?)
}

#[derive(Deserialize, JsonSchema)]
pub struct Listing {
    status: Option<Status>,
    /// Text that the goal holds.
    search: Option<String>,
    /// The `next` of the page before.
    before: Option<String>,
    /// The dearest first, on one page.
    #[serde(default)]
    dearest: bool,
    /// Default: 50. At most 200.
    limit: Option<u8>,
}

#[derive(Serialize, JsonSchema)]
pub struct Page {
    pub runs: Vec<RunSummary>,
    pub next: Option<String>,
}

impl Listing {
    pub fn waiting(before: Option<String>) -> Self {
        Self {
            status: Some(Status::Waiting),
            search: None,
            before,
            dearest: false,
            limit: Some(25),
        }
    }

    pub fn page(self, service: &Service, caller: &Caller) -> Reply<Page> {
        let Self { status, search, before, dearest, limit } = self;
        let limit = limit.unwrap_or(50).clamp(1, 200).into();
        let filter = RunFilter {
            status: status.map(|it| it.to_string()),
            principal: caller.limit(),
            search,
            before,
            dearest,
            limit,
            ..service.ours()
        };
        let runs = service.host.runs().list(&filter)?;
        Ok(Page {
            next: runs.get(limit as usize - 1).filter(|_| !dearest).map(|it| it.id.clone()),
            runs,
        })
    }
}

async fn list_runs(
    service: State,
    caller: Who,
    Query(listing): Query<Listing>,
) -> Reply<Done<Page>> {
    listing.page(&service, &caller).map(Done)
}

async fn get_run(service: State, caller: Who, Path(id): Path<String>) -> Reply<Done<Report>> {
    Ok(Done(service.host.runs().report(&service.run(&caller, &id)?.id)?))
}

async fn look_inside(service: State, caller: Who, Path(id): Path<String>) -> Reply<Done<Inside>> {
    Ok(Done(service.host.runs().inside(&service.run(&caller, &id)?.id)?))
}

async fn get_request(
    service: State,
    caller: Who,
    Path((id, number)): Path<(String, usize)>,
) -> Reply<Done<Value>> {
    Ok(Done(service.host.runs().request(&service.run(&caller, &id)?.id, number)?))
}

async fn cancel(service: State, caller: Who, Path(id): Path<String>) -> Reply<Done<Report>> {
    allow(caller.steers(&service.run(&caller, &id)?), "cancel this run")?;
    Ok(Done(service.host.runs().cancel(&id).await.map_err(Refusal::conflict)?))
}

async fn resume(service: State, caller: Who, Path(id): Path<String>) -> Accepted {
    allow(caller.steers(&service.run(&caller, &id)?), "resume this run")?;
    service.accept(
        service
            .host
            .runs()
            .begin_resuming(&id, &Overrides::default())
            .map_err(Refusal::conflict)?,
    )
}
