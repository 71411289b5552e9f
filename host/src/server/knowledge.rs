//! Costs, memory and learned rules.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use tackroom::{
    Ability, Caller, CostFilter, CostKey, Costs, Kind, LearnedRule, Memory, Recall, Viewer,
};

use super::error::{Refusal, Reply, require};
use super::openapi::{Api, Done};
use super::runs::Who;
use super::{Service, State};

pub fn routes(api: Api) -> Api {
    api.route(Method::GET, "/api/costs", "Add up tokens and money", get_costs)
        .route(Method::GET, "/api/memory", "Search or list memory", find_memories)
        .route(
            Method::POST,
            "/api/memory/{id}/accept",
            "Let runs see a memory that was held",
            accept_memory,
        )
        .route(Method::DELETE, "/api/memory/{id}", "Forget one", forget_memory)
        .route(Method::GET, "/api/rules", "The rules that have been proposed", list_rules)
        .route(Method::PUT, "/api/rules/{name}", "Promote or demote one", enforce_rule)
}

#[derive(Deserialize, JsonSchema)]
struct Division {
    /// Default: day.
    by: Option<CostKey>,
    /// The first day, as YYYY-MM-DD.
    #[schemars(regex(pattern = r"^\d{4}-\d\d-\d\d$"))]
    since: Option<String>,
    /// Only this run.
    run: Option<String>,
}

async fn get_costs(
    service: State,
    caller: Who,
    Query(Division { by, since, run }): Query<Division>,
) -> Reply<Done<Costs>> {
    Ok(Done(service.host.runs().costs(
        by.unwrap_or(CostKey::Day),
        &CostFilter { run, principal: caller.limit(), since },
        400,
    )?))
}

#[derive(Deserialize, JsonSchema)]
struct Looking {
    /// One of the server's workspaces.
    workspace: Option<String>,
    /// Words to search for. Without any, the newest are listed.
    search: Option<String>,
    kind: Option<Kind>,
    /// List only what waits for review.
    #[serde(default)]
    held: bool,
    /// List only below this id.
    before: Option<i64>,
}

impl Service {
    fn recall(&self, caller: &Caller, workspace: Option<&str>) -> Reply<(Recall, Viewer)> {
        let workspace = self.workspace(workspace)?;
        let viewer = Viewer {
            project: Some(workspace.to_string_lossy().into()),
            principal: caller.limit(),
            agent: caller.limit().map(|_| String::new()),
        };
        Ok((self.host.runs().recall(&self.host.settings(workspace)?)?, viewer))
    }

    /// For someone who is about to change it.
    fn memory(&self, caller: &Caller, id: i64) -> Reply<(Recall, Viewer, Memory)> {
        require(caller, Ability::Manage)?;
        let find = |name: &String| {
            let (recall, viewer) = self.recall(caller, Some(name)).ok()?;
            recall.memories.get(&viewer, id).ok().map(|memory| (recall, viewer, memory))
        };
        self.workspaces.keys().find_map(find).ok_or_else(|| Refusal::missing("memory"))
    }

    fn rules(&self) -> Reply<Vec<LearnedRule>> {
        let each = self.workspaces.values().map(|it| self.host.runs().learned_rules(Some(it)));
        Ok(each.collect::<anyhow::Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

async fn find_memories(
    service: State,
    caller: Who,
    Query(it): Query<Looking>,
) -> Reply<Done<Vec<Memory>>> {
    let ((recall, viewer), kinds) =
        (service.recall(&caller, it.workspace.as_deref())?, Vec::from_iter(it.kind));
    let Some(text) = it.search.filter(|it| !it.trim().is_empty()) else {
        return Ok(Done(recall.memories.list(&viewer, &kinds, it.held, it.before, 50)?));
    };
    let query = tackroom::Query {
        vector: recall.vector(&text).await.unwrap_or_default(),
        text,
        kinds,
        limit: 20,
        ..Default::default()
    };
    Ok(Done(recall.memories.search(&viewer, &query)?.into_iter().map(|hit| hit.memory).collect()))
}

async fn accept_memory(service: State, caller: Who, Path(id): Path<i64>) -> Reply<Done<Memory>> {
    let (recall, viewer, _) = service.memory(&caller, id)?;
    Ok(Done(recall.accept(&viewer, id).await?))
}

async fn forget_memory(service: State, caller: Who, Path(id): Path<i64>) -> Reply<Done<Memory>> {
    let (recall, viewer, memory) = service.memory(&caller, id)?;
    recall.memories.forget(&viewer, &[id])?;
    Ok(Done(memory))
}

/// They quote the calls of everyone's runs.
async fn list_rules(service: State, caller: Who) -> Reply<Done<Vec<LearnedRule>>> {
    require(&caller, Ability::SeeAll)?;
    service.rules().map(Done)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Enforcement {
    enforced: bool,
}

async fn enforce_rule(
    service: State,
    caller: Who,
    Path(name): Path<String>,
    Json(it): Json<Enforcement>,
) -> Reply<Done<LearnedRule>> {
    require(&caller, Ability::Manage)?;
    let rule = service
        .rules()?
        .into_iter()
        .find(|it| it.name == name)
        .ok_or_else(|| Refusal::missing("rule"))?;
    service.host.runs().enforce_rule(&name, it.enforced)?;
    Ok(Done(LearnedRule { enforced: it.enforced, ..rule }))
}
