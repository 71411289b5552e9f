//! A stand-in for the network, for a skill's own tests. Everything else about a request is real.

use std::collections::BTreeMap;

use http::{HeaderMap, Method, Response};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CannedResponse {
    /// Any, if left out.
    method: Option<String>,
    pub url: Url,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    body: String,
}

pub struct Canned {
    responses: Vec<CannedResponse>,
    requests: Mutex<Vec<Value>>,
}

impl Canned {
    pub fn new(responses: Vec<CannedResponse>) -> Self {
        Self { responses, requests: Mutex::default() }
    }

    /// What the servers would have received.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().clone()
    }

    pub(super) fn answer(
        &self,
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Response<reqwest::Body>> {
        let headers: Value = headers
            .iter()
            .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
            .collect();
        let body = String::from_utf8_lossy(body);
        self.requests.lock().push(
            json!({ "method": method.as_str(), "url": url, "headers": headers, "body": body }),
        );

        let fits = |it: &&CannedResponse| {
            it.url == *url
                && it.method.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(method.as_str()))
        };
        let canned = self.responses.iter().find(fits)?;
        let response = Response::builder().status(canned.status.unwrap_or(200));
        canned
            .headers
            .iter()
            .fold(response, |it, (name, value)| it.header(name, value))
            .body(canned.body.clone().into())
            .ok()
    }
}
