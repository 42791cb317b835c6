//! Intel's discrete GPUs, under the i915 and xe drivers.

use super::{Chip, Driver, Found};
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::sysfs::FileSensor;

pub(super) const DRIVER: Driver = Driver { family: "intel-gpu", period_seconds: 0.25, knows, find };

fn knows(chip: &Chip) -> bool {
    chip.name == "xe" || chip.name == "i915" || chip.name.starts_with("i915_gt")
}

fn find(chips: &[Chip]) -> Found {
    let mut found = Found::default();
    for chip in chips {
        let tile = chip.name.strip_prefix("i915_");
        // A tile is listed after its card.
        let device = chip.card(found.devices.len().saturating_sub(usize::from(tile.is_some())));
        let channels = chip.channels("energy", &["input"]);
        let label = |channel: &str| chip.text(&format!("{channel}_label"));
        // The package lies inside the card, and stands for it where the card has no counter.
        let whole = channels.iter().position(|(channel, _)| label(channel).is_some_and(|label| label == "card"));
        for (index, (channel, file)) in channels.into_iter().enumerate() {
            let id = format!("intel-gpu:{}", device.card);
            let (id, zone) = match tile {
                Some(tile) => (format!("{id}-{tile}"), Zone::GpuRail),
                None if index == whole.unwrap_or(0) => (id, Zone::Gpu(device.card)),
                None => (format!("{id}-{}", label(&channel).unwrap_or(channel)), Zone::GpuRail),
            };
            found.sensors.push(FileSensor::microjoules(Sensor::new(id, zone, Rank::First), file));
        }
        found.devices.extend(tile.is_none().then_some(device));
    }
    found
}
