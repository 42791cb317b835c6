//! Estimates for jobs with no meter: the Green Algorithms model (Lannelongue, Grealey and Inouye, 2021) with a term
//! for the node itself. `calibration` puts a fit to the metered jobs of the same partition in its place.

mod alone;
mod estimated;
mod figure;
mod load;

use serde::{Deserialize, Deserializer, Serialize, de};

pub use self::alone::Alone;
pub use self::estimated::Estimated;
pub use self::figure::{Figure, Fitted};
pub(crate) use self::load::SMALL_NODE_CPUS;
pub use self::load::{Hardware, Load};
use super::energy::Microjoules;

/// Fitted to 147 servers at the wall. The test `model::servers` makes these four anew from the data.
const NODE_WATTS: f64 = 40.0;
pub(super) const CORE_WATTS: f64 = 3.8;
const NODE_RANGE: [f64; 2] = [18.0, 191.0];
const CORE_RANGE: [f64; 2] = [1.8, 8.6];
/// Around a site's own watts, as the Green Algorithms data set lies around its defaults: the 5th and 95th percentile
/// of rated watts per core, and the least and most of its GPUs, of which the least is also about an idle card.
const CORE_SPREAD: [f64; 2] = [4.4 / 12.0, 22.8 / 12.0];
const GPU_SPREAD: [f64; 2] = [30.0 / 200.0, 300.0 / 200.0];
pub(super) const GPU_WATTS: f64 = 200.0;
const MEMORY_WATTS_PER_GB: f64 = 0.3725;
pub const MAX_THREADS_PER_CORE: u32 = 8;

/// The `[model]` settings. What the site left out is not written either: an earlier release would refuse a new key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Model {
    #[serde(deserialize_with = "some_watts", skip_serializing_if = "Option::is_none")]
    pub node_watts: Option<f64>,
    #[serde(deserialize_with = "some_watts", skip_serializing_if = "Option::is_none")]
    pub core_watts: Option<f64>,
    #[serde(deserialize_with = "watts")]
    pub gpu_watts: f64,
    #[serde(deserialize_with = "watts")]
    pub memory_watts_per_gb: f64,
    pub core_watts_range: Option<WattRange>,
    pub gpu_watts_range: Option<WattRange>,
    /// How many of Slurm's CPUs are one core.
    #[serde(deserialize_with = "threads", skip_serializing_if = "Option::is_none")]
    pub threads_per_core: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calibrate: Option<bool>,
    /// Give modelled joules to Slurm's `ConsumedEnergy`, which cannot label them.
    pub consumed_energy: bool,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            node_watts: None,
            core_watts: None,
            gpu_watts: GPU_WATTS,
            memory_watts_per_gb: MEMORY_WATTS_PER_GB,
            core_watts_range: None,
            gpu_watts_range: None,
            threads_per_core: None,
            calibrate: None,
            consumed_energy: false,
        }
    }
}

