//! Ampere's Arm processors: a chip for each socket, whose two supplies together are the package.

use super::{Chip, Driver, Found};
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::sysfs::FileSensor;

pub(super) const DRIVER: Driver =
    Driver { family: "ampere", period_seconds: 0.5, knows: |chip| chip.name == "apm_xgene", find };

/// Kernels differ in how they number the files, so the label decides.
const SUPPLIES: [(&str, &str); 2] = [("CPU power", "cores"), ("IO power", "io")];

fn find(chips: &[Chip]) -> Found {
    let of_socket = |(socket, chip): (usize, &Chip)| {
        let channels = chip.channels("power", &["input"]);
        let supply = |(label, name): (&str, &str)| {
            let is_it = |channel: &str| chip.text(&format!("{channel}_label")).is_some_and(|found| found == label);
            let (_, file) = channels.iter().find(|(channel, _)| is_it(channel))?;
            let sensor = Sensor::new(format!("ampere:{name}-{socket}"), Zone::Cpu, Rank::Third);
            Some(FileSensor::microwatts(sensor, file.clone()))
        };
        SUPPLIES.map(supply)
    };
    chips.iter().enumerate().flat_map(of_socket).flatten().collect()
}
