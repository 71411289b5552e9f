//! Which server a model name means, and how each provider wants to be addressed.

use std::fmt;

use anyhow::Result;
use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ReasoningEffort};
use genai::resolver::AuthData;
use genai::{Headers, ModelIden, ServiceTarget};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::Transcript;
use crate::error::{suggest, usage};

struct Provider {
    name: &'static str,
    adapter: AdapterKind,
    url: Option<&'static str>,
    /// Where its API is on a server that is given with no path.
    path: &'static str,
    key_variable: &'static str,
    needs_key: bool,
}

#[rustfmt::skip]
const PROVIDERS: [Provider; 6] = {
    use AdapterKind::*;
    [
        Provider { name: "anthropic", adapter: Anthropic, url: Some("https://api.anthropic.com"), path: "/v1/", key_variable: "ANTHROPIC_API_KEY", needs_key: true },
        Provider { name: "openai", adapter: OpenAIResp, url: Some("https://api.openai.com"), path: "/v1/", key_variable: "OPENAI_API_KEY", needs_key: true },
        Provider { name: "gemini", adapter: Gemini, url: Some("https://generativelanguage.googleapis.com"), path: "/v1beta/", key_variable: "GEMINI_API_KEY", needs_key: true },
        Provider { name: "deepseek", adapter: DeepSeek, url: Some("https://api.deepseek.com"), path: "/v1/", key_variable: "DEEPSEEK_API_KEY", needs_key: true },
        // genai's own Ollama adapter drops reasoning, and all but one result of a batch.
        Provider { name: "ollama", adapter: OpenAI, url: Some("http://localhost:11434"), path: "/v1/", key_variable: "OLLAMA_API_KEY", needs_key: false },
        Provider { name: "compatible", adapter: OpenAI, url: None, path: "/v1/", key_variable: "TACKROOM_API_KEY", needs_key: false },
    ]
};

/// A model as flags or settings give it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelChoice {
    /// `PROVIDER/NAME`.
    pub model: Option<String>,
    /// Where the provider's API is, if not in its usual place.
    pub base_url: Option<String>,
    /// The variable that holds its key, if not the usual one.
    pub key_env: Option<String>,
}

impl ModelChoice {
    /// For a replay, which calls none. Nothing can listen on port 0.
    pub(crate) fn nowhere() -> Self {
        Self {
            model: Some("compatible/none".into()),
            base_url: Some("http://127.0.0.1:0".into()),
            key_env: None,
        }
    }

    /// This choice, completed from `fallback`. An address is inherited only within a provider,
    /// so that one provider's key never goes to another's server.
    pub fn or(&self, fallback: &Self) -> Self {
        let provider = |choice: &Self| Some(choice.model.as_ref()?.split('/').next()?.to_owned());
        let same =
            provider(self).zip(provider(fallback)).is_none_or(|(ours, theirs)| ours == theirs);
        Self {
            model: self.model.clone().or_else(|| fallback.model.clone()),
            base_url: self.base_url.clone().or_else(|| fallback.base_url.clone().filter(|_| same)),
            key_env: self.key_env.clone().or_else(|| fallback.key_env.clone().filter(|_| same)),
        }
    }
}

pub struct Endpoint {
    provider: &'static Provider,
    pub(super) model: String,
    pub(super) url: Url,
    key: Option<String>,
    key_variable: String,
}

impl Endpoint {
    /// Checks the choice, and finds its key.
    pub fn new(choice: &ModelChoice) -> Result<Self> {
        let given = choice.model.as_ref().ok_or_else(|| {
            usage!(
                "no model is chosen. {}; or set TACKROOM_MODEL, or `model` in tackroom.toml",
                how_to_choose()
            )
        })?;
        let (provider, model) = split(given)?;

        let url = choice.base_url.as_deref().or(provider.url);
        let url = url.ok_or_else(|| {
            usage!("`{given}` needs the address of its server. Pass --base-url URL")
        })?;
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = parsed
            .ok_or_else(|| usage!("the base URL `{url}` must start with https:// or http://"))?;
        if url.password().is_some() || !url.username().is_empty() {
            return Err(usage!(
                "the base URL must hold no credentials. Put the key in {}",
                provider.key_variable
            ));
        }
        let path = match url.path().trim_end_matches('/') {
            "" => provider.path.into(),
            path => format!("{path}/"),
        };
        url.set_path(&path);

        let key_variable = choice.key_env.clone().unwrap_or(provider.key_variable.into());
        let key = std::env::var(&key_variable).map(|key| key.trim().to_owned());
        let key = key.ok().filter(|key| !key.is_empty());
        if key.is_none() && (provider.needs_key || choice.key_env.is_some()) {
            return Err(usage!("`{given}` needs a key. Set {key_variable}"));
        }
        Ok(Self { provider, model: model.into(), url, key, key_variable })
    }

