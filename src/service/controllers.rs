//! Hands each slurmctld its advice, and remembers which of them have asked.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::array_trials::Orders;
use super::settings::Settings;
use super::threads::lock;
use crate::advisor::{Ask, Feed};

/// Each asks twice a second.
const MEMORY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Controllers {
    feed: Mutex<Feed>,
    served: Mutex<BTreeMap<String, Instant>>,
    pub orders: Orders,
}

impl Controllers {
    pub fn answer(&self, uid: u32, query: &[u8], settings: &Settings) -> anyhow::Result<Vec<u8>> {
        // It holds every user's runs.
        ensure!(settings.seal.trusts(uid), "only root and SlurmUser may read the snapshot, not uid {uid}");
        let Ask { body, host, trials, .. } = serde_json::from_slice(query)?;
        self.orders.add(trials);
        let piece = lock(&self.feed).piece(&settings.config.service.state_dir, body)?;
        let mut served = lock(&self.served);
        served.retain(|_, at| at.elapsed() < MEMORY);
        served.insert(host.into(), Instant::now());
        Ok(piece)
    }

    /// The hosts that have taken advice within the last minute.
    pub fn advised(&self) -> Vec<String> {
        lock(&self.served).iter().filter(|(_, at)| at.elapsed() < MEMORY).map(|(host, _)| host.clone()).collect()
    }
}
