//! `[advice]`.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::domain::tags::Tags;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// The highest Characteristic Ratio, which rewards speed as well as thrift
    #[default]
    Cr,
    /// The fewest joules
    Energy,
    /// The shortest run
    Time,
    /// The least CO2e, by each partition's PUE and carbon factor
    Carbon,
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AdviceSettings {
    pub objective: Objective,
    /// No partition is advised on which the job would take more than this many times as long.
    #[serde(deserialize_with = "slowdown")]
    pub max_slowdown: Option<f64>,
    /// Partitions that are never advised.
    pub exclude: Vec<String>,
    /// Groups of partitions within which `part:auto` may place a job.
    pub interchangeable: Vec<Vec<String>>,
    /// Jobs with no tag hear advice and warnings too.
    pub untagged: bool,
}

impl AdviceSettings {
    pub(crate) fn speaks_to(&self, tags: &Tags) -> bool {
        (self.untagged || tags.is_tagged()) && tags.bad.is_empty()
    }
}

fn slowdown<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    let factor = f64::deserialize(input)?;
    if factor >= 1.0 { Ok(Some(factor)) } else { Err(de::Error::custom("must be 1 or above, such as 1.5")) }
}
