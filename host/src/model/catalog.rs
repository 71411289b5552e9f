//! What is known of a model: its price, and the size of its context.

use serde::Deserialize;
use wildmatch::WildMatch;

use super::Endpoint;
use super::price::{Price, Prices};

/// `make prices` writes it. A line is a host, patterns for a model's names, and its [`Entry`].
const TABLE: &str = include_str!("catalog.tsv");

/// For a hosted model that is not in the table. Few cost more, so a cap is reached early, not late.
const UNKNOWN_PRICE: &str = r#"{"input": 15, "output": 75}"#;

/// A gateway passes these makers' models on under their own names.
const MAKERS: [&str; 5] = [
    "api.anthropic.com",
    "api.openai.com",
    "generativelanguage.googleapis.com",
    "api.deepseek.com",
    "api.moonshot.ai",
];

pub struct ModelInfo {
    /// `None` on a local server, which is free.
    pub price: Option<Price>,
    pub is_estimate: bool,
    pub context_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Entry {
    price: Price,
    context_tokens: Option<u64>,
}

impl ModelInfo {
    /// `own` are the user's prices, by `PROVIDER/NAME` or by the name alone.
    pub fn find(endpoint: &Endpoint, own: &Prices) -> Self {
        let name = endpoint.model.to_lowercase();
        // A gateway may put the maker in front of the name.
        let bare = name.rsplit('/').next().unwrap_or_default();
        let at_provider = endpoint.hosts().find_map(|host| look_up(host, &name));
        let may_cost = at_provider.is_some() || !endpoint.is_local() || has_closed_weights(bare);
        let mut makers = MAKERS.into_iter().filter(|_| may_cost);
        let entry = at_provider.or_else(|| makers.find_map(|host| look_up(host, bare)));
        let own = own.get(&endpoint.to_string()).or(own.get(&endpoint.model));
        let known = own.copied().or(entry.as_ref().map(|it| it.price));
        let is_estimate = known.is_none() && may_cost;
        let estimate = || serde_json::from_str(UNKNOWN_PRICE).expect("it is a price");
        Self {
            price: known.or_else(|| is_estimate.then(estimate)),
            is_estimate,
            context_tokens: entry.and_then(|it| it.context_tokens),
        }
    }
}

/// Nobody can run these locally, so a local server that offers one is a gateway.
fn has_closed_weights(name: &str) -> bool {
    let is_numbered = |series| {
        name.strip_prefix(series).is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    };
    is_numbered("gpt-")
        || is_numbered("o")
        || name.starts_with("claude-")
        || name.starts_with("gemini-")
}

fn look_up(host: &str, name: &str) -> Option<Entry> {
    let mut rows = TABLE
        .lines()
        .filter_map(|line| line.strip_prefix(host)?.strip_prefix('\t')?.split_once('\t'));
    let fits = |pattern: &str| match pattern.contains(['*', '?']) {
        true => WildMatch::new(pattern).matches(name),
        false => pattern == name,
    };
    let (_, entry) = rows.find(|(patterns, _)| patterns.split(' ').any(fits))?;
    Some(serde_json::from_str(entry).expect("the table is valid"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ModelChoice, Usage};

    /// For a million tokens of output.
    fn cost(model: &str, base_url: &str) -> (Option<f64>, bool) {
        let choice = ModelChoice {
            model: Some(model.into()),
            base_url: Some(base_url.into()),
            key_env: None,
        };
        let info = ModelInfo::find(&Endpoint::new(&choice).unwrap(), &Prices::new());
        let usage = Usage { output: 1_000_000, ..Usage::default() };
        (info.price.map(|it| it.of(usage)), info.is_estimate)
    }

    #[test]
    fn every_line_of_the_table_is_valid() {
        let entries =
            TABLE.lines().filter(|it| !it.starts_with('#')).map(|it| it.rsplit('\t').next());
        let entries: Vec<Entry> =
            entries.map(|it| serde_json::from_str(it.unwrap()).unwrap()).collect();
        assert!(entries.len() > 500);
    }

    #[test]
    fn hosted_models_always_cost_and_local_ones_never() {
        let (hosted, local) = ("https://gateway.example.com", "http://192.168.1.9:8080");
        assert_eq!(cost("compatible/brand-new", hosted), (Some(75.0), true));
        assert_eq!(cost("compatible/claude-haiku-4-5-20251001", hosted), (Some(5.0), false));
        assert_eq!(cost("compatible/claude-haiku-4-5", local), (Some(5.0), false));
        assert_eq!(
            cost("compatible/anthropic/claude-haiku-4.5", "https://openrouter.ai/api/v1"),
            (Some(5.0), false)
        );
        assert_eq!(cost("compatible/anthropic/claude-haiku-4-5", local), (Some(5.0), false));
        assert!(cost("compatible/o3", local).0.is_some());
        assert_eq!(cost("ollama/deepseek-r1", "http://localhost:11434"), (None, false));
        assert_eq!(cost("compatible/gpt-oss-20b", "http://gpu-box:8080"), (None, false));
    }
}
