//! A setting on its way from the submit hook to a node, and the node's note of each value that it has changed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Knob, Setting, TuningSettings};
use crate::domain::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub partition: String,
    pub knob: Knob,
    /// In watts or megahertz.
    pub value: u32,
}

impl Order {
    /// What travels with a job: `gpu=250W,big=200W`.
    pub(crate) fn text(settings: &[(String, Setting)]) -> String {
        settings.iter().map(|(partition, setting)| format!("{partition}={setting}")).collect::<Vec<_>>().join(",")
    }

    /// A user can forge `text`, so only what the site lists for the partition that the job runs on is taken.
    pub fn checked(text: &str, partition: &str, site: &TuningSettings) -> Result<Option<Self>, String> {
        let Some(asked) = text.split(',').find_map(|item| item.strip_prefix(partition)?.strip_prefix('=')) else {
            return Ok(None);
        };
        match (site.partition.get(partition), asked.parse::<Setting>()) {
            (Some(tuning), Ok(setting)) if tuning.allows(setting) => {
                Ok(Some(Self { partition: partition.into(), knob: tuning.knob, value: setting.value() }))
            }
            _ => Err(format!("this node's ratio.toml does not list {asked:.20} for the partition {partition}")),
        }
    }

    pub(crate) fn setting(&self) -> Setting {
        self.knob.at(self.value)
    }

    pub(crate) fn is_listed(&self, site: &TuningSettings) -> bool {
        site.partition.get(&self.partition).is_some_and(|now| now.knob == self.knob && now.allows(self.setting()))
    }
}

/// One value of the hardware. Its levels are in milliwatts or kilohertz.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dial {
    pub knob: Knob,
    /// A card's number, or the first of the CPUs that have one clock.
    pub device: u32,
}

impl Dial {
    pub(crate) const LEVELS_TO_A_UNIT: u64 = 1000;

    pub(crate) fn setting(self, level: u64) -> Setting {
        self.knob.at(u32::try_from((level + Self::LEVELS_TO_A_UNIT / 2) / Self::LEVELS_TO_A_UNIT).unwrap_or(u32::MAX))
    }
}

impl fmt::Display for Dial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.knob {
            Knob::GpuWatts => write!(f, "the power cap of card {}", self.device),
            Knob::GpuMhz => write!(f, "the clock of card {}", self.device),
            Knob::CpuMhz => write!(f, "the clock limit of CPU {}", self.device),
        }
    }
}

/// Saved before the dial is turned, and dropped only once it is back.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Change {
    pub boot_id: String,
    pub job: u32,
    /// With `job`, this names the attempt.
    pub opened: Timestamp,
    pub order: Order,
    pub device: u32,
    pub found: u64,
    /// What was written, and once it has been read back, what the hardware made of that.
    pub level: u64,
    /// Why it could not be put back.
    pub fault: Option<String>,
}

impl Change {
    pub(crate) fn dial(&self) -> Dial {
        Dial { knob: self.order.knob, device: self.device }
    }

    pub(crate) fn stuck(&self) -> String {
        let (dial, cause) = (self.dial(), self.fault.as_deref().unwrap_or("the tuning process did not finish"));
        format!(
            "{dial} could not be put back from {} to {}: {cause}",
            dial.setting(self.level),
            dial.setting(self.found)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_takes_only_what_the_site_lists_for_the_jobs_own_partition() {
        let site = toml::from_str("partition.gpu.gpu-watts = [250, 200]\npartition.gp.cpu-mhz = [900]").unwrap();
        let value = |text, partition| Order::checked(text, partition, &site).map(|order| order.map(|it| it.value));
        assert_eq!(value("gp=900MHz,gpu=200W", "gpu"), Ok(Some(200)));
        assert_eq!(value("gpu=200W,gp=900MHz", "gp"), Ok(Some(900)));
        assert_eq!(value("gpu=200W", "cpu"), Ok(None));
        for (forged, partition) in [("gpu=100W", "gpu"), ("gpu=250MHz", "gpu"), ("gpu=", "gpu"), ("cpu=250W", "cpu")] {
            assert!(value(forged, partition).is_err(), "{forged}");
        }
    }
}
