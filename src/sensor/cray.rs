//! HPE Cray's pm_counters: the node's DC input and its parts, in whole joules.

use std::path::Path;

use super::source::{Failure, Source};
use super::sysfs::{self, Attribute, FileSensor};
use crate::domain::meter::{Observation, Rank, Sensor, Zone};

const TRIES: usize = 3;

struct Cray {
    counters: Vec<FileSensor>,
    /// Ticks whenever the controller writes the files.
    freshness: Attribute,
    /// Changes when the controller restarts, and its counters with it.
    startup: Attribute,
    epoch: u64,
}

pub(super) fn find(root: &Path) -> Option<Box<dyn Source + Send>> {
    let folder = root.join("sys/cray/pm_counters");
    let counter = |name: &String| {
        let prefix = name.strip_suffix("energy")?;
        let (zone, rank) = match prefix {
            "" => (Zone::Node, Rank::First),
            "cpu_" => (Zone::Cpu, Rank::Last),
            "memory_" => (Zone::Dram, Rank::Last),
            "accel_" if !folder.join("accel0_energy").exists() => (Zone::Gpu(0), Rank::Last),
            _ => (Zone::Gpu(prefix.strip_prefix("accel")?.strip_suffix('_')?.parse().ok()?), Rank::Last),
        };
        Some(FileSensor {
            sensor: Sensor::new(format!("cray:{name}"), zone, rank),
            energy: Some(Attribute::open(folder.join(name))),
            power: Attribute::existing(folder.join(format!("{prefix}power"))),
            scale: 1_000_000,
        })
    };
    let counters: Vec<_> = sysfs::names(&folder).iter().filter_map(counter).collect();
    counters.first()?;
    let [freshness, startup] = ["freshness", "startup"].map(|name| Attribute::open(folder.join(name)));
    Some(Box::new(Cray { counters, freshness, startup, epoch: 0 }))
}

impl Source for Cray {
    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        let mut seen = Vec::new();
        // If the controller keeps writing meanwhile, the last try is good enough: counters lose nothing.
        for _ in 0..TRIES {
            let before = self.freshness.number();
            seen = self.counters.read()?;
            self.epoch = self.startup.number().unwrap_or(self.epoch);
            if self.freshness.number() == before {
                break;
            }
        }
        seen.iter_mut().flat_map(|seen| &mut seen.reading).for_each(|reading| reading.epoch = self.epoch);
        Ok(seen)
    }
}
