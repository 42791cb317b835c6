//! What the submit hook reads, and the thread in slurmctld that keeps it fresh.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::sleep;
use std::time::Duration;

use super::budgets::Budgets;
use super::{guard, lock};
use crate::advisor::Advisor;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::config::{Config, Watch};
use crate::wire::Client;

const REFRESH: Duration = Duration::from_millis(500);
/// The same thread follows ratio.toml.
const PATIENCE: Duration = Duration::from_secs(4);

pub struct Controller {
    config: Mutex<Arc<Config>>,
    /// As slurm.conf has it, for the times without the service.
    pub default_partition: Mutex<String>,
    pub advisor: Advisor,
    pub budgets: Budgets,
}

impl Controller {
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&lock(&self.config))
    }
}

/// The first call, when the library loads, reads the settings and starts the thread. That runs as
/// long as the process does: slurmctld exits and re-executes without unloading its plugins.
pub fn controller() -> &'static Controller {
    static CONTROLLER: OnceLock<Controller> = OnceLock::new();
    CONTROLLER.get_or_init(|| {
        let slurm = SlurmConf::load(&slurm_conf::path()).unwrap_or_default();
        let (mut watch, last_good) = (Watch::new(Config::path()), last_good_path(&slurm));
        let config = watch.reload(&last_good).unwrap_or_default();
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        let mut slurm_watch = Watch::new(slurm_conf::path());
        let way = |config: &Config, slurm: &SlurmConf| Client::of_cluster(config, slurm).with_patience(PATIENCE);
        let mut client = way(&config, &slurm);
        guard::spawn("ratio-advice", move || {
            let controller = CONTROLLER.wait();
            let is_edited = watch.reload(&last_good).map(|config| *lock(&controller.config) = config.into()).is_some();
            if (is_edited | slurm_watch.changed())
                && let Ok(slurm) = SlurmConf::load(&slurm_conf::path())
            {
                client = way(&controller.config(), &slurm);
                *lock(&controller.default_partition) = slurm.default_partition();
            }
            controller.advisor.fetch(&client, &host);
            controller.budgets.fetch(&client);
            sleep(REFRESH);
            true
        });
        Controller {
            config: Mutex::new(config.into()),
            default_partition: slurm.default_partition().into(),
            advisor: Advisor::default(),
            budgets: Budgets::default(),
        }
    })
}

/// Not in our own state folder, whose place a bad ratio.toml would hide.
fn last_good_path(slurm: &SlurmConf) -> PathBuf {
    Path::new(slurm.get("StateSaveLocation").unwrap_or("/var/spool")).join("ratio.last-good.toml")
}
