//! Checks each request and each redirect, and makes it on the guest's behalf.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use url::{Host, Url};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::address::is_public;
use super::credential::Scrubber;
use super::rule::is_read;
use super::{Clients, HostRule, Leave, NetworkRefusal};
use crate::sandbox::guest::{Policy, Refusal, Refusals};
use crate::sandbox::limits::mib;
use crate::text::excerpt;

const MOST_REDIRECTS: usize = 10;

type Io = Box<dyn Future<Output = Result<(), Error>> + Send>;

/// The network as one call sees it.
pub struct Broker(Arc<Session>);

struct Session {
    policy: Arc<Policy>,
    permits: Vec<HostRule>,
    clients: Arc<Clients>,
    refusals: Refusals,
    requests: AtomicU32,
    body_bytes: AtomicUsize,
    sent: AtomicBool,
    fetched: AtomicBool,
}

/// A request as the guest wrote it, still holding placeholders.
struct Hop {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
}

impl Broker {
    pub fn new(
        policy: Arc<Policy>,
        permits: Vec<HostRule>,
        clients: Arc<Clients>,
        refusals: Refusals,
    ) -> Self {
        let (requests, body_bytes, sent, fetched) = Default::default();
        Self(Arc::new(Session {
            policy,
            permits,
            clients,
            refusals,
            requests,
            body_bytes,
            sent,
            fetched,
        }))
    }

    pub fn has_fetched(&self) -> bool {
        self.0.fetched.load(SeqCst)
    }

    pub fn has_sent(&self) -> bool {
        self.0.sent.load(SeqCst)
    }
}

impl WasiHttpHooks for Broker {
    // A guest's timeouts are ignored: the call's own time limit covers every request.
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Io,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Io), Error>> + Send> {
        let session = self.0.clone();
        Box::new(async move {
            let response = session.exchange(request).await?;
            let body = |bytes| Full::new(bytes).map_err(Error::from).boxed_unsync();
            Ok((response.map(body), Box::new(async { Ok(()) }) as Io))
        })
    }

    fn set_host_header(&mut self) -> bool {
        false
    }
}

