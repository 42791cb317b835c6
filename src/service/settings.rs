//! What the service takes from ratio.toml, slurm.conf and slurmdbd.conf, read again when they change.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Context;

use super::threads::lock;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::config::{Config, RecordField};
use crate::domain::settlement::SlurmFigure;
use crate::slurm::libslurm::{Dbd, Field, Libslurm};
use crate::wire::Seal;

const LAST_GOOD: &str = "last-good.toml";
const USUAL_DBD_PORT: u16 = 6819;

pub struct LiveSettings(Mutex<Arc<Settings>>);

impl LiveSettings {
    pub fn new(first: Settings) -> Self {
        Self(Mutex::new(Arc::new(first)))
    }

    pub fn get(&self) -> Arc<Settings> {
        lock(&self.0).clone()
    }

    pub fn reread(&self) {
        let fresh = Arc::new(self.get().reread());
        *lock(&self.0) = fresh;
    }
}

pub struct Settings {
    pub config: Config,
    pub slurm: SlurmConf,
    pub seal: Seal,
    pub figure: SlurmFigure,
    pub requeues_on_success: bool,
    pub private_jobs: bool,
    /// Sums by account are hidden, as they are in sreport.
    pub private_usage: bool,
    /// What is wrong with the files, each with its fix.
    pub problems: Vec<String>,
}

impl Settings {
    pub fn first() -> anyhow::Result<Self> {
        let state_dir = Config::state_dir(&Config::path())?;
        let made = DirBuilder::new().recursive(true).mode(0o755).create(&state_dir);
        made.with_context(|| {
            format!("cannot make the state-dir {}: make it, owned by SlurmUser", state_dir.display())
        })?;
        Ok(Self::read(SlurmConf::load(&slurm_conf::path())?, config_in_force(&state_dir)))
    }

    /// Reads ratio.toml again, and keeps a copy of a good one. Only for a state-dir that is this cluster's.
    pub fn keep_last_good(&self) -> Config {
        Config::load_or_last_good(&Config::path(), &self.config.service.state_dir.join(LAST_GOOD))
    }

    pub fn files() -> [PathBuf; 3] {
        [Config::path(), slurm_conf::path(), dbd_conf_path()]
    }

    /// What cannot be read stays as it was. So does the state-dir, which is in use.
    fn reread(&self) -> Self {
        let slurm = SlurmConf::load(&slurm_conf::path()).unwrap_or_else(|error| {
            log::error!("{error}; continuing with the last good settings");
            self.slurm.clone()
        });
        let old = &self.config.service;
        let mut fresh = Self::read(slurm, self.keep_last_good());
        let new = &mut fresh.config.service;
        if (&new.state_dir, new.listen, new.address(&fresh.slurm))
            != (&old.state_dir, old.listen, old.address(&self.slurm))
        {
            log::warn!("a change of address, listen or state-dir takes effect when the service restarts");
            new.state_dir.clone_from(&old.state_dir);
        }
        fresh
    }

    pub fn field(&self) -> Field {
        match self.config.record.field {
            RecordField::SystemComment => Field::System,
            RecordField::AdminComment => Field::Admin,
        }
    }

    pub fn private_nodes(&self) -> bool {
        self.slurm.has("PrivateData", "nodes") || self.slurm.has("PrivateData", "all")
    }

    /// A connection of the caller's own.
    pub fn dbd(&self, slurm: &'static Libslurm) -> Dbd {
        let port = self.slurm.get("AccountingStoragePort").and_then(|port| port.parse().ok());
        Dbd::new(slurm, &self.slurm.cluster(), port.unwrap_or(USUAL_DBD_PORT))
    }

    fn read(slurm: SlurmConf, config: Config) -> Self {
        let mut problems = Vec::new();
        let others =
            slurm.list("AcctGatherEnergyType").any(|plugin| !plugin.ends_with("ratio") && !plugin.ends_with("none"));
        let figure = match (slurm.has("AcctGatherEnergyType", "ratio"), others) {
            (true, false) => SlurmFigure::Share,
            (true, true) => SlurmFigure::Stacked,
            (false, _) => SlurmFigure::WholeNodes,
        };
        if figure == SlurmFigure::Stacked {
            let problem = "AcctGatherEnergyType names another plugin beside ratio. Slurm would add the two, so \
                ours reports 0: records still have each job's share, but ConsumedEnergy does not. Name only one";
            log::error!("{problem}");
            problems.push(problem.into());
        }
        problems.extend(Config::load(&Config::path()).err().map(|error| error.to_string()));

        // sacct and sreport obey slurmdbd.conf. Where that cannot be read, the cautious guess holds.
        let dbd = SlurmConf::load(&dbd_conf_path()).ok();
        let hides = |kind| {
            dbd.iter().chain([&slurm]).any(|conf| conf.has("PrivateData", kind) || conf.has("PrivateData", "all"))
        };
        let private_jobs = config.service.private_jobs.unwrap_or(dbd.is_none() || hides("jobs"));
        let private_usage = hides("usage") || hides("accounts");
        let seal = Seal::new(slurm.munge_socket(), slurm.slurm_uid().as_raw());
        let lists_zero = |key| slurm.list(key).any(|codes| codes.split('-').next() == Some("0"));
        let requeues_on_success = lists_zero("RequeueExit") || lists_zero("RequeueExitHold");
        Self { config, slurm, seal, figure, requeues_on_success, private_jobs, private_usage, problems }
    }
}

/// What the service in `state_dir` goes by, for a process that it starts.
pub fn config_in_force(state_dir: &Path) -> Config {
    Config::load(&Config::path()).or_else(|_| Config::load(&state_dir.join(LAST_GOOD))).unwrap_or_default()
}

fn dbd_conf_path() -> PathBuf {
    slurm_conf::path().with_file_name("slurmdbd.conf")
}
