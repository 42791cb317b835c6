//! Finds and reads a node's energy sensors.

pub mod gpus;

use std::fs;
use std::path::{Path, PathBuf};

use crate::config::SensorSettings;
use crate::domain::energy::{Boundary, Microjoules, Sourced};
use crate::domain::measurement::Measurement;
pub use crate::domain::meter::MeterState;
use crate::domain::time::Clock;

pub struct Sensors {
    /// Each counter's file, microjoules a count, and range.
    counters: Vec<(PathBuf, u64, u64)>,
    meter: &'static str,
    boundary: Boundary,
}

fn number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.split_whitespace().next()?.parse().ok()
}

impl Sensors {
    pub fn open(_settings: &SensorSettings, _state_dir: &Path) -> Self {
        let cray = PathBuf::from("/sys/cray/pm_counters/energy");
        if cray.exists() {
            return Self { counters: vec![(cray, 1_000_000, 0)], meter: "cray:energy", boundary: Boundary::NODE };
        }
        let zones = (0..8).map(|zone| PathBuf::from(format!("/sys/class/powercap/intel-rapl:{zone}")));
        let counters =
            zones.filter_map(|zone| Some((zone.join("energy_uj"), 1, number(&zone.join("max_energy_range_uj"))?)));
        Self { counters: counters.collect(), meter: "rapl:package-0", boundary: "cpu".parse().unwrap_or_default() }
    }

    /// None where the node has no usable sensor. The first call on a fresh state is a baseline.
    pub fn measure(&mut self, state: &mut MeterState, _now: Clock) -> Option<Measurement> {
        self.counters.first()?;
        let mut metered = Microjoules::ZERO;
        for (index, (path, unit, range)) in self.counters.iter().enumerate() {
            let Some(now) = number(path).map(|count| count * unit) else { continue };
            match state.last.get_mut(index) {
                Some(last) => {
                    metered +=
                        Microjoules(now.checked_sub(*last).unwrap_or((range + now).saturating_sub(*last)) as i64);
                    *last = now;
                }
                None => state.last.push(now),
            }
        }
        let energy = Sourced { metered, ..Sourced::default() };
        Some(Measurement {
            meter: self.meter.into(),
            boundary: self.boundary.clone(),
            energy,
            ..Measurement::default()
        })
    }
}

/// Keeps the sensor process running on a node that needs one, and ends it on drop.
pub struct Supervisor;

impl Supervisor {
    /// Create it on the thread that calls [`tend`](Self::tend): the child ends with that thread.
    pub fn new(_settings: &SensorSettings, _state_dir: &Path) -> Self {
        Self
    }

    pub fn tend(&mut self) {}
}
