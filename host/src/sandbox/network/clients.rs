//! HTTP clients that can connect only to addresses that have been vetted.

use std::collections::HashMap;
use std::net::SocketAddr;

use parking_lot::Mutex;
use reqwest::{Client, redirect};
use url::Url;

const MOST_CLIENTS: usize = 16;

/// One client for each origin and its addresses. A name is never resolved a second time, and a
/// pooled connection is reused only by a request that was allowed the same addresses.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<(url::Origin, Vec<SocketAddr>), Client>>);

impl Clients {
    pub fn pinned(&self, url: &Url, addresses: Vec<SocketAddr>) -> reqwest::Result<Client> {
        let key = (url.origin(), addresses);
        if let Some(client) = self.0.lock().get(&key) {
            return Ok(client.clone());
        }
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .retry(reqwest::retry::never())
            .pool_max_idle_per_host(2)
            .resolve_to_addrs(url.host_str().unwrap_or_default(), &key.1);
        if url.scheme() == "http" {
            // Loading the system's certificates takes longer than a local request.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build()?;
        let mut clients = self.0.lock();
        if clients.len() == MOST_CLIENTS {
            clients.clear();
        }
        clients.insert(key, client.clone());
        Ok(client)
    }
}