/// What a job used or held, each multiplied by its time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    /// Its share of each node.
    pub node_seconds: f64,
    /// Of busy cores: see [`Model::busy_core_seconds`].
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
        let [low, best, high] = self.joules(used).map(Microjoules::from_joules);
        Estimate { best, low, high }
    }

    /// Two busy threads of one core are one busy core. `held` is the job's cores times its seconds.
    pub fn busy_core_seconds(&self, cpu_seconds: f64, held: f64) -> f64 {
        if self.threads() == Some(1) { cpu_seconds } else { cpu_seconds.min(held) }
    }

    /// The low end, the best figure and the high end.
    pub(super) fn joules(&self, used: Use) -> [f64; 3] {
        let node = match self.node_watts {
            None if self.own_core_watts().is_none() => [NODE_RANGE[0], NODE_WATTS, NODE_RANGE[1]],
            own => [own.unwrap_or(0.0); 3],
        };
        let core = match self.own_core_watts() {
            Some(watts) => around(watts, self.core_watts_range, CORE_SPREAD),
            None => [CORE_RANGE[0], CORE_WATTS, CORE_RANGE[1]],
        };
        let gpu = around(self.gpu_watts, self.gpu_watts_range, GPU_SPREAD);
        let memory = used.gb_seconds * self.memory_watts_per_gb;
        [0, 1, 2].map(|end| {
            used.node_seconds * node[end] + used.cpu_seconds * core[end] + used.gpu_seconds * gpu[end] + memory
        })
    }

    /// The site's own watts win over a calibration, unless it asks for one.
    pub(super) fn may_calibrate(&self, load: &Load) -> bool {
        let has_own_watts = self.own_core_watts().or(self.node_watts).is_some()
            || self.memory_watts_per_gb != MEMORY_WATTS_PER_GB
            || (load.gpu_seconds > 0.0 && (self.gpu_watts != GPU_WATTS || self.gpu_watts_range.is_some()));
        self.calibrate.unwrap_or(!has_own_watts)
    }

    /// A site that gives these has put all that its nodes draw into them, unless it says otherwise.
    fn own_core_watts(&self) -> Option<f64> {
        self.core_watts.or(self.core_watts_range.map(|WattRange(low, high)| low.midpoint(high)))
    }

    /// As the site has it. Its own `core-watts` alone are for each second of CPU time, as in the first release.
    fn threads(&self) -> Option<u32> {
        self.threads_per_core.or((self.own_core_watts().is_some() && self.node_watts.is_none()).then_some(1))
    }
}

fn around(watts: f64, declared: Option<WattRange>, spread: [f64; 2]) -> [f64; 3] {
    let [low, high] = declared.map_or(spread.map(|part| part * watts), |WattRange(low, high)| [low, high]);
    [low.min(watts), watts, high.max(watts)]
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

pub(crate) fn some_watts<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    watts(input).map(Some)
}

fn threads<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    match u32::deserialize(input)? {
        threads @ 1..=MAX_THREADS_PER_CORE => Ok(Some(threads)),
        _ => Err(de::Error::custom(format_args!("must be from 1 to {MAX_THREADS_PER_CORE}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The watts of a whole node of four cores and 16 GB, whose eight threads are all busy.
    fn watts_under(settings: &str) -> [f64; 3] {
        let model: Model = toml::from_str(settings).unwrap();
        let cpu_seconds = model.busy_core_seconds(8.0, 4.0);
        let used = Use { node_seconds: 1.0, cpu_seconds, gpu_seconds: 0.0, gb_seconds: 16.0 };
        model.joules(used).map(|watts| (watts * 100.0).round() / 100.0)
    }

    #[test]
    fn the_defaults_count_the_node_and_its_cores() {
        assert_eq!(watts_under(""), [31.16, 61.16, 231.36]);
    }

    #[test]
    fn a_sites_own_core_watts_get_nothing_added_and_count_cpu_time() {
        assert_eq!(watts_under("core-watts = 12"), [41.16, 101.96, 188.36]);
        assert_eq!(watts_under("core-watts-range = [10, 14]"), [85.96, 101.96, 117.96]);
    }

    #[test]
    fn either_new_setting_makes_them_count_cores() {
        assert_eq!(watts_under("core-watts = 12\nthreads-per-core = 2")[1], 53.96);
        assert_eq!(watts_under("core-watts = 12\nnode-watts = 100")[1], 153.96);
    }

    #[test]
    fn a_site_can_narrow_the_range_but_not_past_the_best_figure() {
        assert_eq!(watts_under("core-watts = 12\ncore-watts-range = [10, 11]"), [85.96, 101.96, 101.96]);
    }

    #[test]
    fn what_slurmd_leaves_for_its_steps_names_no_default_as_the_sites_own() {
        let left = serde_json::to_string(&Model::default()).unwrap();
        assert_eq!(serde_json::from_str::<Model>(&left).unwrap(), Model::default());
        assert!(["node-watts", "threads-per-core", "calibrate"].iter().all(|new| !left.contains(new)), "{left}");
    }
}
