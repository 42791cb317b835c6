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
    pub core_watts_range: Option<WattRange>,
    pub gpu_watts_range: Option<WattRange>,
    /// Give modelled joules to Slurm's `ConsumedEnergy`, which cannot label them.
    pub consumed_energy: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            core_watts: 12.0,
            gpu_watts: 200.0,
            memory_watts_per_gb: 0.3725,
            core_watts_range: None,
            gpu_watts_range: None,
            consumed_energy: false,
        }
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

/// How far the data set's own hardware lies from its defaults: the 5th and 95th percentile of rated
/// watts per core, and the least and most of its GPUs, of which the least is also about an idle card.
const CORE_SPREAD: [f64; 2] = [4.4 / 12.0, 22.8 / 12.0];
const GPU_SPREAD: [f64; 2] = [30.0 / 200.0, 300.0 / 200.0];

impl Model {
    pub fn estimate(&self, used: Use) -> Estimate {
        let energy = |core_watts: f64, gpu_watts: f64| {
            let memory = used.gb_seconds * self.memory_watts_per_gb;
            Microjoules::from_joules(used.cpu_seconds * core_watts + used.gpu_seconds * gpu_watts + memory)
        };
        let ends = |watts: f64, declared: Option<WattRange>, spread: [f64; 2]| {
            declared.map_or(spread.map(|part| part * watts), |WattRange(low, high)| [low.min(watts), high.max(watts)])
        };
        let core = ends(self.core_watts, self.core_watts_range, CORE_SPREAD);
        let gpu = ends(self.gpu_watts, self.gpu_watts_range, GPU_SPREAD);
        let best = energy(self.core_watts, self.gpu_watts);
        Estimate { best, low: energy(core[0], gpu[0]), high: energy(core[1], gpu[1]) }
    }
}

/// `[low, high]`, from a site that knows its hardware. It is widened to hold the best figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WattRange(#[serde(deserialize_with = "watts")] f64, #[serde(deserialize_with = "watts")] f64);

/// Reads a setting in watts, refusing what no node could draw.
pub fn watts<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    Some(f64::deserialize(input)?)
        .filter(|watts| (0.0..=1e6).contains(watts))
        .ok_or_else(|| de::Error::custom("must be from 0 to 1000000 watts"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_ON_FOUR_CORES: Use = Use { cpu_seconds: 4.0 * 3600.0, gpu_seconds: 0.0, gb_seconds: 16.0 * 3600.0 };

    fn joules(model: &Model) -> [f64; 3] {
        let Estimate { low, best, high } = model.estimate(HOUR_ON_FOUR_CORES);
        [low, best, high].map(|energy| energy.joules().round())
    }

    #[test]
    fn the_range_follows_the_spread_of_processors() {
        assert_eq!(joules(&Model::default()), [84_816.0, 194_256.0, 349_776.0]);
    }

    #[test]
    fn a_site_can_narrow_the_range_but_not_past_the_best_figure() {
        let model = Model { core_watts_range: Some(WattRange(10.0, 11.0)), ..Model::default() };
        assert_eq!(joules(&model), [165_456.0, 194_256.0, 194_256.0]);
    }
}
