//! Why a request was not served.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tackroom::{Ability, Caller, UsageError};

pub type Reply<T> = Result<T, Refusal>;

pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn invalid(why: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, why.into())
    }

    pub fn missing(what: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }

    /// The run is not, or is no longer, in a state that allows it.
    pub fn conflict(error: anyhow::Error) -> Self {
        Self(StatusCode::CONFLICT, format!("{error:#}"))
    }
}

pub fn allow(is_allowed: bool, what: &str) -> Reply<()> {
    is_allowed.ok_or_else(|| Refusal(StatusCode::FORBIDDEN, format!("your role may not {what}")))
}

pub fn require(caller: &Caller, ability: Ability) -> Reply<()> {
    allow(caller.may.contains(&ability), &ability.to_string())
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let is_theirs = error.chain().any(|cause| cause.is::<UsageError>());
        Self(
            if is_theirs { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR },
            format!("{error:#}"),
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
