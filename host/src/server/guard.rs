//! What every request passes through. Tokens travel in a header and never in a cookie, so no
//! other site can make a browser send one.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use governor::{DefaultKeyedRateLimiter, Quota};

use super::Service;
use super::error::{Refusal, Reply};
use crate::mcp::bearer;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    service: Arc<Service>,
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
    /// By principal. All who have no valid token share the key "".
    rate: DefaultKeyedRateLimiter<String>,
}

impl Guard {
    pub fn new(service: &Arc<Service>, address: SocketAddr) -> Arc<Self> {
        let (settings, port) = (&service.settings.serve, address.port());
        let own = [address.to_string(), format!("localhost:{port}"), format!("127.0.0.1:{port}")];
        let hosts: Vec<_> = own.into_iter().chain(settings.hosts.clone()).collect();
        let origins = hosts
            .iter()
            .flat_map(|host| ["http", "https"].map(|scheme| format!("{scheme}://{host}")));
        let burst =
            settings.requests_per_second.saturating_mul(NonZeroU32::new(5).expect("not zero"));
        Arc::new(Self {
            service: service.clone(),
            origins: origins.chain(settings.origins.clone()).collect(),
            rate: DefaultKeyedRateLimiter::keyed(
                Quota::per_second(settings.requests_per_second).allow_burst(burst),
            ),
            hosts,
        })
    }

    /// A page on another site, or on a name that was made to point here, gets nothing.
    fn check_place(&self, headers: &HeaderMap) -> Reply<()> {
        let is_among = |value: &HeaderValue, known: &[String]| {
            known.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
        };
        let refuse = |why: &str| Err(Refusal(StatusCode::FORBIDDEN, why.into()));
        match (headers.get(header::HOST), headers.get(header::ORIGIN)) {
            (Some(host), _) if !is_among(host, &self.hosts) => {
                refuse("that Host is not this server's. Add it to serve.hosts")
            }
            (_, Some(origin)) if !is_among(origin, &self.origins) => {
                refuse("that Origin may not call this server. Add it to serve.origins")
            }
            _ => Ok(()),
        }
    }
}

pub async fn screen(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check_place(request.headers()) {
        Ok(()) => as_json(next.run(request).await).await,
        Err(refusal) => refusal.into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| {
        (header::HeaderName::from_static(name), HeaderValue::from_static(value))
    }));
    response
}

/// Axum's own refusals are plain text.
async fn as_json(response: Response) -> Response {
    if !response.status().is_client_error()
        || response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json")
    {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text =
        String::from_utf8_lossy(&axum::body::to_bytes(body, 1 << 16).await.unwrap_or_default())
            .into_owned();
    [header::CONTENT_TYPE, header::CONTENT_LENGTH]
        .iter()
        .for_each(|it| _ = head.headers.remove(it));
    (
        head.headers,
        Refusal(head.status, if text.is_empty() { head.status.to_string() } else { text }),
    )
        .into_response()
}

pub async fn authenticate(
    State(guard): State<Arc<Guard>>,
    mut request: Request,
    next: Next,
) -> Reply<Response> {
    let Service { host, settings, .. } = &*guard.service;
    let caller = host.authenticate(bearer(request.headers()).unwrap_or_default(), settings)?;
    if guard.rate.check_key(&caller.as_ref().map_or_default(|it| it.principal.clone())).is_err() {
        let refusal = Refusal(
            StatusCode::TOO_MANY_REQUESTS,
            "that is more than serve.requests_per_second".into(),
        );
        return Ok(([(header::RETRY_AFTER, "1")], refusal).into_response());
    }
    let Some(caller) = caller else {
        let refusal = Refusal(
            StatusCode::UNAUTHORIZED,
            "send a token from `tackroom token create`, as Authorization: Bearer TOKEN".into(),
        );
        return Ok(([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response());
    };
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}
