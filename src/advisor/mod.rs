//! The way from the service's database to the submit hook's memory.

mod feed;
mod follower;
mod owners;
mod publisher;
mod snapshot;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError, RwLock, TryLockError};
use std::time::Instant;

pub(crate) use self::feed::{Ask, Feed};
use self::follower::{Follower, Known, Source};
pub use self::publisher::{Publisher, carbon_factors};
use crate::config::Config;
use crate::domain::advice::autotune::{Choice, Turns};
use crate::domain::advice::{ArrayTrial, Catalogue, Cluster, Offers, Question, Request, Verdict};
use crate::domain::tags::{JobNames, SiteRule, site_tags};
use crate::wire::{Client, WireError};

/// The partitions as the service last described them.
pub fn published_cluster(state_dir: &Path) -> io::Result<Cluster> {
    let (_, life) = snapshot::cluster_stamp(state_dir)?;
    if life.is_zero() { Err(snapshot::stale()) } else { snapshot::decode(&snapshot::cluster_bytes(state_dir)?) }
}

/// The submit hook's copy of what the service has published.
#[derive(Debug, Default)]
pub struct Advisor {
    /// Two copies, replaced one after the other, so that a submit always finds one that is not being written.
    known: [RwLock<Known>; 2],
    follower: Mutex<Follower>,
    files: Mutex<Feed>,
    offers: Offers,
    turns: Turns,
    nothing: Catalogue,
    /// For the service, with the next fetch.
    trials: Mutex<Vec<ArrayTrial>>,
}

impl Advisor {
    /// Takes in whatever is new in `state_dir`, for a program on the service's host.
    pub fn refresh(&self, state_dir: &Path) {
        self.follow(&mut |had| self.files.lock().unwrap_or_else(PoisonError::into_inner).piece(state_dir, had));
    }

    /// Takes in whatever is new at the service, in the name of `host`. For a thread of its own, since it may wait.
    pub(crate) fn fetch(&self, client: &Client, host: &str) {
        self.follow(&mut |body| {
            let trials = std::mem::take(&mut *self.trials.lock().unwrap_or_else(PoisonError::into_inner));
            client.ask_for_bytes(&Ask { name: Ask::NAME, body, host, trials }, feed::MAX_BYTES).map_err(|error| {
                let is_away = matches!(error, WireError::Unreachable { .. } | WireError::Munge(_));
                let kind = if is_away { io::ErrorKind::NotConnected } else { io::ErrorKind::Other };
                io::Error::new(kind, error.to_string())
            })
        });
    }

    fn follow(&self, source: Source<'_>) {
        let mut follower = self.follower.lock().unwrap_or_else(PoisonError::into_inner);
        let known = follower.follow(source, Instant::now());
        // Submits hold no reference past their lock, so the old catalogue is freed here and never by one of them.
        for copy in &self.known {
            let old = std::mem::replace(&mut *copy.write().unwrap_or_else(PoisonError::into_inner), known.clone());
            drop(old);
        }
    }

    /// Reads memory only, and never waits for [`Advisor::refresh`].
    pub fn review(&self, request: &Request, config: &Config) -> Verdict {
        let (metric, advice) = (&config.metric, &config.advice);
        self.with_known(|Known { catalogue, cluster }| {
            let cluster = cluster.as_ref()?;
            Some(Question { request, catalogue, cluster, metric, advice }.verdict_after(&self.offers))
        })
    }

    /// The job's power cap or clock. `request` names the partition that [`Advisor::review`] has placed it on, if any.
    pub fn tune(&self, request: &Request, config: &Config) -> Choice {
        let (metric, advice, unknown) = (&config.metric, &config.advice, Cluster::default());
        self.with_known(|Known { catalogue, cluster }| {
            // Without the service nothing is learned and no usual time limit is known, but a fixed setting still holds.
            let (catalogue, cluster) = cluster.as_deref().map_or((&self.nothing, &unknown), |known| (catalogue, known));
            Some(Choice::of(Question { request, catalogue, cluster, metric, advice }, &config.tuning, &self.turns))
        })
    }

    /// None until the service has described the partitions, and once that is stale. Empty if Slurm has no default.
    pub(crate) fn default_partition(&self) -> Option<String> {
        self.with_known(|known| Some(Some(known.cluster.as_ref()?.default_partition().unwrap_or_default().into())))
    }

    /// The tags of the site's `rules`, with what Slurm will fill in for the names that the job of `uid` leaves empty.
    pub(crate) fn site_tags(&self, rules: &[SiteRule], uid: u32, names: JobNames<'_>) -> String {
        self.with_known(|known| {
            let cluster = known.cluster.as_deref();
            let account = || Some(cluster?.defaults.get(&uid)?.account.as_str());
            let names = JobNames {
                account: if names.account.is_empty() { account().unwrap_or_default() } else { names.account },
                partition: match names.partition {
                    "" => cluster.and_then(Cluster::default_partition).unwrap_or_default(),
                    named => named,
                },
                ..names
            };
            Some(site_tags(rules, names))
        })
    }

    /// Has the service move the task. Gives the time until which the array has to wait for that.
    pub(crate) fn order_trial(&self, mut trial: ArrayTrial) -> i64 {
        let mut trials = self.trials.lock().unwrap_or_else(PoisonError::into_inner);
        // The time tells the arrays of one user apart.
        let own = trials.iter().filter(|other| (other.uid, &other.name) == (trial.uid, &trial.name));
        trial.begin = own.map(|other| other.begin + 1).fold(trial.begin, i64::max);
        let begin = trial.begin;
        trials.push(trial);
        begin
    }

    fn with_known<T: Default>(&self, read: impl FnOnce(&Known) -> Option<T>) -> T {
        let free = self.known.iter().cycle().find_map(|copy| match copy.try_read() {
            Ok(known) => Some(known),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        });
        free.as_deref().and_then(read).unwrap_or_default()
    }
}