    /// Where its models are priced: its own host, or the provider's if that has been moved.
    pub(super) fn hosts(&self) -> impl Iterator<Item = &str> {
        let usual = self.provider.url.map(|url| url.trim_prefix("https://"));
        self.url.host_str().into_iter().chain(usual)
    }

    /// It is on this machine or its network.
    pub fn is_local(&self) -> bool {
        crate::sandbox::is_local(&self.url)
    }

    pub fn server(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub(super) fn adapter(&self) -> AdapterKind {
        self.provider.adapter
    }

    pub(super) fn key_variable(&self) -> &str {
        &self.key_variable
    }

    pub(super) fn always_says_why_it_stopped(&self) -> bool {
        matches!(self.adapter(), AdapterKind::OpenAIResp | AdapterKind::Gemini)
    }

    /// Servers quote the key in their complaints.
    pub(super) fn without_key(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.into(), |key| text.replace(key, "[key]"))
    }

    pub(super) fn target(&self) -> ServiceTarget {
        let auth = match (&self.key, self.adapter()) {
            // genai has no other way to leave the key out.
            (None, AdapterKind::OpenAI) => {
                let mut url = self.url.join("chat/completions").expect("a relative path");
                url.set_query(self.url.query());
                AuthData::RequestOverride { url: url.into(), headers: Headers::default() }
            }
            _ => AuthData::Key(self.key.clone().unwrap_or_default()),
        };
        let endpoint = genai::resolver::Endpoint::from_owned(self.url.as_str());
        ServiceTarget { endpoint, auth, model: ModelIden::new(self.adapter(), self.model.as_str()) }
    }

    pub(super) fn embeddings(&self, client: &reqwest::Client) -> reqwest::RequestBuilder {
        let path =
            if self.adapter() == AdapterKind::Gemini { "openai/embeddings" } else { "embeddings" };
        let mut url = self.url.join(path).expect("a relative path");
        url.set_query(self.url.query());
        self.key.iter().fold(client.post(url), reqwest::RequestBuilder::bearer_auth)
    }

    pub(super) fn options(&self, transcript: &Transcript) -> ChatOptions {
        let options = ChatOptions { temperature: transcript.temperature, ..ChatOptions::default() }
            .with_capture_usage(true)
            .with_capture_content(true)
            .with_capture_tool_calls(true)
            .with_capture_reasoning_content(true);
        match self.adapter() {
            // Without a key genai asks newer models for explicit caching, and marks nothing.
            AdapterKind::OpenAIResp => options.with_prompt_cache_key(&transcript.cache_key),
            // A budget is not sent, and stops genai from reading `-max` in `qwen-max` as an effort.
            AdapterKind::OpenAI => ChatOptions {
                extra_body: transcript
                    .chat_messages_with_reasoning()
                    .map(|it| json!({ "messages": it })),
                ..options.with_reasoning_effort(ReasoningEffort::Budget(0))
            },
            _ => options,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.provider.name, self.model)
    }
}

/// Fails unless `name` is `PROVIDER/NAME`, with a provider that is known.
pub fn check_model(name: &str) -> Result<()> {
    split(name).map(drop)
}

fn split(given: &str) -> Result<(&'static Provider, &str)> {
    let (prefix, model) = given.split_once('/').filter(|it| !it.1.is_empty()).unwrap_or(("", ""));
    let provider = PROVIDERS.iter().find(|provider| provider.name == prefix).ok_or_else(|| {
        let nearest = suggest(prefix, PROVIDERS.iter().map(|it| it.name));
        usage!("`{given}` is not a model.{nearest} {}", how_to_choose())
    })?;
    Ok((provider, model))
}

fn how_to_choose() -> String {
    let names = PROVIDERS.each_ref().map(|provider| provider.name);
    format!("Pass --model PROVIDER/NAME, where PROVIDER is one of {}", names.join(", "))
}
