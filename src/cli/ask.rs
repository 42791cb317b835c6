//! Where a command gets its answers: from `--db`, or from the service.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context as _, bail};
use nix::unistd::{AccessFlags, Uid, access};

use super::{Global, output};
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
        let viewer = Viewer::unrestricted(user_name(Uid::current().as_raw()));
        let run = |store: &Store| store.read(|| query.run(&Context { store, config: &config, viewer: &viewer }));
        if is_missing(path) { run(&Store::in_memory()?) } else { Store::inspect(path, run) }
    }

    /// For commands that add to the database, which `--db` creates if need be.
    pub fn open_store(&self, config: &Config) -> anyhow::Result<Store> {
        let path = self.database(config, AccessFlags::W_OK)?;
        Store::upgrade(&path, &mut |progress| {
            output::remark(&progress.to_string());
            ControlFlow::Continue(())
        })?;
        Ok(Store::open(&path)?)
    }

    /// For commands that change only what is there already.
    pub(super) fn open_existing_store(&self, config: &Config) -> anyhow::Result<Store> {
        if self.db.as_deref().is_some_and(is_missing) { Ok(Store::in_memory()?) } else { self.open_store(config) }
    }

    /// `--db`, else the service's own file, which only root and SlurmUser can open.
    pub(super) fn database(&self, config: &Config, need: AccessFlags) -> anyhow::Result<PathBuf> {
        if let Some(path) = &self.db {
            return Ok(path.clone());
        }
        // Never created here: a file that root made would lock the service out.
        let path = config.service.state_dir.join(store::FILE_NAME);
        if let Err(cause) = access(&path, need) {
            bail!(
                "cannot {} the service's database {}: {}. Run this as root or SlurmUser where `sratio serve` \
                 runs, or work on a file of your own with --db FILE",
                if need == AccessFlags::R_OK { "read" } else { "write to" },
                path.display(),
                cause.desc()
            );
        }
        Ok(path)
    }
}

/// Says so once, since the zeroes that follow would look like a true answer.
fn is_missing(path: &Path) -> bool {
    static WARNED: Once = Once::new();
    let is_missing = path.try_exists().is_ok_and(|exists| !exists);
    if is_missing {
        let warning = format!("warning: the database {} does not exist, so it counts as empty", path.display());
        WARNED.call_once(|| output::remark(&warning));
    }
    is_missing
}

/// The way to the cluster's service.
pub fn client(config: &Config) -> anyhow::Result<Client> {
    let slurm = SlurmConf::load(&slurm_conf::path())
        .context("there is no cluster to ask here: work on a file with --db FILE, or set SLURM_CONF")?;
    Ok(Client::of_cluster(config, &slurm))
}
