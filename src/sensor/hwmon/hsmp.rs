//! AMD's host system management port: each socket's watts.

use super::{Chip, Driver, Found};
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::sysfs::FileSensor;

pub(super) const DRIVER: Driver =
    Driver { family: "hsmp", period_seconds: 0.5, knows: |chip| chip.name == "amd_hsmp_hwmon", find };

fn find(chips: &[Chip]) -> Found {
    let socket = |(socket, chip): (usize, &Chip)| {
        let sensor = Sensor::new(format!("hsmp:socket-{socket}"), Zone::Cpu, Rank::Third);
        FileSensor::microwatts(sensor, chip.folder.join("power1_input"))
    };
    chips.iter().enumerate().map(socket).collect()
}
