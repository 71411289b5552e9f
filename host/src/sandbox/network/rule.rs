//! One entry of an allow-list.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::address::is_public;

/// Written `[METHOD,... ][SCHEME://]HOST[:PORT][/PATH]`, where the host may be `*.DOMAIN`, or the
/// whole address `*`. With no scheme it means HTTPS, and for a private address plain HTTP too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    /// Empty for any.
    methods: Vec<Method>,
    /// `None` for anywhere.
    place: Option<Place>,
}

#[derive(Clone, Debug, PartialEq)]
struct Place {
    scheme: Option<String>,
    host: Host,
    subdomains: bool,
    port: Option<u16>,
    /// With no trailing slash, so empty for the whole site.
    path: String,
}

impl HostRule {
    /// Whether `url` is plain HTTP, to a host that a rule could spell.
    pub(crate) fn can_name(url: &Url) -> bool {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && !url.host_str().is_some_and(|host| host.contains('*'))
    }

    /// The narrowest rule worth asking a person for: the origin, and for a read only reading.
    pub(crate) fn needed_for(method: &Method, url: &Url) -> Self {
        let host = url.host().expect("HTTP URLs have hosts").to_owned();
        let implied = url.scheme() == "https" || (is_local(&host) && url.port().is_some());
        let scheme = (!implied).then(|| url.scheme().into());
        let place =
            Place { scheme, host, subdomains: false, port: url.port(), path: String::new() };
        let methods = if is_read(method) { vec![Method::GET] } else { Vec::new() };
        Self { methods, place: Some(place) }
    }

    pub(crate) fn matches(&self, method: &Method, url: &Url) -> bool {
        let is = |method: &Method| self.methods.contains(method);
        (self.methods.is_empty() || is(method) || (method == Method::HEAD && is(&Method::GET)))
            && self.place.as_ref().is_none_or(|place| place.matches(url))
    }

    /// Whether this rule names `address` outright, as a private address must be.
    pub(crate) fn names(&self, address: SocketAddr) -> bool {
        self.place.as_ref().is_some_and(|place| {
            let same_host = match &place.host {
                Host::Domain(name) => name == "localhost" && address.ip().is_loopback(),
                host => ip(host) == Some(address.ip().to_canonical()),
            };
            same_host
                && place.port.map_or([80, 443].contains(&address.port()), |it| it == address.port())
        })
    }

    /// Whether a request that this rule allows could be one that `other` allows.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (Some(a), Some(b)) = (&self.place, &other.place) else { return true };
        a.host == b.host || a.has_host(&b.host) || b.has_host(&a.host)
    }

    /// The same address, for any method.
    pub(crate) fn for_any_method(&self) -> Self {
        Self { methods: Vec::new(), place: self.place.clone() }
    }

    /// The part of this rule that only reads, if it has one.
    pub(crate) fn for_reading(&self) -> Option<Self> {
        (self.methods.is_empty() || self.methods.contains(&Method::GET))
            .then(|| Self { methods: vec![Method::GET], place: self.place.clone() })
    }

    /// Whether it matches every host.
    pub fn is_anywhere(&self) -> bool {
        self.place.is_none()
    }

    /// Whether it names this machine or a private network.
    pub fn is_local(&self) -> bool {
        self.place.as_ref().is_some_and(|place| is_local(&place.host))
    }

    /// Whether it allows only GET and HEAD.
    pub fn only_reads(&self) -> bool {
        !self.methods.is_empty() && self.methods.iter().all(is_read)
    }
}

pub fn is_read(method: &Method) -> bool {
    matches!(*method, Method::GET | Method::HEAD)
}

fn ip(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(IpAddr::from(address).to_canonical()),
        Host::Domain(_) => None,
    }
}

fn is_local(host: &Host) -> bool {
    ip(host).map_or_else(|| host.to_string() == "localhost", |address| !is_public(address))
}

impl Place {
    fn matches(&self, url: &Url) -> bool {
        let scheme = match &self.scheme {
            Some(scheme) => scheme == url.scheme(),
            None => url.scheme() == "https" || is_local(&self.host),
        };
        let port =
            self.port.map_or(url.port().is_none(), |it| url.port_or_known_default() == Some(it));
        scheme
            && port
            && url.host().is_some_and(|host| self.has_host(&host.to_owned()))
            && self.has_path(url.path())
    }

    fn has_host(&self, host: &Host) -> bool {
        match (&self.host, host) {
            (Host::Domain(parent), Host::Domain(name)) if self.subdomains => {
                name.strip_suffix(parent).is_some_and(|rest| rest.len() > 1 && rest.ends_with('.'))
            }
            _ => self.host == *host,
        }
    }

