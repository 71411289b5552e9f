//! What went wrong with a request, whether to try again, and what to tell the user.

use std::error::Error;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::Endpoint;
use crate::text::excerpt;

const MOST_TRIES: u32 = 6;
/// A server that refuses connections is rarely about to come back.
const MOST_TRIES_TO_CONNECT: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_millis(400);
/// Longer than this, and the user is better off told.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub enum Trouble {
    Refused {
        status: StatusCode,
        body: String,
        retry_after: Option<Duration>,
    },
    Unreachable(String),
    /// The reply began and did not finish.
    Broken(String),
}

impl From<genai::Error> for Trouble {
    fn from(error: genai::Error) -> Self {
        match error {
            genai::Error::HttpError { status, body, headers, .. } => {
                Self::refusal(status, &headers, body)
            }
            genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(inner) => Self::from(*inner),
                Err(error) => {
                    let chain =
                        || std::iter::successors(Some(&*error as &dyn Error), |&it| it.source());
                    let cause = chain().last().map_or_default(ToString::to_string);
                    match chain()
                        .any(|it| it.downcast_ref().is_some_and(reqwest::Error::is_connect))
                    {
                        true => Self::Unreachable(cause),
                        false => Self::Broken(cause),
                    }
                }
            },
            genai::Error::ChatResponse { body, .. } => Self::Broken(body.to_string()),
            genai::Error::StreamParse { serde_error, .. } => Self::Broken(serde_error.to_string()),
            // Only the first line, since some errors go on to print the request.
            other => Self::Broken(other.to_string().lines().next().unwrap_or_default().into()),
        }
    }
}

impl From<reqwest::Error> for Trouble {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::Unreachable } else { Self::Broken };
        kind(anyhow::Error::new(error.without_url()).root_cause().to_string())
    }
}

impl Trouble {
    pub fn refusal(status: StatusCode, headers: &HeaderMap, body: String) -> Self {
        Self::Refused { status, body, retry_after: retry_after(headers) }
    }

    pub fn is_overflow(&self) -> bool {
        let signs = [
            "context length",
            "context_length",
            "context window",
            "context size",
            "too long",
            "maximum number of tokens",
            "too many tokens",
        ];
        match self {
            Self::Refused { status: StatusCode::PAYLOAD_TOO_LARGE, .. } => true,
            Self::Refused { status, .. } if is_passing(*status) => false,
            Self::Refused { body, .. } | Self::Broken(body) => {
                signs.iter().any(|sign| body.to_lowercase().contains(sign))
            }
            Self::Unreachable(_) => false,
        }
    }

    pub fn wait_before_retry(&self, failures: u32) -> Option<Duration> {
        let backoff = (FIRST_WAIT * 2u32.pow(failures - 1)).mul_f64(0.5 + fastrand::f64() / 2.0);
        let (most, wait) = match self {
            _ if self.is_out_of_credit() || self.is_overflow() => return None,
            Self::Refused { status, .. } if !is_passing(*status) => return None,
            Self::Refused { retry_after, .. } => (MOST_TRIES, retry_after.unwrap_or(backoff)),
            Self::Unreachable(_) => (MOST_TRIES_TO_CONNECT, backoff),
            Self::Broken(_) => (MOST_TRIES, backoff),
        };
        (failures < most && wait <= LONGEST_WAIT).then_some(wait)
    }

    fn is_out_of_credit(&self) -> bool {
        let signs =
            ["insufficient_quota", "spend limit", "spend_limit", "usage limits", "credit balance"];
        match self {
            Self::Refused { status: StatusCode::PAYMENT_REQUIRED, .. } => true,
            Self::Refused { body, retry_after: None, .. } | Self::Broken(body) => {
                signs.iter().any(|sign| body.contains(sign))
            }
            _ => false,
        }
    }

    pub fn summary(&self, endpoint: &Endpoint) -> String {
        let summary = match self {
            Self::Refused { status, body, .. } => {
                format!("HTTP {}: {}", status.as_u16(), message_in(body))
            }
            Self::Unreachable(cause) => cause.clone(),
            Self::Broken(cause) => message_in(cause),
        };
        let one_line = summary.split_whitespace().collect::<Vec<_>>().join(" ");
        excerpt(endpoint.without_key(&one_line).trim_end_matches(['.', ':']), 400).into()
    }

    pub fn advice(&self, endpoint: &Endpoint, tries: u32) -> String {
        let (server, why) = (endpoint.server(), self.summary(endpoint));
        let (key, name) = (endpoint.key_variable(), &endpoint.model);
        let mentions = |word: &str| why.to_lowercase().contains(word);
        match self {
            _ if self.is_out_of_credit() => format!(
                "The account behind {key} is out of credit ({why}); add some, or raise its limit"
            ),
            Self::Unreachable(_) => format!(
                "Nothing answers at {server} ({why}); start the server, or correct --base-url"
            ),
            Self::Refused { status, .. }
                if matches!(status.as_u16(), 401 | 403) || mentions("api key") =>
            {
                format!("{server} did not accept the key ({why}); check {key}")
            }
            Self::Refused { status, .. }
                if *status == StatusCode::NOT_FOUND || (mentions("model") && mentions("exist")) =>
            {
                format!(
                    "{server} does not know the model `{name}` ({why}); check --model and --base-url"
                )
            }
            _ if self.is_overflow() => {
                format!(
                    "The conversation is too long for {endpoint} ({why}); use a model with a larger context, or a smaller goal"
                )
            }
            Self::Refused { status, .. } if !is_passing(*status) => {
                format!(
                    "{server} rejected the request ({why}); check --base-url, and that `{name}` can call tools"
                )
            }
            Self::Refused { retry_after: Some(wait), .. } if *wait > LONGEST_WAIT => {
                format!(
                    "{server} asks for a wait of {} s ({why}); resume the run after that",
                    wait.as_secs()
                )
            }
            _ => format!("{server} failed {tries} times ({why}); resume the run when it is back"),
        }
    }
}

fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 409 | 429 | 500..)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name: &str, unit: f64| {
        Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok()
    };
    let date = || httpdate::parse_http_date(header("retry-after")?).ok();
    number("retry-after-ms", 0.001)
        .or_else(|| number("retry-after", 1.0))
        .or_else(|| Some(date()?.duration_since(SystemTime::now()).unwrap_or_default()))
}

/// The sentence inside a provider's error, wherever that provider puts it.
fn message_in(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/message", "/0/error/message", "/message", "/error"];
    places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(body).into()
}
