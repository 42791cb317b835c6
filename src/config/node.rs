//! `[attribution]`, `[spool]`, and the `[[node]]` groups that override settings for a list of nodes.

use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer, Serialize, de};
use toml::{Table, Value};

use super::sensors::within;
use super::{Config, SensorSettings};
use crate::domain::energy::Policy;
use crate::domain::hostlist;
use crate::domain::model::{Model, some_watts};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AttributionSettings {
    pub rule: Policy,
    /// The node's draw with no job, metered GPUs apart. Learned from quiet spells when not given.
    #[serde(deserialize_with = "some_watts", skip_serializing_if = "Option::is_none")]
    pub idle_watts: Option<f64>,
    #[serde(deserialize_with = "sample_seconds")]
    pub sample_seconds: f64,
}

impl Default for AttributionSettings {
    fn default() -> Self {
        Self { rule: Policy::default(), idle_watts: None, sample_seconds: 1.0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SpoolSettings {
    /// Messages that a node keeps while the service is away: one a job, and one a half-hour.
    pub max_messages: NonZeroU32,
}

impl Default for SpoolSettings {
    fn default() -> Self {
        Self { max_messages: const { NonZeroU32::new(50_000).expect("not zero") } }
    }
}

/// The sections that can differ from node to node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSettings {
    pub attribution: AttributionSettings,
    pub model: Model,
    pub sensors: SensorSettings,
    pub spool: SpoolSettings,
}

/// The sections are typed so that a mistake is caught with its line.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NodeGroup {
    #[serde(deserialize_with = "host_list")]
    names: String,
    #[serde(default, rename = "attribution")]
    _attribution: AttributionSettings,
    #[serde(default)]
    model: Model,
    #[serde(default)]
    pub(super) sensors: SensorSettings,
    #[serde(default, rename = "spool")]
    _spool: SpoolSettings,
}

impl Config {
    /// The host list of each `[[node]]`.
    pub(crate) fn node_lists(&self) -> impl Iterator<Item = &str> {
        self.node_groups.iter().map(|group| group.names.as_str())
    }

    pub(super) fn has_node_groups(&self) -> bool {
        !self.node_groups.is_empty()
    }

    /// Whether the model of a job cannot be told without knowing its node.
    pub(crate) fn models_differ_by_node(&self) -> bool {
        self.node_groups.iter().any(|group| group.model != Model::default())
    }

    /// `[sensors]`, and that of each `[[node]]` as it was written.
    pub(crate) fn sensor_sections(&self) -> impl Iterator<Item = &SensorSettings> {
        [&self.sensors].into_iter().chain(self.node_groups.iter().map(|group| &group.sensors))
    }

    /// The defaults, overlaid key by key with each `[[node]]` that lists `name`, in the file's order.
    pub fn node(&self, name: &str) -> NodeSettings {
        let mut merged = self.document.clone();
        let written = self.document.get("node").and_then(Value::as_array).into_iter().flatten();
        for (group, table) in self.node_groups.iter().zip(written.filter_map(Value::as_table)) {
            if hostlist::contains(&group.names, name) {
                overlay(&mut merged, table);
            }
        }
        // Nodes read these settings as JSON anyway, and a second reader would enlarge every daemon.
        let read = serde_json::to_vec(&merged).and_then(|json| serde_json::from_slice(&json));
        let mut settings = read.unwrap_or_else(|error| {
            log::error!("the [[node]] settings for {name} do not fit together ({error}); using those for all nodes");
            NodeSettings {
                attribution: self.attribution.clone(),
                model: self.model.clone(),
                sensors: self.sensors.clone(),
                spool: self.spool.clone(),
            }
        });
        settings.sensors.name_node(name);
        settings
    }
}

fn overlay(base: &mut Table, overrides: &Table) {
    for (key, value) in overrides {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(overrides)) => overlay(base, overrides),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

fn host_list<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let list = String::deserialize(input)?;
    hostlist::expand(&list).map_err(de::Error::custom)?;
    Ok(list)
}

/// Beyond 30 s a RAPL counter may wrap unseen.
fn sample_seconds<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(input, 0.1..=30.0, "seconds")
}
