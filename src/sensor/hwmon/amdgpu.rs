//! AMD GPUs, in watts.

use super::{Chip, Driver, Found};
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::gpus::Device;
use crate::sensor::sysfs::FileSensor;

pub(super) const DRIVER: Driver =
    Driver { family: "amdgpu", period_seconds: 0.25, knows: |chip| chip.name == "amdgpu", find };

/// PCI device ids. An MI250 is two GPUs, of which the first reports for both; an MI300A holds the processor.
const MI250: [&str; 2] = ["0x7408", "0x740c"];
const MI300A: &str = "0x74a0";

fn find(chips: &[Chip]) -> Found {
    let mut found = Found::default();
    let mut first_die = None;
    for (ordinal, chip) in chips.iter().enumerate() {
        let device = chip.card(ordinal);
        let model = chip.text("device/device").unwrap_or_default();
        let mut zone = match model.as_str() {
            MI300A => Zone::Module,
            // Only a GPU on the processor's own die has a northbridge voltage, and its watts are the package's.
            _ if chip.text("in1_label").is_some_and(|label| label == "vddnb") => Zone::CpuRail,
            _ => Zone::Gpu(device.card),
        };
        let id = format!("amdgpu:{}", device.card);
        if !MI250.contains(&model.as_str()) {
            found.devices.push(device);
        } else if let Some(card) = first_die.take() {
            zone = Zone::GpuRail;
            found.devices.push(Device { card, of: 2, ..device });
        } else {
            first_die = Some(device.card);
            found.devices.push(Device { of: 2, ..device });
        }
        // The two are one quantity, and the average misses less between polls.
        let file = chip.file("power1_average").or_else(|| chip.file("power1_input"));
        let file = file.unwrap_or_else(|| chip.folder.join("power1_input"));
        found.sensors.push(FileSensor::microwatts(Sensor::new(id, zone, Rank::First), file));
    }
    found
}
