//! The Green Algorithms model (Lannelongue, Grealey and Inouye, 2021), for nodes with no sensor.

use serde::{Deserialize, Deserializer, Serialize, de};

use super::energy::Microjoules;

/// The `[model]` settings. The defaults are those of the Green Algorithms data set, version 3.0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Model {
    #[serde(deserialize_with = "watts")]
    pub core_watts: f64,
    #[serde(deserialize_with = "watts")]
    pub gpu_watts: f64,
    #[serde(deserialize_with = "watts")]
    pub memory_watts_per_gb: f64,
    /// Give modelled joules to Slurm's `ConsumedEnergy`, which cannot label them.
    pub consumed_energy: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self { core_watts: 12.0, gpu_watts: 200.0, memory_watts_per_gb: 0.3725, consumed_energy: false }
    }
}

/// What a job used or held, each multiplied by its time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    pub cpu_seconds: f64,
    pub gpu_seconds: f64,
    pub gb_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub best: Microjoules,
    pub low: Microjoules,
    pub high: Microjoules,
}

impl Model {
    pub fn estimate(&self, used: Use) -> Estimate {
        let joules = used.cpu_seconds * self.core_watts
            + used.gpu_seconds * self.gpu_watts
            + used.gb_seconds * self.memory_watts_per_gb;
        let [low, best, high] = [0.5, 1.0, 2.0].map(|factor| Microjoules::from_joules(joules * factor));
        Estimate { best, low, high }
    }
}

/// Reads a setting in watts, refusing what no node could draw.
pub fn watts<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Some(f64::deserialize(input)?)
        .filter(|watts| (0.0..=1e6).contains(watts))
        .ok_or_else(|| de::Error::custom("must be from 0 to 1000000 watts"))
}
