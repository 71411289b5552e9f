//! Outgoing HTTP, the only way from a guest to the network.

mod address;
mod broker;
mod canned;
mod clients;
mod credential;
mod rule;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

pub use address::{is_local, is_loopback, is_secure};
pub use broker::Broker;
pub use canned::{Canned, CannedResponse};
pub use clients::Clients;
pub use credential::Credential;
pub use rule::HostRule;

/// Which granted requests need no permit.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Leave {
    #[default]
    Nothing,
    /// GET and HEAD.
    Reading,
    Sending,
}

/// Where a guest may send requests.
#[derive(Default)]
pub struct Hosts {
    /// `None` for a bare component, which gets whatever the user grants.
    pub requested: Option<Vec<HostRule>>,
    pub granted: Vec<HostRule>,
    pub leave: Leave,
    pub credentials: Vec<Credential>,
    /// Names that resolve without DNS.
    pub resolve: BTreeMap<String, IpAddr>,
    /// Answers in place of the network.
    pub canned: Option<Arc<Canned>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NetworkRefusal {
    /// `needed` is the rule that would allow the request.
    NotRequested {
        needed: HostRule,
    },
    NotGranted {
        needed: HostRule,
        request: String,
    },
    NeedsPermit {
        needed: HostRule,
        request: String,
    },
    PrivateAddress {
        host: String,
        needed: HostRule,
    },
    SecretNotBound {
        secret: String,
        host: String,
    },
    /// Nothing can be granted that would allow it.
    Forbidden(String),
}
