//! Groups of flags that several commands take.

use clap::Args;
use std::path::PathBuf;
use tackroom::{Amount, ModelChoice, OnAsk, Overrides};

#[derive(Args)]
pub struct Choice {
    /// anthropic, openai, gemini, deepseek, ollama or compatible, then a slash and the model
    #[arg(long, env = "TACKROOM_MODEL", value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// Where the provider's API is
    #[arg(long, env = "TACKROOM_BASE_URL", value_name = "URL")]
    base_url: Option<String>,
}

impl From<Choice> for ModelChoice {
    fn from(Choice { model, base_url }: Choice) -> Self {
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        Self { model: given(model), base_url: given(base_url), key_env: None }
    }
}

#[derive(Args)]
pub struct Acting {
    /// Who to act for. Their role bounds what may be called
    #[arg(long, env = "TACKROOM_PRINCIPAL", value_name = "NAME")]
    principal: Option<String>,
    /// What to do when a person is needed [default: wait]
    #[arg(long, value_name = "WHAT")]
    on_ask: Option<OnAsk>,
}

impl From<Acting> for Overrides {
    fn from(Acting { principal, on_ask }: Acting) -> Self {
        Self { principal, on_ask, ..Self::default() }
    }
}

#[derive(Args)]
pub struct Spending {
    /// The most tokens for the whole run [default: 20000000]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u64>,
    /// The most US dollars for the whole run [default: 25]
    #[arg(long, value_name = "USD", value_parser = number::<Amount>)]
    pub max_cost: Option<Amount>,
    /// Answer a request that has been made before from the cache, for nothing
    #[arg(long)]
    cache: bool,
}

impl From<Spending> for Overrides {
    fn from(Spending { max_tokens, max_cost, cache }: Spending) -> Self {
        Self { max_tokens, max_cost, cache: cache.then_some(true), ..Self::default() }
    }
}

#[derive(Args)]
pub struct Changes {
    /// Use this model from here on
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// Use this address from here on
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// What to do from here on when a person is needed
    #[arg(long, value_name = "WHAT")]
    on_ask: Option<OnAsk>,
    #[command(flatten)]
    spending: Spending,
}

impl Changes {
    pub fn has_any(&self) -> bool {
        self.model.is_some() || self.base_url.is_some()
    }
}

impl From<Changes> for Overrides {
    fn from(Changes { model, base_url, on_ask, spending }: Changes) -> Self {
        Self { model: ModelChoice { model, base_url, key_env: None }, on_ask, ..spending.into() }
    }
}

#[derive(Args)]
pub struct RunName {
    /// A run's id, the start of it, or `last`, for the newest in the workspace
    pub run: String,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Which {
    #[command(flatten)]
    pub run: RunName,
    /// Which one, when the run waits for several things [default: the first that fits]
    #[arg(long, value_name = "N")]
    pub item: Option<usize>,
}

#[derive(Args)]
pub struct Place {
    /// The project's folder
    #[arg(long, env = "TACKROOM_WORKSPACE", value_name = "DIR", default_value = ".")]
    pub workspace: PathBuf,
}

pub fn number<T: TryFrom<f64, Error = &'static str>>(text: &str) -> Result<T, String> {
    Ok(text.parse::<f64>().map_err(|error| error.to_string())?.try_into()?)
}
