//! `[service]` and `[record]`.

use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};

use super::slurm_conf::SlurmConf;

const DEFAULT_PORT: u16 = 6830;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServiceSettings {
    #[serde(deserialize_with = "host_and_port")]
    address: Option<String>,
    /// Where the service listens, if not on every address of its host.
    pub listen: Option<SocketAddr>,
    #[serde(deserialize_with = "absolute")]
    pub state_dir: PathBuf,
    /// How long a node may take to report, before the job is scored without it and before it is estimated.
    pub partial_after_seconds: u32,
    pub estimate_after_seconds: u32,
    pub sweep_seconds: NonZeroU32,
    /// How much of slurmdbd's history from before the service's first start to take in.
    pub backfill_days: u16,
    /// Overrides what `PrivateData` is found to say of jobs.
    pub private_jobs: Option<bool>,
}

impl Default for ServiceSettings {
    fn default() -> Self {
        Self {
            address: None,
            listen: None,
            state_dir: "/var/lib/slurm-ratio".into(),
            partial_after_seconds: 60,
            estimate_after_seconds: 3600,
            sweep_seconds: const { NonZeroU32::new(60).expect("not zero") },
            backfill_days: 0,
            private_jobs: None,
        }
    }
}

impl ServiceSettings {
    /// `host:port`; by default the controller's host.
    pub fn address(&self, slurm: &SlurmConf) -> String {
        self.address.clone().unwrap_or_else(|| format!("{}:{DEFAULT_PORT}", slurm.controller()))
    }
}

fn host_and_port<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let address = String::deserialize(input)?;
    let is_host = |host: &str| !host.is_empty() && !host.contains(['/', ' ']);
    match address.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<NonZeroU16>().is_ok() => Ok(Some(address)),
        _ => Err(de::Error::custom("must be host:port, such as \"ctl:6830\"")),
    }
}

/// slurmctld and the service do not share a working directory.
fn absolute<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
    Some(PathBuf::deserialize(input)?)
        .filter(|path| path.is_absolute())
        .ok_or_else(|| de::Error::custom("must be a path that begins with /"))
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RecordSettings {
    pub field: RecordField,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RecordField {
    #[default]
    SystemComment,
    AdminComment,
}
