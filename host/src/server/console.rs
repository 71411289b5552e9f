//! The console's files, which are inside the binary.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::Service;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("console/", $name)))),*] };
}

const FILES: [(&str, &str); 16] = files![
    "index.html",
    "style.css",
    "icon.svg",
    "main.js",
    "api.js",
    "dom.js",
    "graph.js",
    "pager.js",
    "decision.js",
    "timeline.js",
    "inbox.js",
    "runs.js",
    "run.js",
    "skills.js",
    "costs.js",
    "memory.js"
];

pub fn routes() -> Router<Arc<Service>> {
    FILES.into_iter().fold(Router::new(), |routes, (name, text)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        routes.route(&format!("/{path}"), get(([(CONTENT_TYPE, kind)], text)))
    })
}
