//! The way from the service's database to the submit hook's memory.

mod owners;
mod publisher;
mod snapshot;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock, TryLockError};

pub use self::publisher::{Publisher, carbon_factors};
use self::snapshot::JournalReader;
use crate::config::Config;
use crate::domain::advice::{Catalogue, Cluster, Question, Request, Verdict};

/// The partitions as the service last described them.
pub fn published_cluster(state_dir: &Path) -> io::Result<Cluster> {
    snapshot::cluster_stamp(state_dir).and_then(|_| snapshot::read_cluster(state_dir))
}

/// The submit hook's copy of what the service has published.
#[derive(Debug, Default)]
pub struct Advisor {
    /// Two copies, replaced one after the other, so that a submit always finds one that is not being written.
    known: [RwLock<Known>; 2],
    follower: Mutex<Follower>,
}

#[derive(Clone, Debug, Default)]
struct Known {
    catalogue: Arc<Catalogue>,
    /// None while the partitions are not known, and then there is no advice.
    cluster: Option<Arc<Cluster>>,
}

#[derive(Debug, Default)]
struct Follower {
    known: Known,
    journal: Option<JournalReader>,
    cluster_stamp: Option<(u64, i64, i64)>,
    /// What was last logged, so that a lasting fault is logged once.
    complaint: Option<String>,
}

impl Advisor {
    /// Takes in whatever is new in `state_dir`. For a thread of its own, a few times a second.
    pub fn refresh(&self, state_dir: &Path) {
        let mut follower = self.follower.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = follower.follow_cluster(state_dir).and(follower.follow_journal(state_dir));
        // Before the service's first start there is nothing to read, and nothing wrong.
        let complaint =
            outcome.err().filter(|error| error.kind() != io::ErrorKind::NotFound).map(|error| error.to_string());
        if let Some(new) = complaint.as_ref().filter(|_| complaint != follower.complaint) {
            log::warn!("cannot take advice from {}: {new}", state_dir.display());
        }
        follower.complaint = complaint;
        // Submits hold no reference past their lock, so the old catalogue is freed here and never by one of them.
        for copy in &self.known {
            let old =
                std::mem::replace(&mut *copy.write().unwrap_or_else(PoisonError::into_inner), follower.known.clone());
            drop(old);
        }
    }

    /// Reads memory only, and never waits for [`Advisor::refresh`].
    pub fn review(&self, request: &Request, config: &Config) -> Verdict {
        let free = self.known.iter().cycle().find_map(|copy| match copy.try_read() {
            Ok(known) => Some(known),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        });
        let Some(Known { catalogue, cluster: Some(cluster) }) = free.as_deref() else { return Verdict::default() };
        Question { request, catalogue, cluster, metric: &config.metric, advice: &config.advice }.verdict()
    }
}

impl Follower {
    fn follow_cluster(&mut self, state_dir: &Path) -> io::Result<()> {
        let stamp = snapshot::cluster_stamp(state_dir);
        if stamp.as_ref().is_ok_and(|&stamp| Some(stamp) == self.cluster_stamp) {
            return Ok(());
        }
        (self.known.cluster, self.cluster_stamp) = (None, None);
        let stamp = stamp?;
        self.known.cluster = Some(Arc::new(snapshot::read_cluster(state_dir)?));
        self.cluster_stamp = Some(stamp);
        Ok(())
    }

    fn follow_journal(&mut self, state_dir: &Path) -> io::Result<()> {
        let (journal, is_new) = match self.journal.take().filter(|journal| journal.is_current(state_dir)) {
            Some(journal) => (self.journal.insert(journal), false),
            None => (self.journal.insert(JournalReader::open(state_dir)?), true),
        };
        if !is_new && !journal.has_more() {
            return Ok(());
        }
        let mut update = Catalogue::clone(&self.known.catalogue).update();
        let outcome = journal.read(|entry| update.put(entry));
        if is_new && outcome.is_ok() {
            update.drop_the_rest();
        }
        self.known.catalogue = Arc::new(update.finish());
        outcome
    }
}
