//! The ACPI power meter: the firmware's figure for the node, as an average.

use super::{Chip, Driver, Found};
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::sysfs::FileSensor;

pub(super) const DRIVER: Driver = Driver { family: "acpi", period_seconds: 1.0, knows, find };

pub(super) fn knows(chip: &Chip) -> bool {
    chip.name == "power_meter" && chip.text("power1_is_battery").is_none_or(|battery| battery != "1")
}

fn find(chips: &[Chip]) -> Found {
    // The firmware does not say what a meter encloses, and several cannot all be the node's.
    let zone = if chips.len() == 1 { Zone::Node } else { Zone::Unknown };
    let meter = |(index, chip)| average(chip, Sensor::new(format!("acpi:power-meter-{index}"), zone, Rank::Last));
    chips.iter().enumerate().filter_map(meter).collect()
}

pub(super) fn average(chip: &Chip, sensor: Sensor) -> Option<FileSensor> {
    let milliseconds = chip.text("power1_average_interval").and_then(|interval| interval.parse::<u32>().ok());
    let window = f64::from(milliseconds.unwrap_or(0)) / 1e3;
    Some(FileSensor::microwatts(Sensor { window, ..sensor }, chip.file("power1_average")?))
}
