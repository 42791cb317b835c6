//! The amd_energy driver and its fork zenergy: RAPL's registers, widened to 64 bits.

use super::{Chip, Driver, Found};
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::sysfs::FileSensor;

pub(super) const DRIVER: Driver = Driver { family: "amd-energy", period_seconds: 0.25, knows, find };

fn knows(chip: &Chip) -> bool {
    chip.name == "amd_energy" || chip.name == "zenergy"
}

/// The hundreds of `Ecore` counters lie inside the sockets, and each read of one interrupts its core.
fn find(chips: &[Chip]) -> Found {
    let Some(chip) = chips.first() else { return Found::default() };
    let socket = |(channel, file)| {
        let socket: u32 = chip.text(&format!("{channel}_label"))?.strip_prefix("Esocket")?.parse().ok()?;
        Some(FileSensor::microjoules(Sensor::new(format!("amd-energy:socket-{socket}"), Zone::Cpu, Rank::Second), file))
    };
    chip.channels("energy", &["input"]).into_iter().filter_map(socket).collect()
}
