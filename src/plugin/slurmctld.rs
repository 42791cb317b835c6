//! What the submit hook reads, and the thread in slurmctld that keeps it fresh.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::sleep;
use std::time::Duration;

use super::{guard, lock};
use crate::advisor::Advisor;
use crate::config::slurm_conf::{self, SlurmConf};
use crate::config::{Config, Watch};

const REFRESH: Duration = Duration::from_millis(250);

pub struct Controller {
    config: Mutex<Arc<Config>>,
    pub advisor: Advisor,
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
        let (mut watch, last_good) = (Watch::new(Config::path()), last_good_path());
        let config = watch.reload(&last_good).unwrap_or_default();
        guard::spawn("ratio-advice", move || {
            let controller = CONTROLLER.wait();
            if let Some(config) = watch.reload(&last_good) {
                *lock(&controller.config) = config.into();
            }
            controller.advisor.refresh(&controller.config().service.state_dir);
            sleep(REFRESH);
            true
        });
        Controller { config: Mutex::new(config.into()), advisor: Advisor::default() }
    })
}

/// Not in our own state folder, whose place a bad ratio.toml would hide.
fn last_good_path() -> PathBuf {
    let slurm = SlurmConf::load(&slurm_conf::path()).unwrap_or_default();
    Path::new(slurm.get("StateSaveLocation").unwrap_or("/var/spool")).join("ratio.last-good.toml")
}
