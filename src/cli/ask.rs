//! Where a command gets its answers: from `--db`, or from the service.

use anyhow::{Context as _, bail};
use nix::unistd::{Uid, User};

use super::Global;
use crate::config::Config;
use crate::query::{Context, Query, Request, Viewer};
use crate::store::{self, Store};

impl Global {
    pub fn config(&self) -> anyhow::Result<Config> {
        Ok(Config::load(&Config::path())?)
    }

    pub fn ask<Q: Query>(&self, query: &Q) -> anyhow::Result<Q::Answer> {
        let config = self.config()?;
        let Some(path) = &self.db else {
            let answer = ask_service(&Request::new(query)?, &config)?;
            return serde_json::from_value(answer).context("cannot read the service's answer");
        };
        let store = Store::open(path)?;
        let viewer = Viewer::unrestricted(caller());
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

fn ask_service(request: &Request, _config: &Config) -> anyhow::Result<serde_json::Value> {
    bail!("`{}` needs --db FILE", request.name)
}

fn caller() -> String {
    let uid = Uid::current();
    User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}
