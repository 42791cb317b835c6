//! Where a command gets its answers: from `--db`, or from the service.

use anyhow::{Context as _, bail};
use nix::unistd::Uid;

use super::Global;
use crate::config::Config;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::query::{Context, Query, Request, Viewer};
use crate::slurm::libslurm::user_name;
use crate::store::{self, Store};
use crate::wire::Client;

impl Global {
    pub fn config(&self) -> anyhow::Result<Config> {
        Ok(Config::load(&Config::path())?)
    }

    pub fn ask<Q: Query>(&self, query: &Q) -> anyhow::Result<Q::Answer> {
        let config = self.config()?;
        let Some(path) = &self.db else {
            return Ok(client(&config)?.ask(&Request::new(query)?)?);
        };
        let store = Store::open(path)?;
        let viewer = Viewer::unrestricted(user_name(Uid::current().as_raw()));
        store.read(|| query.run(&Context { store: &store, config: &config, viewer: &viewer }))
    }

    /// For commands that write: `--db`, else the service's own file, which only root and SlurmUser can open.
    pub fn open_store(&self, config: &Config) -> anyhow::Result<Store> {
        if let Some(path) = &self.db {
            return Ok(Store::open(path)?);
        }
        // Never created here: a file that root made would lock the service out.
        let path = config.service.state_dir.join(store::FILE_NAME);
        if let Err(cause) = nix::unistd::access(&path, nix::unistd::AccessFlags::W_OK) {
            bail!(
                "cannot write to the service's database {}: {}. Run this as root or SlurmUser where `sratio serve` \
                 runs, or work on a file of your own with --db FILE",
                path.display(),
                cause.desc()
            );
        }
        Ok(Store::open(&path)?)
    }
}

/// The way to the cluster's service.
pub fn client(config: &Config) -> anyhow::Result<Client> {
    let slurm = SlurmConf::load(&slurm_conf::path())
        .context("there is no cluster to ask here: work on a file with --db FILE, or set SLURM_CONF")?;
    Ok(Client::of_cluster(config, &slurm))
}
