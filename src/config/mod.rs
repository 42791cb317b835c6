//! ratio.toml, and what we need to know of slurm.conf. Each section of ratio.toml has its file here.

mod advice;
mod faults;
mod models;
mod node;
mod node_cores;
mod report;
mod sensors;
mod service;
pub mod slurm_conf;
mod tags;
#[cfg(test)]
mod tests;
mod watch;

use std::path::{Path, PathBuf};
use std::{env, io};

use serde::Deserialize;

pub use self::advice::*;
pub(crate) use self::models::Models;
pub use self::node::*;
pub use self::report::*;
pub use self::sensors::*;
pub use self::service::*;
pub use self::tags::*;
pub use self::watch::Watch;
use crate::domain::model::Model;
use crate::domain::text::printable;
use crate::files;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub service: ServiceSettings,
    pub record: RecordSettings,
    pub tags: TagSettings,
    pub metric: MetricSettings,
    pub advice: AdviceSettings,
    pub tuning: TuningSettings,
    pub budget: BudgetSettings,
    pub metrics: MetricsSettings,
    pub retention: RetentionSettings,
    /// These four are the defaults for all nodes; [`Config::node`] gives what holds on one.
    pub attribution: AttributionSettings,
    pub model: Model,
    pub sensors: SensorSettings,
    pub spool: SpoolSettings,
    #[serde(rename = "node")]
    node_groups: Vec<NodeGroup>,
    /// The file as it was written, in which a node's overrides are laid over the defaults.
    #[serde(skip)]
    document: toml::Table,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}, line {line}, at `{key}`: {problem}", path.display())]
    Invalid { path: PathBuf, line: usize, key: String, problem: String },
}

impl Config {
    /// `$SRATIO_CONF`, else ratio.toml beside slurm.conf, or on a configless host where slurm.conf would be.
    pub fn path() -> PathBuf {
        let named = env::var_os("SRATIO_CONF").filter(|path| !path.is_empty());
        named.map_or_else(|| slurm_conf::neighbour(&slurm_conf::path(), "ratio.toml"), PathBuf::from)
    }

    /// The file is optional: without it every key has its default.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read(path)?, path)
    }

    /// For daemons: a bad file is logged and the last good one, kept at `copy`, holds; else the defaults.
    pub fn load_or_last_good(path: &Path, copy: &Path) -> Self {
        match read(path).and_then(|text| Ok((Self::parse(&text, path)?, text))) {
            Ok((config, text)) => {
                if let Err(cause) = files::replace(copy, text.as_bytes(), 0o600) {
                    log::debug!("cannot keep a copy of the settings at {}: {cause}", copy.display());
                }
                config
            }
            Err(error) => {
                let last_good = Self::load(copy).ok().filter(|_| copy.exists());
                let instead = if last_good.is_some() { "the last good settings" } else { "the defaults" };
                log::error!("{error}; continuing with {instead}");
                last_good.unwrap_or_default()
            }
        }
    }

    /// Salvaged even from a bad file: the last good one is kept there, and the default might be another database.
    pub fn state_dir(path: &Path) -> Result<PathBuf, ConfigError> {
        let text = read(path)?;
        let salvage = || {
            let mut settings = text.lines().filter_map(|line| line.split_once('='));
            let (_, value) = settings
                .find(|(key, _)| ["state-dir", "service.state-dir"].contains(&key.trim().replace('_', "-").as_str()))?;
            let value = value.split('#').next()?.trim().trim_matches(['"', '\'']);
            value.starts_with('/').then(|| value.into())
        };
        let usual = || ServiceSettings::default().state_dir;
        Ok(Self::parse(&text, path).map_or_else(|_| salvage().unwrap_or_else(usual), |config| config.service.state_dir))
    }

    pub(crate) fn partitions_named(&self) -> impl Iterator<Item = &str> {
        let modules = self.document.get("metric").and_then(|metric| metric.get("partition")?.as_table());
        let advised = self.advice.exclude.iter().chain(self.advice.interchangeable.iter().flatten());
        advised
            .chain(modules.into_iter().flat_map(toml::Table::keys))
            .chain(self.tuning.partition.keys())
            .map(String::as_str)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        // A comment may be in any encoding, but a garbled name would silently match nothing.
        let is_garbled = |line: &str| line.chars().take_while(|&c| c != '#').any(|c| c == char::REPLACEMENT_CHARACTER);
        if let Some(index) = text.lines().position(is_garbled) {
            return Err(invalid(text, path, index, "it is not UTF-8: save the file as UTF-8"));
        }
        let refused = |error| refused(text, path, &error);
        Ok(Self { document: toml::from_str(text).map_err(refused)?, ..toml::from_str(text).map_err(refused)? })
    }
}

fn refused(text: &str, path: &Path, error: &toml::de::Error) -> ConfigError {
    let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
    invalid(text, path, before.matches('\n').count(), error.message())
}

fn invalid(text: &str, path: &Path, index: usize, problem: &str) -> ConfigError {
    let line = text.lines().nth(index).unwrap_or_default();
    let key: String = line.split('=').next().unwrap_or_default().trim().chars().take(60).collect();
    ConfigError::Invalid { path: path.into(), line: index + 1, key: printable(&key), problem: printable(problem) }
}

fn read(path: &Path) -> Result<String, ConfigError> {
    match files::read_text(path, MAX_BYTES) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        outcome => outcome.map_err(|cause| ConfigError::Read { path: path.into(), cause }),
    }
}
