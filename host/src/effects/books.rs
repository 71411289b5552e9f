//! What a run keeps count of, across all of its contexts.

use super::{Budget, History, Log};
use crate::store::Digest;
use parking_lot::Mutex;
use serde_json::json;
use std::collections::HashSet;

pub struct Books {
    pub budget: Budget,
    pub history: History,
    pub log: Log,
    /// `None` unless the user has asked for it.
    pub cache: Option<ReplyCache>,
}

/// Which cached replies a run may use.
pub struct ReplyCache {
    pub principal: Option<String>,
    pub used: Mutex<HashSet<Digest>>,
}

impl ReplyCache {
    /// The key for a request, unless the run has made it before.
    pub fn first_use(&self, request: Digest) -> Option<Digest> {
        self.used
            .lock()
            .insert(request)
            .then(|| Digest::of(json!([request, self.principal]).to_string().as_bytes()))
    }
}
