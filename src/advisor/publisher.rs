//! The service's side: keeps the snapshot in `state-dir` fresh.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;

use super::owners::Owners;
use super::snapshot::{self, JournalWriter};
use crate::clock;
use crate::config::Config;
use crate::domain::advice::{Cluster, Defaults, Partition};
use crate::domain::time::Interval;
use crate::domain::tuning::Knob;
use crate::store::Store;

/// Unchanged partitions are written again this often, to show that the service is alive.
const HEARTBEAT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Publisher {
    state_dir: PathBuf,
    /// With the revision of the histories that it holds. None after a failure, so that it is written anew.
    journal: Option<(JournalWriter, i64)>,
    /// The partitions that its entries have studies for.
    knobs: Vec<(String, Knob)>,
    cluster: Cluster,
    cluster_written: Option<Instant>,
    pub(super) owners: Owners,
}

impl Publisher {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.into(),
            journal: None,
            knobs: Vec::new(),
            cluster: Cluster::default(),
            cluster_written: None,
            owners: Owners::default(),
        }
    }

    /// Publishes what has changed since the last call, whoever wrote it. Cheap when nothing has.
    pub fn publish(&mut self, store: &Store, config: &Config, partitions: &[Partition]) -> anyhow::Result<()> {
        let outcome = self.publish_cluster(store, partitions).and(self.publish_histories(store, config));
        outcome.with_context(|| format!("cannot publish advice in {}", self.state_dir.display()))
    }

    /// For the next [`Publisher::publish`].
    pub fn set_defaults(&mut self, by_uid: BTreeMap<u32, Defaults>) {
        self.cluster.defaults = by_uid;
        self.cluster_written = None;
    }

    fn publish_cluster(&mut self, store: &Store, partitions: &[Partition]) -> anyhow::Result<()> {
        let is_fresh = self.cluster_written.is_some_and(|written| written.elapsed() < HEARTBEAT);
        if is_fresh && self.cluster.partitions.as_deref() == Some(partitions) {
            return Ok(());
        }
        self.cluster_written = None;
        let names = partitions.iter().map(|partition| partition.name.as_str());
        self.cluster.carbon = carbon_factors(store, names)?;
        self.cluster.partitions = Some(partitions.to_vec());
        snapshot::write_cluster(&self.state_dir, &self.cluster)?;
        self.cluster_written = Some(Instant::now());
        Ok(())
    }

    fn publish_histories(&mut self, store: &Store, config: &Config) -> anyhow::Result<()> {
        let knobs: Vec<_> = config.tuning.partition.iter().map(|(name, tuning)| (name.clone(), tuning.knob)).collect();
        if self.knobs != knobs {
            (self.journal, self.knobs) = (None, knobs);
        }
        let (mut journal, published) = match self.journal.take().filter(|(journal, _)| journal.is_intact()) {
            Some(kept) => kept,
            None => (JournalWriter::create(&self.state_dir)?, 0),
        };
        let resolved = self.owners.retry(Instant::now());
        let revision = store.read(|| {
            let mut histories = store.histories_changed_since(published)?;
            if !resolved.is_empty() {
                histories.retain(|stored| !resolved.contains(&stored.history.owner));
                let all = store.histories_changed_since(0)?.into_iter();
                histories.extend(all.filter(|stored| resolved.contains(&stored.history.owner)));
            }
            for stored in histories {
                if let Some(owner) = self.owners.named(&stored.history.owner) {
                    journal.add(&store.catalogue_entry(&stored, owner, config)?)?;
                }
            }
            anyhow::Ok(store.history_revision()?)
        })?;
        journal.commit()?;
        self.journal = Some((journal, revision));
        Ok(())
    }
}

/// Grams of CO2e a joule now, for those of `partitions` that have a factor.
pub fn carbon_factors<'a>(
    store: &Store,
    partitions: impl Iterator<Item = &'a str>,
) -> anyhow::Result<BTreeMap<String, f64>> {
    let now = clock::now().wall;
    let factors = store.factors(Interval::new(now, now.plus_seconds(1.0)))?;
    Ok(partitions.filter_map(|name| Some((name.into(), factors.grams_per_joule(name, now)?))).collect())
}
