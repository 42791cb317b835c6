//! `[tuning]`: the settings that a site allows on each partition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Setting, Wish};
use crate::domain::energy::Boundary;

const MAX_SETTINGS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TuningSettings {
    /// Nothing is ever changed for a job on a partition that is absent.
    pub partition: BTreeMap<String, PartitionTuning>,
}

/// What a partition's settings turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Knob {
    #[default]
    GpuWatts,
    GpuMhz,
    CpuMhz,
}

impl Knob {
    pub fn at(self, value: u32) -> Setting {
        if self == Self::GpuWatts { Setting::Watts(value) } else { Setting::Megahertz(value) }
    }

    /// Whether a job's energy at `boundary` tells what this knob saves. A shared node's CPUs are split by a rule.
    pub(crate) fn shows_in(self, boundary: &Boundary, has_whole_nodes: bool) -> bool {
        let blind: &[&str] = if self == Self::CpuMhz { &["gpu"] } else { &["cpu", "dram"] };
        *boundary != Boundary::MIXED
            && boundary.as_str().split('+').any(|part| !blind.contains(&part))
            && (has_whole_nodes || self != Self::CpuMhz)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::GpuWatts => "GPU power cap",
            Self::GpuMhz => "GPU clock",
            Self::CpuMhz => "CPU clock limit",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct PartitionTuning {
    pub knob: Knob,
    /// Highest first, and never empty.
    pub settings: Vec<Setting>,
    /// For jobs with no `tune` tag.
    pub default: Wish,
    /// The most that `tune:auto` may multiply an app's run time by.
    pub max_slowdown: f64,
}

impl PartitionTuning {
    pub(crate) const USUAL_SLOWDOWN: f64 = 1.1;

    pub fn allows(&self, setting: Setting) -> bool {
        self.settings.contains(&setting)
    }

    pub fn listed(&self) -> String {
        self.settings.iter().map(Setting::to_string).collect::<Vec<_>>().join(", ")
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Written {
    gpu_watts: Option<Vec<u32>>,
    gpu_mhz: Option<Vec<u32>>,
    cpu_mhz: Option<Vec<u32>>,
    default: Wish,
    max_slowdown: Option<f64>,
}

impl TryFrom<Written> for PartitionTuning {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let lists =
            [(Knob::GpuWatts, written.gpu_watts), (Knob::GpuMhz, written.gpu_mhz), (Knob::CpuMhz, written.cpu_mhz)];
        let mut given = lists.into_iter().filter_map(|(knob, values)| Some((knob, values?)));
        let (Some((knob, mut values)), None) = (given.next(), given.next()) else {
            return Err("a partition needs exactly one valid list among gpu-watts, gpu-mhz and cpu-mhz".into());
        };
        values.sort_unstable_by(|one, other| other.cmp(one));
        values.dedup();
        if !(1..=MAX_SETTINGS).contains(&values.len()) || values.iter().any(|value| !(1..=Setting::MAX).contains(value))
        {
            return Err(format!("list 1 to {MAX_SETTINGS} settings, in watts or megahertz from 1 to {}", Setting::MAX));
        }
        let max_slowdown = written.max_slowdown.unwrap_or(Self::USUAL_SLOWDOWN);
        if !(1.0..=10.0).contains(&max_slowdown) {
            return Err("max-slowdown must be from 1 to 10: 1.1 lets a job take a tenth longer".into());
        }
        let settings = values.into_iter().map(|value| knob.at(value)).collect();
        let tuning = Self { knob, settings, default: written.default, max_slowdown };
        match tuning.default {
            Wish::Fixed(setting) if !tuning.allows(setting) => {
                Err(format!("the default, {setting}, is not among the settings: {}", tuning.listed()))
            }
            _ => Ok(tuning),
        }
    }
}

impl From<PartitionTuning> for Written {
    fn from(tuning: PartitionTuning) -> Self {
        let list =
            |knob| (tuning.knob == knob).then(|| tuning.settings.iter().map(|setting| setting.value()).collect());
        Self {
            gpu_watts: list(Knob::GpuWatts),
            gpu_mhz: list(Knob::GpuMhz),
            cpu_mhz: list(Knob::CpuMhz),
            default: tuning.default,
            max_slowdown: Some(tuning.max_slowdown),
        }
    }
}
