//! What runs wait for, and deciding it.

use super::error::{Refusal, Reply, allow};
use super::openapi::{Api, Done};
use super::{Service, State};
use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;
use tackroom::{Answer, Caller, Pending, RunSummary};

use super::runs::{Accepted, Listing, Page, Who};

pub fn routes(api: Api) -> Api {
    api.route(Method::GET, "/api/inbox", "What runs wait for", inbox)
        .route(
            Method::POST,
            "/api/runs/{id}/approve",
            "Approve what it waits for, edited or not",
            approve,
        )
        .route(Method::POST, "/api/runs/{id}/reject", "Reject what it waits for", reject)
        .route(Method::POST, "/api/runs/{id}/answer", "Answer its question", answer)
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
        None => Listing::waiting(before).page(&service, &caller)?,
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

impl Service {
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
                "the run does not wait for that now. Someone may have decided it, or the run is at work on another decision"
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
