//! `[advice]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::domain::tags::Tags;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// The highest Characteristic Ratio, which rewards both speed and low energy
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
    pub max_extra_energy: ExtraEnergy,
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

    /// Whether `factor` times the energy is more than may be advised.
    pub(super) fn is_too_hungry(&self, factor: f64) -> bool {
        // Forecasts keep seven digits, so a factor that is just at the bound may come out a hair over.
        self.objective != Objective::Time && self.max_extra_energy.0.is_some_and(|bound| factor > bound + 1e-6)
    }

    pub(super) fn is_too_slow(&self, factor: f64) -> bool {
        self.max_slowdown.is_some_and(|cap| factor > cap)
    }

    pub(super) fn are_interchangeable(&self, one: &str, other: &str) -> bool {
        let holds_both =
            |group: &Vec<String>| [one, other].iter().all(|name| group.iter().any(|member| member == name));
        self.interchangeable.iter().any(holds_both)
    }
}

/// No objective but `time` advises more than this many times the energy. None lifts the bound.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct ExtraEnergy(pub Option<f64>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "must be 1 or above, such as 1.1, or \"none\"")]
enum Written {
    Factor(f64),
    Word(String),
}

impl Default for ExtraEnergy {
    fn default() -> Self {
        Self(Some(1.1))
    }
}

impl TryFrom<Written> for ExtraEnergy {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::Factor(factor) if factor >= 1.0 => Ok(Self(factor.is_finite().then_some(factor))),
            Written::Word(word) if word == "none" => Ok(Self(None)),
            _ => Err("must be 1 or above, such as 1.1, or \"none\""),
        }
    }
}

impl From<ExtraEnergy> for Written {
    fn from(bound: ExtraEnergy) -> Self {
        bound.0.map_or_else(|| Self::Word("none".into()), Self::Factor)
    }
}

impl FromStr for ExtraEnergy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map_or_else(|_| Written::Word(text.into()), Written::Factor).try_into()
    }
}

fn slowdown<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    let factor = f64::deserialize(input)?;
    if factor >= 1.0 { Ok(Some(factor)) } else { Err(de::Error::custom("must be 1 or above, such as 1.5")) }
}
