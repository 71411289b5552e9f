//! Model providers. Nothing outside this module knows of genai.

mod catalog;
mod clients;
mod embeddings;
mod meter;
mod price;
mod provider;
mod transcript;
mod trouble;
mod turn;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::StreamExt;
use genai::chat::{ChatOptions, ChatStreamEvent, StreamEnd};

pub use catalog::ModelInfo;
pub use clients::Clients;
pub use embeddings::Embedder;
pub use meter::Meter;
pub use price::Prices;
pub use provider::{Endpoint, ModelChoice, check_model};
pub use transcript::Transcript;
use trouble::Trouble;
pub use turn::{Part, Said, Turn, Usage};
pub use upstream::{Upstream, UpstreamSettings};

use crate::store::Digest;

/// The provider said that the conversation is too long for its model.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Overflow(String);

pub struct Model {
    endpoint: Endpoint,
    client: genai::Client,
    upstream: Arc<Upstream>,
    pub info: ModelInfo,
}

impl Model {
    pub fn connect(
        endpoint: Endpoint,
        clients: &Clients,
        upstream: Arc<Upstream>,
        prices: &Prices,
    ) -> Result<Self> {
        let client =
            genai::Client::builder().with_reqwest(clients.for_url(&endpoint.url)?).build()?;
        Ok(Self { client, info: ModelInfo::find(&endpoint, prices), endpoint, upstream })
    }

    /// `PROVIDER/NAME`.
    pub fn name(&self) -> String {
        self.endpoint.to_string()
    }

    /// The same for two requests only if a server could not tell them apart.
    pub fn digest(&self, transcript: &Transcript) -> Digest {
        let request = (
            self.endpoint.url.as_str(),
            self.name(),
            transcript.temperature,
            transcript.request(&self.endpoint),
        );
        Digest::of(&serde_json::to_vec(&request).expect("it is sent as JSON"))
    }

    /// The model's next turn. All retries happen here, and each is announced to `on_retry`.
    /// An error is one sentence that says what to do.
    pub async fn reply(
        &self,
        transcript: &Transcript,
        most_output: Option<u32>,
        meter: &Arc<Meter>,
        on_retry: impl Fn(&str, Duration) -> Result<()>,
    ) -> Result<Turn> {
        let options = ChatOptions { max_tokens: most_output, ..self.endpoint.options(transcript) }
            .with_raw_frame_sink_arc(meter.clone());
        let _slot = self.upstream.enter().await;
        let mut failures = 0;
        loop {
            self.upstream.until_open().await;
            let trouble = match self.stream(transcript, &options).await {
                Ok(end) => {
                    self.upstream.succeeded();
                    meter.clear();
                    return Ok(Turn::from_stream(end, &self.endpoint));
                }
                Err(trouble) => trouble,
            };
            failures += 1;
            let Some(wait) = trouble.wait_before_retry(failures) else {
                let advice = trouble.advice(&self.endpoint, failures);
                return Err(if trouble.is_overflow() {
                    Overflow(advice).into()
                } else {
                    anyhow!(advice)
                });
            };
            let why = trouble.summary(&self.endpoint);
            if !self.upstream.take_retry() {
                let server = self.endpoint.server();
                return Err(anyhow!(
                    "{server} has used up the retry budget ({why}); resume the run when it is back"
                ));
            }
            if matches!(trouble, Trouble::Refused { retry_after: Some(_), .. }) {
                self.upstream.close_for(wait);
            }
            on_retry(&why, wait)?;
            tokio::time::sleep(wait).await;
        }
    }

    async fn stream(
        &self,
        transcript: &Transcript,
        options: &ChatOptions,
    ) -> Result<StreamEnd, Trouble> {
        let (target, request) = (self.endpoint.target(), transcript.request(&self.endpoint));
        let mut events = self.client.exec_chat_stream(target, request, Some(options)).await?.stream;
        while let Some(event) = events.next().await {
            // Some adapters report an end even when the connection merely dropped.
            if let ChatStreamEvent::End(end) = event?
                && (end.captured_stop_reason.is_some()
                    || !self.endpoint.always_says_why_it_stopped())
            {
                return Ok(end);
            }
        }
        Err(Trouble::Broken("the reply broke off before its end".into()))
    }
}
