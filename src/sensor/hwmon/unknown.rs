//! Any other chip with watts or joules. `sratio sensors` shows it, so that a site can declare it.

use super::{Chip, Driver, Found};
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::sysfs::FileSensor;

pub(super) const DRIVER: Driver =
    Driver { family: "hwmon", period_seconds: 0.25, knows: |chip| !sensors(chip).is_empty(), find };

fn find(chips: &[Chip]) -> Found {
    chips.iter().flat_map(sensors).collect()
}

fn sensors(chip: &Chip) -> Vec<FileSensor> {
    let place = chip.folder.file_name().unwrap_or_default().to_string_lossy();
    let sensor = |channel| Sensor::new(format!("hwmon:{place}/{}/{channel}", chip.name), Zone::Unknown, Rank::Last);
    let power = chip.channels("power", &["input", "average"]).into_iter();
    let energy = chip.channels("energy", &["input"]).into_iter();
    let power = power.map(|(channel, file)| FileSensor::microwatts(sensor(channel), file));
    power.chain(energy.map(|(channel, file)| FileSensor::microjoules(sensor(channel), file))).collect()
}
