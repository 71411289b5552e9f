//! MCP over Streamable HTTP.

use anyhow::Result;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::serve::ListenerExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;
use tackroom::Digest;
use tokio::net::TcpListener;

use super::Server;

const BODY_BYTES: usize = 20 << 20;

/// Who may call.
pub struct Access {
    pub token: String,
    /// Beside the address that is listened on, and `localhost`.
    pub hosts: Vec<String>,
    /// Beside the server's own.
    pub origins: Vec<String>,
}

pub type HttpService<S> = StreamableHttpService<S, LocalSessionManager>;

pub fn http_service<S: rmcp::ServerHandler + Clone>(
    handler: S,
    hosts: Vec<String>,
    origins: Vec<String>,
) -> HttpService<S> {
    let config = StreamableHttpServerConfig::default()
        .with_allowed_hosts(hosts)
        .with_allowed_origins(origins)
        .with_max_request_body_bytes(BODY_BYTES);
    StreamableHttpService::new(
        move || Ok(handler.clone()),
        LocalSessionManager::default().into(),
        config,
    )
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

impl Server {
    pub async fn serve_http(
        self,
        listener: TcpListener,
        Access { token, mut hosts, mut origins }: Access,
    ) -> Result<()> {
        let address = listener.local_addr()?;
        let own = [address.to_string(), format!("localhost:{}", address.port())];
        origins.extend(own.iter().map(|host| format!("http://{host}")));
        hosts.extend(own);
        let service = http_service(self, hosts, origins);
        // Digests are compared, so that not even the token's length shows in the time taken.
        let expected = Digest::of(token.as_bytes());
        let require_token = move |request: Request, next: Next| async move {
            match bearer(request.headers())
                .is_some_and(|token| Digest::of(token.as_bytes()).0.ct_eq(&expected.0).into())
            {
                true => next.run(request).await,
                false => (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")])
                    .into_response(),
            }
        };
        let routes = axum::Router::new()
            .nest_service("/mcp", service)
            .layer(middleware::from_fn(require_token));
        Ok(axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), routes).await?)
    }
}
