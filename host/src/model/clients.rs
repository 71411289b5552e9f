//! Connections to model servers, which all runs in a process share.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use reqwest::Client;
use url::{Origin, Url};

/// A model may think for minutes before its first word.
const SILENCE: Duration = Duration::from_secs(600);
const CONNECTING: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Clients(Mutex<HashMap<Origin, Client>>);

impl Clients {
    pub fn for_url(&self, url: &Url) -> Result<Client> {
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(&url.origin()) {
            return Ok(client.clone());
        }
        // A redirect would carry the key along to wherever it points.
        let mut http = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECTING)
            .read_timeout(SILENCE);
        if crate::sandbox::is_loopback(url) {
            http = http.no_proxy();
            if url.scheme() == "http" {
                // Loading the system's certificates takes longer than a local request.
                http = http.tls_certs_only([]);
            }
        }
        Ok(clients.entry(url.origin()).or_insert(http.build()?).clone())
    }
}
