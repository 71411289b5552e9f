//! Which addresses are on the public internet.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use url::{Host, Url};

/// The special-purpose ranges in IANA's registries. For IPv6, those inside global unicast.
#[rustfmt::skip]
const RESERVED: [&str; 20] = [
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
    "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",
    "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
    // Public by number, but it is a cloud machine's line to its own platform.
    "168.63.129.16/32",
    "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20", "2620:4f:8000::/48",
];

static RANGES: LazyLock<[IpNet; RESERVED.len()]> =
    LazyLock::new(|| RESERVED.map(|range| range.parse().expect("a valid range")));

/// Whether `url` plainly names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => url.domain() == Some("localhost"),
    }
}

/// Whether `url` plainly names this machine, or one on a private network.
pub fn is_local(url: &Url) -> bool {
    let zones = [".localhost", ".local", ".internal", ".lan", ".home.arpa", ".ts.net"];
    match url.host() {
        Some(Host::Ipv4(address)) => !is_public(address.into()),
        Some(Host::Ipv6(address)) => !is_public(address.into()),
        Some(Host::Domain(name)) => {
            !name.contains('.') || zones.iter().any(|it| name.ends_with(it))
        }
        None => false,
    }
}

/// Nothing travels in the clear, unless it never leaves this machine.
pub fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(IpAddr::V4((v6.to_bits() as u32).into()))
        }
        IpAddr::V6(v6) if v6.segments()[0] >> 13 != 0b001 => false,
        address => !RANGES.iter().any(|range| range.contains(&address)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(host: &str) -> bool {
        match Url::parse(&format!("http://{host}/")).unwrap().host().unwrap() {
            Host::Ipv4(address) => is_public(address.into()),
            Host::Ipv6(address) => is_public(address.into()),
            Host::Domain(name) => panic!("{name} was not read as an address"),
        }
    }

    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let hosts = "127.0.0.1 2130706433 0177.0.0.1 0x7f.1 127.1 0 10.1.2.3 172.31.0.1 192.168.0.1 \
            169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 [::1] [::] [::ffff:127.0.0.1] \
            [::127.0.0.1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] [fc00::1] [fe80::1] [2002:7f00:1::] \
            [2001::1] [ff02::1]";
        for host in hosts.split_whitespace() {
            assert!(!classify(host), "{host}");
        }
    }

    #[test]
    fn public_addresses_pass() {
        for host in
            ["11.0.0.1", "172.32.0.1", "[2400::1]", "[::ffff:11.0.0.1]", "[64:ff9b::11.0.0.1]"]
        {
            assert!(classify(host), "{host}");
        }
    }
}