impl Session {
    async fn exchange(&self, request: Request<WasiBody>) -> Result<Response<Bytes>, Error> {
        let (head, body) = request.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let mut hop = Hop { method: head.method, url, headers: head.headers, body: Bytes::new() };
        self.admit(&hop)?;
        hop.body = self.collect(body).await?.into();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send(&hop).await?;
            if !hop.redirect(&response) {
                return Ok(response);
            }
            self.admit(&hop)?;
        }
        Err(Error::LoopDetected)
    }

    fn refuse(&self, refusal: NetworkRefusal) -> Error {
        self.refusals.note(Refusal::Network(refusal));
        Error::HttpRequestDenied
    }

    fn forbid(&self, what: impl Into<String>) -> Error {
        self.refuse(NetworkRefusal::Forbidden(what.into()))
    }

    fn admit(&self, Hop { method, url, headers, .. }: &Hop) -> Result<(), Error> {
        let (hosts, most) = (&self.policy.hosts, self.policy.limits.http_requests);
        if self.requests.fetch_add(1, SeqCst) >= most {
            return Err(self.forbid(format!("more than {most} requests (limits.http_requests)")));
        }
        if !HostRule::can_name(url) {
            return Err(self.forbid("a URL that is not plain HTTP, or that holds a user name"));
        }
        let overrides = ["x-http-method", "x-http-method-override", "x-method-override"];
        let overridden = overrides.iter().any(|name| headers.contains_key(*name));
        if overridden || matches!(*method, Method::CONNECT | Method::TRACE) {
            return Err(self.forbid("a tunnel, a trace, or a header that overrides the method"));
        }
        let any = |rules: &[HostRule]| rules.iter().any(|rule| rule.matches(method, url));
        let needed = HostRule::needed_for(method, url);
        let request = format!("{method} {}", excerpt(url.as_str(), 2000));
        if hosts.requested.as_deref().is_some_and(|requested| !any(requested)) {
            Err(self.refuse(NetworkRefusal::NotRequested { needed }))
        } else if any(&self.permits) {
            Ok(())
        } else if !any(&hosts.granted) {
            Err(self.refuse(NetworkRefusal::NotGranted { needed, request }))
        } else if hosts.leave == Leave::Nothing
            || (hosts.leave == Leave::Reading && !is_read(method))
        {
            Err(self.refuse(NetworkRefusal::NeedsPermit { needed, request }))
        } else {
            Ok(())
        }
    }

    /// The addresses of the host that are public, or that a rule names outright.
    async fn vet(&self, hop: &Hop) -> Result<Vec<SocketAddr>, Error> {
        let port = hop.url.port_or_known_default().expect("HTTP has default ports");
        let hosts = &self.policy.hosts;
        let host = hop.url.host().expect("HTTP URLs have hosts");
        let found: Vec<SocketAddr> = match host {
            Host::Ipv4(address) => vec![(address, port).into()],
            Host::Ipv6(address) => vec![(address, port).into()],
            Host::Domain(name) => match hosts.resolve.get(name) {
                Some(address) => vec![(*address, port).into()],
                None => tokio::net::lookup_host((name, port)).await.into_iter().flatten().collect(),
            },
        };
        let named = |address| hosts.granted.iter().chain(&self.permits).any(|it| it.names(address));
        let (allowed, private): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|address| is_public(address.ip()) || named(*address));
        match (allowed.is_empty(), private.first()) {
            (false, _) => Ok(allowed),
            (true, None) => Err(Error::DestinationNotFound),
            (true, Some(address)) => {
                let needed =
                    address.to_string().parse().map_err(|_| Error::DestinationIpProhibited)?;
                Err(self.refuse(NetworkRefusal::PrivateAddress { host: host.to_string(), needed }))
            }
        }
    }

    async fn send(&self, hop: &Hop) -> Result<Response<Bytes>, Error> {
        let (url, headers) = self.with_secrets(hop)?;
        let response = match &self.policy.hosts.canned {
            Some(canned) => {
                let answer = canned.answer(&hop.method, &url, &headers, &hop.body);
                answer.ok_or_else(|| {
                    self.forbid(format!("{}, which has no canned response", hop.url))
                })?
            }
            None => {
                let client = self.clients.pinned(&url, self.vet(hop).await?).map_err(transport)?;
                self.sent.fetch_or(!is_read(&hop.method), SeqCst);
                let mut request = client.request(hop.method.clone(), url).headers(headers);
                if !is_read(&hop.method) {
                    request = request.body(hop.body.clone());
                }
                request.send().await.map_err(transport)?.into()
            }
        };
        self.fetched.store(true, SeqCst);
        let (mut head, body) = response.into_parts();
        let mut body = self.collect(body.map_err(transport)).await?;

        let credentials = &self.policy.hosts.credentials;
        if !credentials.is_empty() {
            if head.headers.get(header::CONTENT_ENCODING).is_some_and(|it| it != "identity") {
                return Err(self.forbid("a compressed response, which could hide a secret"));
            }
            let scrubber = Scrubber::new(credentials);
            let clean =
                |name: &http::HeaderName| scrubber.scrub(name.as_ref()) == name.as_str().as_bytes();
            head.headers = (head.headers.iter().filter(|(name, _)| clean(name)))
                .filter_map(|(name, value)| {
                    Some((name.clone(), scrubber.scrub(value.as_bytes()).try_into().ok()?))
                })
                .collect();
            body = scrubber.scrub(&body);
            if hop.method != Method::HEAD {
                head.headers.insert(header::CONTENT_LENGTH, body.len().into());
            }
        }
        Ok(Response::from_parts(head, body.into()))
    }

    fn with_secrets(&self, hop: &Hop) -> Result<(Url, HeaderMap), Error> {
        let (mut url, mut headers) = (hop.url.clone(), hop.headers.clone());
        // The client works the length out, so a guest cannot make it disagree with the body.
        headers.remove(header::CONTENT_LENGTH);
        for credential in &self.policy.hosts.credentials {
            // Scrubbing cannot see a secret that comes back compressed or in slices.
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            headers.remove(header::RANGE);
            let mut used = false;
            for value in headers.values_mut() {
                if let Some(filled) = credential.fill_header(value) {
                    (*value, used) = (filled, true);
                }
            }
            if let Some(query) = url.query().and_then(|query| credential.fill_query(query)) {
                if !credential.in_query {
                    let name = &credential.name;
                    return Err(self.forbid(format!(
                        "the secret {name} in a URL, as it was not set with --in-query"
                    )));
                }
                url.set_query(Some(&query));
                used = true;
            }
            if used && !credential.hosts.iter().any(|rule| rule.matches(&hop.method, &hop.url)) {
                let (secret, host) = (credential.name.clone(), url.origin().ascii_serialization());
                return Err(self.refuse(NetworkRefusal::SecretNotBound { secret, host }));
            }
        }
        Ok((url, headers))
    }

    /// Bodies are held whole, for redirects and scrubbing, so their sum counts as memory.
    async fn collect(
        &self,
        body: impl http_body::Body<Data = Bytes, Error = Error>,
    ) -> Result<Vec<u8>, Error> {
        let limits = &self.policy.limits;
        let (mut body, mut bytes) = (std::pin::pin!(body), Vec::new());
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            if bytes.len() + data.len() > mib(limits.http_body_mib) {
                let limit = limits.http_body_mib;
                return Err(
                    self.forbid(format!("a body of more than {limit} MiB (limits.http_body_mib)"))
                );
            }
            if self.body_bytes.fetch_add(data.len(), SeqCst) > mib(limits.memory_mib) {
                let limit = limits.memory_mib;
                return Err(self.forbid(format!(
                    "bodies of more than {limit} MiB in all (limits.memory_mib)"
                )));
            }
            bytes.extend(data);
        }
        Ok(bytes)
    }
}

impl Hop {
    /// Becomes the request that `response` redirects to, if it does.
    fn redirect(&mut self, response: &Response<Bytes>) -> bool {
        let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
        let Some(next) = location.and_then(|it| self.url.join(it).ok()) else { return false };
        match response.status() {
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {}
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => {
                if self.method != Method::HEAD {
                    self.method = Method::GET;
                }
                self.headers.remove(header::CONTENT_TYPE);
            }
            _ => return false,
        }
        if next.origin() != self.url.origin() {
            // Any other header may be a credential.
            let harmless =
                [header::ACCEPT, header::ACCEPT_LANGUAGE, header::CONTENT_TYPE, header::USER_AGENT];
            let kept = harmless
                .into_iter()
                .filter_map(|name| Some((name.clone(), self.headers.remove(name)?)));
            self.headers = kept.collect();
        }
        self.url = next;
        true
    }
}

/// Only a code reaches the guest, as reqwest's messages hold the URL and so perhaps a secret.
fn transport(error: reqwest::Error) -> Error {
    if error.is_connect() { Error::DestinationUnavailable } else { Error::HttpProtocolError }
}
