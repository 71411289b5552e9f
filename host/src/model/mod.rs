//! Model providers. Nothing outside this module knows of genai.

mod provider;
mod transcript;
mod trouble;

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::StreamExt;
use genai::chat::{ChatOptions, ChatStreamEvent, StreamEnd};

pub use provider::{Endpoint, ModelChoice};
pub use transcript::{Part, Said, Transcript, Turn, Usage};
use trouble::Trouble;

/// A model may think for minutes before its first word.
const SILENCE: Duration = Duration::from_secs(600);
const CONNECTING: Duration = Duration::from_secs(15);

pub struct Model {
    endpoint: Endpoint,
    client: genai::Client,
}

impl Model {
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        // A redirect would carry the key along to wherever it points.
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECTING)
            .read_timeout(SILENCE);
        if crate::sandbox::is_loopback(&endpoint.url) {
            http = http.no_proxy();
            if endpoint.url.scheme() == "http" {
                // Loading the system's certificates takes longer than a local request.
                http = http.tls_certs_only([]);
            }
        }
        Ok(Self { client: genai::Client::builder().with_reqwest(http.build()?).build()?, endpoint })
    }

    /// `PROVIDER/NAME`.
    pub fn name(&self) -> String {
        self.endpoint.to_string()
    }

    /// The model's next turn. All retries happen here, and each is announced to `on_retry`.
    /// An error is one sentence that says what to do.
    pub async fn reply(
        &self,
        transcript: &Transcript,
        on_retry: impl Fn(&str, Duration) -> Result<()>,
    ) -> Result<Turn> {
        let options = self.endpoint.options(transcript);
        let mut failures = 0;
        loop {
            let trouble = match self.stream(transcript, &options).await {
                Ok(end) => return Ok(Turn::from_stream(end, &self.endpoint)),
                Err(trouble) => trouble,
            };
            failures += 1;
            let Some(wait) = trouble.wait_before_retry(failures) else {
                return Err(anyhow!(trouble.advice(&self.endpoint, failures)));
            };
            on_retry(&trouble.summary(&self.endpoint), wait)?;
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
