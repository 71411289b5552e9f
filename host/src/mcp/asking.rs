//! Asking the person behind an MCP client to approve a call.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ElicitRequest, InputRequest, InputRequiredResult,
    ProtocolVersion, ServerRequest,
};
use rmcp::service::RequestContext;
use serde_json::{Value, json};
use tackroom::{Answer, CallReport, Question, Session, UsageError, is_invisible};

use super::results;

const KEY: &str = "approval";
/// Older ones can still be approved with `tackroom approve`.
const MOST_OPEN: usize = 256;

/// The calls whose clients are to come back with an answer, by a token that each can use once.
#[derive(Default)]
pub struct Asking(Mutex<VecDeque<(String, CallToolRequestParams, CallReport)>>);

impl Asking {
    /// Makes a call, or carries on with the one that `request` brings the answer for.
    pub async fn call(
        &self,
        session: &Session,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse> {
        let mut report = match &request.request_state {
            None => {
                session.call(&request.name, request.arguments.unwrap_or_default().into()).await?
            }
            Some(token) => {
                let waiting = self.take(token, &request)?;
                match request.input_responses.as_ref().and_then(|it| answer(it.get(KEY)?)) {
                    Some(answer) => session.answer(waiting, answer).await?,
                    None => return Ok(results::of_call(&waiting).into()),
                }
            }
        };
        while let Some((form, call)) = form(&report).filter(|_| shows_forms(context)) {
            if context.protocol_version().is_some_and(|it| it >= ProtocolVersion::V_2026_07_28) {
                let mut random = [0; 16];
                getrandom::fill(&mut random)?;
                let mut open = self.0.lock();
                open.truncate(MOST_OPEN - 1);
                open.push_front((hex::encode(random), call, report));
                let forms = [(KEY.into(), InputRequest::Elicitation(form))].into();
                return Ok(InputRequiredResult::new(Some(forms), Some(hex::encode(random))).into());
            }
            let reply = context.peer.send_request(ServerRequest::ElicitRequest(form)).await;
            let Some(answer) = reply.ok().and_then(|reply| answer(&json!(reply))) else { break };
            report = session.answer(report, answer).await?;
        }
        Ok(results::of_call(&report).into())
    }

    fn take(&self, token: &str, request: &CallToolRequestParams) -> Result<CallReport> {
        let mut open = self.0.lock();
        let place = open.iter().position(|(its, call, _)| {
            its == token
                && call.name == request.name
                && call.arguments == Some(request.arguments.clone().unwrap_or_default())
        });
        let found = place.and_then(|place| open.remove(place));
        Ok(found.context(UsageError("no such call waits for an answer".into()))?.2)
    }
}

fn shows_forms(context: &RequestContext<RoleServer>) -> bool {
    let elicitation = context.client_capabilities().and_then(|it| it.elicitation);
    elicitation.is_some_and(|it| it.form.is_some() || it.url.is_none())
}

/// A client can approve a call within its grants, and nothing that goes beyond them.
fn form(report: &CallReport) -> Option<(ElicitRequest, CallToolRequestParams)> {
    let Question::Call { tool, arguments, reason, widens: false, .. } =
        &report.run.as_ref()?.waiting.first()?.question
    else {
        return None;
    };
    let message =
        format!("Allow this call to {tool}? You are asked because {reason}.\n{arguments:#}");
    let spell = |c: char| {
        if is_invisible(c) && c != '\n' { c.escape_unicode().to_string() } else { c.into() }
    };
    let message: String = message.chars().map(spell).collect();
    let schema = json!({ "type": "object", "properties": {} });
    let params = json!({ "mode": "form", "message": message, "requestedSchema": schema });
    let mut call = CallToolRequestParams::new(tool.clone());
    call.arguments = arguments.as_object().cloned();
    Some((ElicitRequest::new(serde_json::from_value(params).expect("a valid form")), call))
}

/// A form that was only closed leaves the call waiting.
fn answer(reply: &Value) -> Option<Answer> {
    match reply["action"].as_str()? {
        "accept" => Some(Answer::Approve),
        "decline" => Some(Answer::Reject("in the MCP client".into())),
        _ => None,
    }
}
