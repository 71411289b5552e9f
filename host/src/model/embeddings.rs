//! Vectors for text, from any server that speaks OpenAI's embeddings format.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::json;

use super::trouble::Trouble;
use super::{Clients, Endpoint, ModelChoice};

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Embedder {
    endpoint: Endpoint,
    client: reqwest::Client,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    pub fn connect(choice: &ModelChoice, clients: &Clients) -> Result<Self> {
        let endpoint = Endpoint::new(choice).context("[memory.embeddings]")?;
        Ok(Self { client: clients.for_url(&endpoint.url)?, endpoint })
    }

    pub fn name(&self) -> String {
        self.endpoint.to_string()
    }

    /// One for each text, in order.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let mut failures = 0;
        let Reply { mut data } = loop {
            let trouble = match self.request(texts).await {
                Ok(reply) => break reply,
                Err(trouble) => trouble,
            };
            failures += 1;
            let gave_up = || {
                anyhow!(
                    "{} gave no embeddings ({})",
                    self.endpoint.server(),
                    trouble.summary(&self.endpoint)
                )
            };
            tokio::time::sleep(trouble.wait_before_retry(failures).ok_or_else(gave_up)?).await;
        };
        ensure!(
            data.len() == texts.len(),
            "{} gave {} embeddings for {} texts",
            self.endpoint.server(),
            data.len(),
            texts.len()
        );
        data.sort_by_key(|item| item.index);
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }

    async fn request(&self, texts: &[String]) -> Result<Reply, Trouble> {
        let request = self.endpoint.embeddings(&self.client).timeout(PATIENCE);
        let response =
            request.json(&json!({ "model": self.endpoint.model, "input": texts })).send().await?;
        match response.status() {
            status if status.is_success() => Ok(response.json().await?),
            status => {
                let headers = response.headers().clone();
                Err(Trouble::refusal(status, &headers, response.text().await?))
            }
        }
    }
}
