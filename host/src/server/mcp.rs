//! MCP for the server's callers: its workflows as tools, beside the installed skills.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tackroom::{Ability, Caller, Offer, Report, Session, Status, WorkflowInfo};

use super::Service;
use super::error::{Refusal, Reply, require};
use super::guard::Guard;
use crate::mcp::{Asking, HttpService, http_service, results};

const WORKFLOW: &str = "workflow_";
const STATUS: &str = "run_status";

/// By principal and role, each with the settings that it was made from.
type Sessions = HashMap<(String, String), (Value, Arc<(Session, Asking)>)>;

#[derive(Clone)]
pub struct Handler(Arc<Service>, Arc<Mutex<Sessions>>);

pub fn service(service: &Arc<Service>, guard: &Guard) -> HttpService<Handler> {
    http_service(
        Handler(service.clone(), Arc::default()),
        guard.hosts.clone(),
        guard.origins.clone(),
    )
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = Implementation::new("tackroom", env!("CARGO_PKG_VERSION"));
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let id = json!({ "type": "object", "required": ["id"], "properties": { "id": { "type": "string" } } });
        let mut tools = vec![Tool::new(
            STATUS,
            "Says where a run stands, with its result or what it waits for.",
            results::object(id),
        )];
        if let Ok(session) = self.session(caller(&context)) {
            tools.extend(self.0.workflows.values().map(|(_, info)| self.workflow_tool(info)));
            let mut skills = session.0.tools().await.map_err(Refusal::from)?;
            skills.retain(|skill| tools.iter().all(|own| own.name != skill.name));
            tools.extend(skills.into_iter().map(results::tool));
        }
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (caller, mut arguments) =
            (caller(&context), request.arguments.clone().unwrap_or_default());
        let report = if request.name == STATUS {
            let id = arguments.get("id").and_then(Value::as_str).unwrap_or_default();
            self.0.run(caller, id).and_then(|run| Ok(self.0.host.runs().report(&run.id)?))
        } else if let Some(name) =
            request.name.strip_prefix(WORKFLOW).filter(|it| self.0.workflows.contains_key(*it))
        {
            arguments.insert("workflow".into(), name.into());
            self.run_workflow(caller, arguments.into()).await
        } else {
            let (session, asking) = &*self.session(caller)?;
            // A form in the client is an approval, so only those who may approve get one.
            let response = match caller.may.contains(&Ability::Approve) {
                true => asking.call(session, request, &context).await,
                false => session
                    .call(&request.name, arguments.into())
                    .await
                    .map(|it| results::of_call(&it).into()),
            };
            return Ok(response.map_err(Refusal::from)?);
        };
        Ok(match report {
            Ok(report) if report.run.status != Status::Failed => {
                CallToolResult::structured(json!(report))
            }
            Ok(report) => CallToolResult::structured_error(json!(report)),
            Err(Refusal(_, why)) => CallToolResult::structured_error(json!({ "error": why })),
        }
        .into())
    }
}

impl Handler {
    fn session(&self, caller: &Caller) -> Reply<Arc<(Session, Asking)>> {
        require(caller, Ability::Start)?;
        let workspace = self
            .0
            .workspace(None)
            .or_else(|refusal| self.0.workspaces.values().next().ok_or(refusal))?;
        let (mut settings, overrides) = self.0.terms(caller, workspace)?;
        overrides.apply(&mut settings)?;
        let (key, mut sessions) = ((caller.principal.clone(), caller.role.clone()), self.1.lock());
        let current = json!(settings);
        if sessions.get(&key).is_none_or(|(made_from, _)| *made_from != current) {
            let session = self.0.host.session(workspace, settings, Offer::Installed)?;
            sessions.insert(key.clone(), (current, (session, Asking::default()).into()));
        }
        Ok(sessions[&key].1.clone())
    }

    fn workflow_tool(
        &self,
        WorkflowInfo { name, description, accepts, .. }: &WorkflowInfo,
    ) -> Tool {
        let properties = json!({
            "goal": { "type": "string", "description": "What to do, in words." },
            "input": accepts.clone().unwrap_or(json!({ "type": "object" })),
            "workspace": { "type": "string", "enum": self.0.workspaces.keys().collect::<Vec<_>>() },
        });
        let about = format!("{description} Returns when the run ends, or waits for a person.");
        Tool::new(
            format!("{WORKFLOW}{name}"),
            about,
            results::object(
                json!({ "type": "object", "required": ["goal"], "properties": properties }),
            ),
        )
    }

    async fn run_workflow(&self, caller: &Caller, arguments: Value) -> Reply<Report> {
        let new =
            serde_json::from_value(arguments).map_err(|why| Refusal::invalid(why.to_string()))?;
        let underway = self.0.begin(caller, new).await?;
        let id = underway.id.clone();
        _ = self.0.advance(underway).await;
        Ok(self.0.host.runs().report(&id)?)
    }
}

fn caller(context: &RequestContext<RoleServer>) -> &Caller {
    context
        .extensions
        .get::<Parts>()
        .and_then(|it| it.extensions.get())
        .expect("the guard has authenticated every request")
}

impl From<Refusal> for ErrorData {
    fn from(Refusal(status, why): Refusal) -> Self {
        if status.is_client_error() {
            Self::invalid_params(why, None)
        } else {
            Self::internal_error(why, None)
        }
    }
}
