//! What the submit hook knows of budgets. It refuses nothing on old news.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::lock;
use crate::domain::budget::Notices;
use crate::query::budgets::NOTICES;
use crate::wire::{Client, Named};

/// Longer than the time between two fetches, and shorter than one that hangs.
const LIFE: Duration = Duration::from_secs(3);
/// While no budget is near its end.
const BETWEEN_FETCHES: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Budgets {
    /// With the time at which they were asked for.
    latest: Mutex<Option<(Instant, Arc<Notices>)>>,
}

impl Budgets {
    /// For a thread of its own. A service that is down, or of an earlier release, has no notices.
    pub fn fetch(&self, client: &Client) {
        let asked = Instant::now();
        if lock(&self.latest)
            .as_ref()
            .is_some_and(|(last, notices)| notices.is_empty() && asked < *last + BETWEEN_FETCHES)
        {
            return;
        }
        let notices = client.ask(&Named { name: NOTICES, body: () }).unwrap_or_default();
        let old = lock(&self.latest).replace((asked, Arc::new(notices)));
        drop(old);
    }

    /// None where there is nothing to tell anyone.
    pub fn notices(&self) -> Option<Arc<Notices>> {
        let latest = lock(&self.latest);
        let (_, notices) = latest.as_ref().filter(|(asked, notices)| !notices.is_empty() && asked.elapsed() < LIFE)?;
        Some(notices.clone())
    }
}
