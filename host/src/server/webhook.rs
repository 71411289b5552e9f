//! Announces each run that waits or ends, whichever process advanced it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use serde_json::json;
use tackroom::{Event, Record};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Service;

const INTERVAL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(5);
/// In seconds, before each try.
const WAITS: [u64; 4] = [0, 1, 4, 15];

pub struct Announcing(CancellationToken, Option<JoinHandle<()>>);

impl Announcing {
    /// Gives the last announcements a moment to go out.
    pub async fn finish(self) {
        self.0.cancel();
        if let Some(task) = self.1 {
            _ = tokio::time::timeout(PATIENCE, task).await;
        }
    }
}

pub fn start(service: &Arc<Service>) -> Result<Announcing> {
    let (settings, stop) = (&service.settings.serve, CancellationToken::new());
    let Some(url) = &settings.webhook else { return Ok(Announcing(stop, None)) };
    let token = settings
        .webhook_token_env
        .as_ref()
        .map(|name| std::env::var(name).with_context(|| format!("the webhook needs {name}")))
        .transpose()?;
    let client = reqwest::Client::builder()
        .timeout(PATIENCE)
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    let request = token.iter().fold(client.post(url.clone()), reqwest::RequestBuilder::bearer_auth);
    let (service, request, stopping) = (service.clone(), Arc::new(request), stop.clone());
    let (mut after, _) = service.host.runs().stops_after(i64::MAX)?;
    let task = tokio::spawn(async move {
        // One that is tried again delays only the later ones about the same run.
        let (announcements, mut latest) = (TaskTracker::new(), HashMap::<_, JoinHandle<()>>::new());
        while !announcements.is_closed() {
            if stopping.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_none() {
                announcements.close();
            }
            let stops;
            (after, stops) = service.host.runs().stops_after(after).unwrap_or((after, Vec::new()));
            for (run, record) in stops {
                let (service, request) = (service.clone(), request.clone());
                let (earlier, key) = (OptionFuture::from(latest.remove(&run)), run.clone());
                let announcement = announcements.spawn(async move {
                    earlier.await;
                    if let Err(error) = announce(&service, &request, &run, record).await {
                        (service.warn)(&format!(
                            "the webhook was not told of run {run}: {error:#}"
                        ));
                    }
                });
                latest.insert(key, announcement);
            }
            latest.retain(|_, it| !it.is_finished());
        }
        announcements.wait().await;
    });
    Ok(Announcing(stop, Some(task)))
}

/// It says no more than a list of runs does, so that the receiver needs a token to learn the rest.
async fn announce(
    service: &Service,
    request: &reqwest::RequestBuilder,
    run: &str,
    record: Record,
) -> Result<()> {
    let run = service.host.runs().summary(run)?;
    let (Event::Stopped(stopped), true) = (record.event, service.is_ours(&run)) else {
        return Ok(());
    };
    let waiting: Vec<_> = stopped
        .waiting
        .iter()
        .map(|it| json!({ "item": it.item, "kind": json!(it)["kind"] }))
        .collect();
    let body = json!({ "event": record.seq, "id": run.id, "status": stopped.status, "goal": run.goal, "principal": run.principal, "waiting": waiting });
    let mut result = Ok(());
    for wait in WAITS {
        tokio::time::sleep(Duration::from_secs(wait)).await;
        let sent = request.try_clone().expect("it has no body yet").json(&body).send().await;
        result = sent
            .and_then(reqwest::Response::error_for_status)
            .map(drop)
            .map_err(reqwest::Error::without_url);
        if result.is_ok() {
            break;
        }
    }
    Ok(result?)
}
