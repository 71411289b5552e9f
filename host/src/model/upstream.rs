//! What all of a run's requests to one server share, so that its trouble does not become a storm.

use std::num::NonZeroU16;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// A server that fails half of the time is still ridden out.
const EARNED_BY_SUCCESS: f64 = 1.0;

/// The `[upstream]` table. It holds for each model server.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamSettings {
    /// Requests under way at once.
    pub at_once: NonZeroU16,
    /// Retries in hand. Each success earns one back.
    pub retries: u16,
}

impl Default for UpstreamSettings {
    fn default() -> Self {
        Self { at_once: NonZeroU16::new(8).expect("not zero"), retries: 30 }
    }
}

pub struct Upstream {
    slots: Semaphore,
    most_retries: f64,
    retries: Mutex<f64>,
    closed_until: Mutex<Instant>,
}

impl Upstream {
    pub fn new(UpstreamSettings { at_once, retries }: UpstreamSettings) -> Self {
        Self {
            slots: Semaphore::new(at_once.get().into()),
            most_retries: retries.into(),
            retries: Mutex::new(retries.into()),
            closed_until: Instant::now().into(),
        }
    }

    /// A request keeps its slot between tries, so a failing server meets no fresh ones.
    pub(super) async fn enter(&self) -> SemaphorePermit<'_> {
        self.slots.acquire().await.expect("it is never closed")
    }

    pub(super) async fn until_open(&self) {
        while let Some(until) = Some(self.reopens()).filter(|it| *it > Instant::now()) {
            tokio::time::sleep_until(until).await;
        }
    }

    fn reopens(&self) -> Instant {
        *self.closed_until.lock()
    }

    /// A server that asks one request to wait is asking them all.
    pub(super) fn close_for(&self, wait: Duration) {
        let mut until = self.closed_until.lock();
        *until = (*until).max(Instant::now() + wait);
    }

    pub(super) fn succeeded(&self) {
        let mut retries = self.retries.lock();
        *retries = self.most_retries.min(*retries + EARNED_BY_SUCCESS);
    }

    pub(super) fn take_retry(&self) -> bool {
        let mut retries = self.retries.lock();
        let has_one = *retries >= 1.0;
        *retries -= f64::from(has_one);
        has_one
    }
}
