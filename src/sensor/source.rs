//! What every kind of sensor provides, and which kinds a node has.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::gpus::Device;
use super::sysfs::FileSensor;
use super::{hwmon, ipmi, nvml, redfish, site};
use crate::config::SensorSettings;
use crate::domain::gpu_use::CardLoad;
use crate::domain::meter::Observation;

pub trait Source {
    /// One observation for each of its sensors. After an error the source is opened anew.
    fn read(&mut self) -> Result<Vec<Observation>, Failure>;

    /// How busy each of its cards is.
    fn loads(&self) -> Vec<CardLoad> {
        Vec::new()
    }

    /// The GPUs and MIG slices that Slurm can hand out, in the order in which it detects them.
    fn devices(&self) -> Vec<Device> {
        Vec::new()
    }

    /// Whether opening it anew may find other sensors. It is asked now and then.
    fn is_outdated(&self) -> bool {
        false
    }
}

impl Source for Vec<FileSensor> {
    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        Ok(self.iter().map(FileSensor::observe).collect())
    }
}

pub(super) type Opened = Result<Box<dyn Source>, Failure>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    pub cause: String,
    /// The least time before another try.
    pub pause: Duration,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, pause: Duration::ZERO }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Host {
    /// The folder that holds `sys` and `dev`.
    pub root: PathBuf,
    pub settings: SensorSettings,
    /// Also read what can never be counted, to show it.
    pub thorough: bool,
}

impl Host {
    pub fn this_node(settings: &SensorSettings) -> Self {
        Self { root: "/".into(), settings: settings.clone(), thorough: false }
    }

    pub fn first_existing(&self, paths: &[&str]) -> Option<PathBuf> {
        paths.iter().map(|path| self.root.join(path)).find(|path| Path::exists(path))
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.settings.timeout_seconds)
    }
}

/// A source that needs a process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Plan {
    /// The family of its sensors' ids, or the whole id of a site's sensor.
    pub name: String,
    pub period: Duration,
    /// It is ended if it takes longer over one poll.
    pub patience: Duration,
}

impl Plan {
    pub fn new(host: &Host, name: &str, period_seconds: f64) -> Self {
        Self { name: name.into(), period: Duration::from_secs_f64(period_seconds), patience: host.timeout() }
    }
}

/// Kept apart from [`open`], so that TLS and the vendors' bindings stay out of the plugin.
pub(super) fn isolated(host: &Host) -> Vec<Plan> {
    let setup = host.settings.setup();
    let single = [nvml::plan(host), ipmi::plan(host), redfish::plan(host)].into_iter().flatten();
    single.chain(hwmon::plans(host)).chain(site::plans(host)).filter(|plan| !setup.ignores(&plan.name)).collect()
}

pub(super) fn open(host: &Host, name: &str) -> Opened {
    match name.split_once(':') {
        Some((site::FAMILY, sensor)) => site::open(host, sensor),
        _ if name == nvml::FAMILY => nvml::open(host),
        _ if name == ipmi::FAMILY => ipmi::open(host),
        _ if name == redfish::FAMILY => redfish::open(host),
        _ => Ok(hwmon::open(host, name)),
    }
}
