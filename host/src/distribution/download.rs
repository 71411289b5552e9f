//! Files over HTTPS.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{Stream, StreamExt};
use reqwest::{Client, redirect};
use url::Url;

use crate::error::usage;
use crate::sandbox::{Limits, is_loopback, is_secure};

/// For one download, clone or push.
pub const PATIENCE: Duration = Duration::from_secs(600);
const SIGNATURE_BYTES: usize = 16 << 10;

pub fn checked(url: Url) -> Result<Url> {
    match (is_secure(&url), url.username()) {
        (true, "") if url.password().is_none() => Ok(url),
        (true, _) => {
            Err(usage!("a source must hold no credentials, since it is stored and may be shared"))
        }
        _ => {
            Err(usage!("{url} is not a source. Use a path, or an https://, git or oci:// address"))
        }
    }
}

pub async fn file_and_signature(url: &Url, limits: &Limits) -> Result<(Vec<u8>, Option<String>)> {
    let from_here = is_loopback(url);
    let redirects = redirect::Policy::custom(move |hop| {
        let allowed = is_secure(hop.url()) && (from_here || !is_loopback(hop.url()));
        if allowed && hop.previous().len() < 10 {
            hop.follow()
        } else {
            hop.error("it redirects too often, or to an insecure address")
        }
    });
    let builder = Client::builder()
        .redirect(redirects)
        .timeout(PATIENCE)
        .read_timeout(Duration::from_secs(60))
        .user_agent("tackroom");
    let client = if from_here { builder.no_proxy() } else { builder }.build()?;
    let get = async |url: Url, most| {
        let body = client.get(url).send().await?.error_for_status()?.bytes_stream();
        collect(body, most, limits).await
    };

    let bytes = get(url.clone(), limits.component_bytes()).await?;
    let mut beside = url.clone();
    beside.set_path(&format!("{}.minisig", url.path()));
    Ok((bytes, get(beside, SIGNATURE_BYTES).await.ok().and_then(|it| String::from_utf8(it).ok())))
}

pub async fn collect<E: Into<anyhow::Error>>(
    body: impl Stream<Item = Result<bytes::Bytes, E>>,
    most: usize,
    limits: &Limits,
) -> Result<Vec<u8>> {
    let (mut body, mut bytes) = (std::pin::pin!(body), Vec::new());
    while let Some(chunk) = body.next().await {
        bytes.extend(chunk.map_err(Into::into)?);
        ensure!(bytes.len() <= most, limits.too_large());
    }
    Ok(bytes)
}
