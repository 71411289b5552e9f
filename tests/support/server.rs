//! An HTTP server on loopback whose answers come from a closure.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::Response;
use tokio::runtime::Runtime;

#[derive(Clone)]
pub struct Received {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    pub bytes: axum::body::Bytes,
}

pub struct Server {
    pub address: SocketAddr,
    received: Arc<Mutex<Vec<Received>>>,
    runtime: Option<Runtime>,
}

impl Server {
    /// `answer` may block.
    pub fn start(answer: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        let (answer, received) = (Arc::new(answer), Arc::<Mutex<Vec<Received>>>::default());
        let log = received.clone();
        let handle = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
            let request = Received {
                method: head.method.to_string(),
                path: head.uri.to_string(),
                headers: head.headers,
                body: String::from_utf8_lossy(&body).into(),
                bytes: body,
            };
            log.lock().unwrap().push(request.clone());
            tokio::task::spawn_blocking(move || answer(&request)).await.unwrap_or_else(|_| {
                // Not a status that is retried, so that a wrong script fails its test quickly.
                Response::builder().status(400).body("the script panicked".into()).unwrap()
            })
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            let listener =
                axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
            axum::serve(listener, axum::Router::new().fallback(handle)).await
        });
        Self { address, received, runtime: Some(runtime) }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

pub fn respond(
    status: u16,
    headers: &[(&str, &str)],
    body: impl Into<axum::body::Body>,
) -> Response {
    let response = headers
        .iter()
        .fold(Response::builder().status(status), |it, (name, value)| it.header(*name, *value));
    response.body(body.into()).unwrap()
}
