//! MCP over Streamable HTTP.

use anyhow::Result;
use axum::extract::Request;
use axum::http::{StatusCode, header};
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
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(hosts)
            .with_allowed_origins(origins)
            .with_max_request_body_bytes(BODY_BYTES);
        let service = StreamableHttpService::new(
            move || Ok(self.clone()),
            LocalSessionManager::default().into(),
            config,
        );

        // Digests are compared, so that not even the token's length shows in the time taken.
        let expected = Digest::of(token.as_bytes());
        let require_token = move |request: Request, next: Next| async move {
            let given = request
                .headers()
                .get(header::AUTHORIZATION)
                .and_then(|it| it.to_str().ok()?.split_once(' '));
            let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            match given
                .is_some_and(|(_, token)| Digest::of(token.as_bytes()).0.ct_eq(&expected.0).into())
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
