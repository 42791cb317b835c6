//! Which GPUs the node's figure holds, and which of them it can tell apart.

use super::MeterState;
use super::sensor::{Rank, Sensor, Zone};
use super::tree::Role;
use crate::domain::energy::Microjoules;
use crate::domain::measurement::{GpuEnergy, Measurement};

impl Sensor {
    /// The GPU that shares this sensor with a processor. Its driver names such a sensor by the card's number.
    fn shared_card(&self) -> Option<u32> {
        let is_shared = matches!(self.zone, Zone::Module | Zone::CpuRail) && self.rank != Rank::Declared;
        is_shared.then(|| self.id.rsplit(':').next()?.parse().ok())?
    }

    pub(super) fn as_apu(&self, energy: Microjoules) -> Option<GpuEnergy> {
        self.shared_card().filter(|_| self.zone == Zone::Module).map(|card| GpuEnergy { card, energy })
    }
}

impl MeterState {
    /// The last step of a measurement, whose `apus` are those of all usable sensors, counted or not.
    pub(super) fn place_cards(&self, sum: &mut Measurement) {
        let counts = |wanted: fn(&Sensor) -> bool| self.in_role(Role::Counted).any(|track| wanted(&track.sensor));
        if !sum.encloses_gpus {
            sum.apus.clear();
        }
        if !sum.apus.is_empty() {
            // Other sensors' processors, memory and accelerators are these same chips.
            (sum.cpu, sum.dram, sum.unmetered_gpus) = (None, None, false);
            sum.gpus.retain(|gpu| self.tracks.iter().any(|track| is_drivers(&track.sensor, gpu.card)));
        }
        if counts(|sensor| sensor.zone == Zone::Cpu) {
            sum.cards_in_cpu = self.tracks.iter().filter_map(|track| track.sensor.shared_card()).collect();
        }
        // Cards that are numbered from outside may be any of those that jobs hold.
        sum.encloses_gpus |= counts(|sensor| matches!(sensor.zone, Zone::Gpu(_)) && sensor.rank == Rank::Last);
    }
}

fn is_drivers(sensor: &Sensor, card: u32) -> bool {
    sensor.zone == Zone::Gpu(card) && sensor.rank < Rank::Last
}
