//! The service's side: keeps the snapshot in `state-dir` fresh.

use std::path::Path;

use crate::config::Config;
use crate::domain::advice::Partition;
use crate::store::Store;

#[derive(Debug)]
pub struct Publisher {}

impl Publisher {
    pub fn new(_state_dir: &Path) -> Self {
        Self {}
    }

    /// Publishes what has changed since the last call, whoever wrote it. Cheap when nothing has.
    pub fn publish(&mut self, _store: &Store, _config: &Config, _partitions: &[Partition]) -> anyhow::Result<()> {
        Ok(())
    }
}
