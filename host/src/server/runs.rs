//! Starting, reading and steering runs.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, Method};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tackroom::{
    Ability, Answer, Caller, Inside, Overrides, Pending, Report, RunFilter, RunRequest, RunSummary,
    Status, Underway, WorkflowInfo,
};

use super::error::{Refusal, Reply, allow, require};
use super::openapi::{Api, Done};
use super::{Service, State, choose, events};

pub type Who = Extension<Caller>;
/// The run goes on after the reply.
type Accepted = Reply<Done<RunSummary, 202>>;

pub fn routes(api: Api) -> Api {
    api.route(Method::GET, "/api/me", "Who you are, and what you can choose among", me)
        .route(
            Method::POST,
            "/api/runs",
            "Start a run. An Idempotency-Key header will do for the key",
            start_run,
        )
        .route(Method::GET, "/api/runs", "List runs, a page at a time", list_runs)
        .route(Method::GET, "/api/inbox", "What runs wait for", inbox)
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
        .route(
            Method::POST,
            "/api/runs/{id}/approve",
            "Approve what it waits for, edited or not",
            approve,
        )
        .route(Method::POST, "/api/runs/{id}/reject", "Reject what it waits for", reject)
        .route(Method::POST, "/api/runs/{id}/answer", "Answer its question", answer)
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
        let request = RunRequest {
            workspace: Some(self.workspace(new.workspace.as_deref())?.clone()),
            workflow: Some(choose("workflow", &self.workflows, new.workflow.as_deref())?.0.clone()),
            overrides: Overrides { model: self.model.clone(), ..caller.overrides() },
            goal: new.goal,
            input: new.input.map(Value::from).unwrap_or_default(),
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
            .filter(|run| run.id == id && caller.sees(run))
            .ok_or_else(|| Refusal::missing("run"))
    }

    fn accept(self: &Arc<Self>, underway: Underway) -> Accepted {
        let summary = self.host.runs().summary(&underway.id)?;
        self.advance(underway);
        Ok(Done(summary))
    }

    fn decide(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        item: Option<usize>,
        answer: Answer,
    ) -> Accepted {
        let (run, waiting) = (self.run(caller, id)?, self.host.runs().waiting(id)?);
        allow(caller.steers(&run), "decide for this run")?;
        let pending = match (item, &waiting[..]) {
            (None, [_, _, ..]) => {
                return Err(Refusal::invalid("the run waits for several things. Give `item`"));
            }
            _ => waiting.iter().find(|it| item.is_none_or(|item| item == it.item)),
        };
        let pending = pending.ok_or_else(|| {
            Refusal::conflict(anyhow::anyhow!(
                "the run does not wait for that. Someone may have decided it"
            ))
        })?;
        allow(caller.may_answer(&run, &pending.question, &answer), "approve this")?;
        if !pending.question.takes(&answer) {
            return Err(Refusal::invalid("that is not the kind of answer that the run waits for"));
        }
        self.accept(
            self.host
                .runs()
                .begin_answering(id, pending, answer, Some(&caller.principal))
                .map_err(Refusal::conflict)?,
        )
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
struct Listing {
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
struct Page {
    runs: Vec<RunSummary>,
    next: Option<String>,
}

impl Listing {
    fn page(self, service: &Service, caller: &Caller) -> Reply<Page> {
        let Self { status, search, before, dearest, limit } = self;
        let limit = limit.unwrap_or(50).clamp(1, 200).into();
        let filter = RunFilter {
            status: status.map(|it| it.to_string()),
            principal: caller.limit(),
            workspace: None,
            search,
            before,
            dearest,
            limit,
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

#[derive(Serialize, JsonSchema)]
struct Inbox {
    items: Vec<Item>,
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Item {
    run: RunSummary,
    waiting: Pending,
    may_approve: bool,
    may_reject: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// Only this run's.
    run: Option<String>,
    before: Option<String>,
}

async fn inbox(
    service: State,
    caller: Who,
    Query(Which { run, before }): Query<Which>,
) -> Reply<Done<Inbox>> {
    let Page { runs, next } = match run {
        Some(id) => Page { runs: vec![service.run(&caller, &id)?], next: None },
        None => Listing {
            status: Some(Status::Waiting),
            search: None,
            before,
            dearest: false,
            limit: Some(25),
        }
        .page(&service, &caller)?,
    };
    let mut items = Vec::new();
    for run in runs {
        items.extend(service.host.runs().waiting(&run.id)?.into_iter().map(|waiting| Item {
            may_approve: caller.may_answer(&run, &waiting.question, &Answer::Approve),
            may_reject: caller.steers(&run),
            run: run.clone(),
            waiting,
        }));
    }
    Ok(Done(Inbox { items, next }))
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// Give it, and the decision can only ever be about what you were shown.
    item: Option<usize>,
    /// The artifact as it should be.
    edited: Option<Value>,
}

async fn approve(
    service: State,
    caller: Who,
    Path(id): Path<String>,
    Json(it): Json<Approval>,
) -> Accepted {
    service.decide(&caller, &id, it.item, it.edited.map_or(Answer::Approve, Answer::Edit))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rejection {
    item: Option<usize>,
    /// For the model to read.
    reason: String,
}

async fn reject(
    service: State,
    caller: Who,
    Path(id): Path<String>,
    Json(it): Json<Rejection>,
) -> Accepted {
    service.decide(&caller, &id, it.item, Answer::Reject(it.reason))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Words {
    item: Option<usize>,
    text: String,
}

async fn answer(
    service: State,
    caller: Who,
    Path(id): Path<String>,
    Json(it): Json<Words>,
) -> Accepted {
    service.decide(&caller, &id, it.item, Answer::Text(it.text))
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
