//! `[service]` and `[record]`.

use std::path::PathBuf;

use serde::Deserialize;

use super::slurm_conf::SlurmConf;

const DEFAULT_PORT: u16 = 6830;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServiceSettings {
    address: Option<String>,
    pub state_dir: PathBuf,
}

impl Default for ServiceSettings {
    fn default() -> Self {
        Self { address: None, state_dir: "/var/lib/slurm-ratio".into() }
    }
}

impl ServiceSettings {
    /// `host:port`; by default the controller's host.
    pub fn address(&self, slurm: &SlurmConf) -> String {
        self.address.clone().unwrap_or_else(|| format!("{}:{DEFAULT_PORT}", slurm.controller()))
    }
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
