//! A run's journal as server-sent events. It reads the store, so it follows any process's work.

use std::time::Duration;

use anyhow::Result;
use axum::extract::{Path, Query};
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tackroom::{Record, Status};

use super::error::Reply;
use super::runs::Who;
use super::{Service, State};
use crate::mcp::bearer;

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
pub struct Since {
    /// The id of the last event that you have.
    after: Option<i64>,
}

pub async fn follow_run(
    service: State,
    caller: Who,
    Path(id): Path<String>,
    Query(since): Query<Since>,
    headers: HeaderMap,
) -> Reply<Response> {
    service.run(&caller, &id)?;
    let after = headers
        .get("last-event-id")
        .and_then(|it| it.to_str().ok()?.parse().ok())
        .or(since.after)
        .unwrap_or(0);
    let (closing, token) =
        (service.closing.clone(), bearer(&headers).unwrap_or_default().to_owned());
    let batches =
        stream::try_unfold((service, id, token, after), async |(service, id, token, after)| {
            let records = next(&service, &id, &token, after).await?;
            anyhow::Ok(
                records
                    .last()
                    .map(|it| it.seq)
                    .map(|last| (stream::iter(records).map(event), (service, id, token, last))),
            )
        });
    let events = batches.try_flatten().take_until(closing.cancelled_owned());
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

/// Nothing, once the run has ended or the token is revoked.
async fn next(service: &Service, run: &str, token: &str, after: i64) -> Result<Vec<Record>> {
    while service.host.authenticate(token, &service.settings)?.is_some() {
        let has_ended =
            matches!(service.host.runs().summary(run)?.status, Status::Done | Status::Failed);
        let records = service.host.runs().events_after(run, after)?;
        if has_ended || !records.is_empty() {
            return Ok(records);
        }
        tokio::time::sleep(INTERVAL).await;
    }
    Ok(Vec::new())
}

fn event(record: Record) -> Result<Event> {
    let mut data = json!(record);
    // What a rule hid from the run is for rules alone.
    data.as_object_mut().map(|fields| fields.shift_remove("unredacted"));
    Ok(Event::default().id(record.seq.to_string()).json_data(data)?)
}