    fn has_path(&self, path: &str) -> bool {
        // Servers disagree on whether these separate segments, so they could climb out.
        let unclear = |rest: &str| {
            let rest = rest.to_ascii_lowercase();
            ["%2f", "%5c", "%2e", "%25", "%3b", ";"].iter().any(|it| rest.contains(it))
        };
        self.path.is_empty()
            || (path.strip_prefix(&self.path))
                .is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !unclear(rest))
    }

    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = match text.split_once("://").filter(|(start, _)| !start.contains('/'))
        {
            Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
            None => (None, text),
        };
        let name = rest.strip_prefix("*.");
        let rest = name.unwrap_or(rest);
        let known_scheme = scheme.as_deref().is_none_or(|it| it == "http" || it == "https");
        if !known_scheme || rest.starts_with('/') || rest.contains(['*', '@', '?', '#', '\\']) {
            return None;
        }
        // A port is dropped when it is the scheme's default, so it takes both to see every one.
        let [http, https] =
            ["http", "https"].map(|scheme| Url::parse(&format!("{scheme}://{rest}")));
        let (http, https) = (http.ok()?, https.ok()?);
        let host = https.host()?.to_owned();
        let wildcard_fits = name.is_none() || https.domain().is_some_and(|it| it.contains('.'));
        let plain = !host.to_string().contains('*') && !https.path().contains('*');
        (wildcard_fits && plain).then(|| Self {
            scheme,
            host,
            subdomains: name.is_some(),
            port: https.port().or(http.port()),
            path: https.path().trim_end_matches('/').into(),
        })
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = || {
            let (methods, address) = text.trim().rsplit_once(' ').unwrap_or(("", text.trim()));
            let method = |name: &str| {
                let known = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
                known.iter().find(|it| it.eq_ignore_ascii_case(name))?.parse().ok()
            };
            let methods = methods.split([',', ' ']).filter(|name| !name.is_empty()).map(method);
            let place = if address == "*" { None } else { Some(Place::parse(address)?) };
            Some(Self { methods: methods.collect::<Option<_>>()?, place })
        };
        parsed().ok_or_else(|| {
            format!("`{text}` is not a host. Write it like `api.example.com`, `*.example.com`, `127.0.0.1:8080` or `GET https://example.com/docs`")
        })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.methods.is_empty() {
            write!(
                out,
                "{} ",
                self.methods.iter().map(Method::as_str).collect::<Vec<_>>().join(",")
            )?;
        }
        let Some(Place { scheme, host, subdomains, port, path }) = &self.place else {
            return write!(out, "*");
        };
        let scheme = scheme.as_ref().map_or_default(|scheme| format!("{scheme}://"));
        let port = port.map_or_default(|port| format!(":{port}"));
        write!(out, "{scheme}{}{host}{port}{path}", if *subdomains { "*." } else { "" })
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> String {
        rule.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(rule: &str, request: &str) -> bool {
        let (method, url) = request.split_once(' ').unwrap();
        rule.parse::<HostRule>().unwrap().matches(&method.parse().unwrap(), &url.parse().unwrap())
    }

    #[test]
    fn rules_match_whole_labels_schemes_ports_methods_and_paths() {
        for (rule, request, expected) in [
            ("example.com/web/https://a", "GET https://example.com/web/https://a/b", true),
            ("example.com", "POST https://EXAMPLE.com:443/a", true),
            ("example.com", "GET http://example.com/", false),
            ("example.com", "GET https://example.com:8443/", false),
            ("example.com", "GET https://example.com.evil.test/", false),
            ("example.com", "GET https://evilexample.com/", false),
            ("example.com", "GET https://www.example.com/", false),
            ("example.com", "GET https://example.com@evil.test/", false),
            ("bücher.example", "GET https://xn--bcher-kva.example/", true),
            ("*.example.com", "GET https://a.b.example.com/", true),
            ("*.example.com", "GET https://example.com/", false),
            ("*.example.com", "GET https://notexample.com/", false),
            ("127.0.0.1:80", "GET http://2130706433/", true),
            ("127.0.0.1", "GET http://127.0.0.1:81/", false),
            ("GET example.com", "HEAD https://example.com/", true),
            ("GET example.com", "DELETE https://example.com/", false),
            ("example.com/v1/", "GET https://example.com/v1/a?b=/../", true),
            ("example.com/v1", "GET https://example.com/v10", false),
            ("example.com/v1", "GET https://example.com/v1/../admin", false),
            ("example.com/v1", "GET https://example.com/v1/%2e%2e/admin", false),
            ("example.com/v1", "GET https://example.com/v1/..%2Fadmin", false),
            ("example.com/v1", "GET https://example.com/v1/..;/admin", false),
        ] {
            assert_eq!(allows(rule, request), expected, "{rule} and {request}");
        }
    }

    #[test]
    fn unclear_rules_are_rejected() {
        for rule in [
            "",
            "*.com",
            "a*.example.com",
            "ftp://a.b",
            "me@a.b",
            "a.b?x",
            "a.b c.d",
            "*.1.2.3.4",
            "*:80",
        ] {
            assert!(rule.parse::<HostRule>().is_err(), "{rule}");
        }
    }
}
