//! A session's tools, served over MCP.

mod asking;
mod http;
pub mod results;
mod stdio;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tackroom::{Session, UsageError};
use tokio::sync::watch;

pub use asking::Asking;
pub use http::{Access, HttpService, bearer, http_service};

const WATCH_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Server {
    session: Arc<Session>,
    asking: Arc<asking::Asking>,
    /// The `SKILL.md` skills, sent anew whenever the tools may have changed.
    briefing: watch::Receiver<Option<String>>,
}

impl Server {
    pub async fn start(session: Session) -> Result<Self> {
        let mut seen = session.revision()?;
        let (changes, briefing) = watch::channel(session.briefing().await?);
        let server = Self { session: Arc::new(session), asking: Arc::default(), briefing };
        let session = server.session.clone();
        // Calls see a change at once by themselves. This tells clients, and frees what is unloaded.
        tokio::spawn(async move {
            while !changes.is_closed() {
                tokio::time::sleep(WATCH_INTERVAL).await;
                if let Some(revision) = session.revision().ok().filter(|now| *now != seen)
                    && let Ok(briefing) = session.briefing().await
                {
                    changes.send_replace(briefing);
                    seen = revision;
                }
            }
        });
        Ok(server)
    }

    fn changes(&self) -> watch::Receiver<Option<String>> {
        let mut changes = self.briefing.clone();
        changes.mark_unchanged();
        changes
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        );
        info.server_info = Implementation::new("tackroom", env!("CARGO_PKG_VERSION"));
        info.instructions = self.briefing.borrow().clone();
        info
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params("there is only one page", None));
        }
        let tools = self.session.tools().await.map_err(protocol_error)?;
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(results::tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = self.asking.call(&self.session, request, &context);
        // Dropping a call stops its guest, and drops its changes.
        let response = context
            .ct
            .run_until_cancelled(call)
            .await
            .ok_or_else(|| ErrorData::internal_error("cancelled", None))?;
        response.map_err(protocol_error)
    }

    // Under the older handshake, notices go to every client.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.changes();
        tokio::spawn(async move {
            while changes.changed().await.is_ok()
                && context.peer.notify_tool_list_changed().await.is_ok()
            {}
        });
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.changes();
        let telling = async {
            while changes.changed().await.is_ok() {
                // This fails when the client did not ask for these, which is no reason to hang up.
                _ = context.sink().notify_tool_list_changed().await;
            }
        };
        context.request_context().ct.run_until_cancelled(telling).await;
        Ok(())
    }
}

fn protocol_error(error: anyhow::Error) -> ErrorData {
    let kind = if error.is::<UsageError>() {
        ErrorData::invalid_params
    } else {
        ErrorData::internal_error
    };
    kind(format!("{error:#}"), None)
}
