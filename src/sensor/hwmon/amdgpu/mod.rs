//! AMD GPUs: their watts, the energy counter of an Instinct, and how busy each is.

mod partitions;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use self::partitions::Partitions;
use super::{Chip, Driver, Found};
use crate::domain::gpu_use::CardLoad;
use crate::domain::meter::{Observation, Rank, Reading, Sensor, Zone};
use crate::sensor::gpus::{Device, amd_metrics};
use crate::sensor::sysfs::{Attribute, FileSensor};

pub(super) const DRIVER: Driver =
    Driver { family: "amdgpu", period_seconds: 0.25, knows: |chip| chip.name == "amdgpu", find };

/// PCI device ids. An MI250 is two GPUs, of which the first reports for both; an MI300A holds the processor.
const MI250: [&str; 2] = ["0x7408", "0x740c"];
const MI210: &str = "0x740f";
const MI300A: &str = "0x74a0";

/// What a GPU has to tell besides its watts.
pub(super) struct Gpu {
    card: u32,
    /// How many GPUs Slurm makes of its card.
    units: u32,
    is_mi200: bool,
    metrics: Option<Attribute>,
    busy_percent: Option<Attribute>,
    memory_bytes: Option<Attribute>,
}

fn find(chips: &[Chip]) -> Found {
    let mut found = Found::default();
    let Some(partitions) = chips.first().and_then(Chip::sys).map(Partitions::find) else { return found };
    let mut first_die = None;
    let cards: Vec<_> = chips.iter().enumerate().map(|(ordinal, chip)| chip.card(ordinal)).collect();
    for (chip, device) in chips.iter().zip(cards.iter().cloned()) {
        let model = chip.text("device/device");
        let is = |id: &str| model.as_deref() == Some(id);
        let mut zone = match chip.text("in1_label").as_deref() {
            _ if is(MI300A) => Zone::Module,
            // Only a GPU on the processor's own die has a northbridge voltage, and its watts are the package's.
            Some("vddnb") => Zone::CpuRail,
            _ => Zone::Gpu(device.card),
        };
        let has_own_memory = matches!(zone, Zone::Gpu(_));
        let id = format!("amdgpu:{}", device.card);
        let is_mi250 = MI250.into_iter().any(is);
        let devices = if !is_mi250 {
            let mode = chip.text("device/current_compute_partition");
            partitions.of(&device, &cards, mode.and_then(|mode| partitions::count(&mode, is(MI300A))))
        } else if let Some(card) = first_die.take() {
            zone = Zone::GpuRail;
            vec![Device { card, of: 2, ..device }]
        } else {
            first_die = Some(device.card);
            vec![Device { of: 2, ..device }]
        };
        let attribute = |name| Attribute::existing(chip.folder.join("device").join(name));
        found.amd_gpus.push(Gpu {
            card: devices[0].card,
            units: devices[0].of,
            is_mi200: is_mi250 || is(MI210) || model.is_none(),
            metrics: attribute("gpu_metrics"),
            busy_percent: attribute("gpu_busy_percent"),
            memory_bytes: attribute("mem_info_vram_used").filter(|_| has_own_memory),
        });
        found.devices.extend(devices);
        // The two are one quantity, and the average misses less between polls.
        let file = chip.file("power1_average").or_else(|| chip.file("power1_input"));
        let file = file.unwrap_or_else(|| chip.folder.join("power1_input"));
        found.sensors.push(FileSensor::microwatts(Sensor::new(id, zone, Rank::First), file));
    }
    found
}

pub(in crate::sensor) struct PowerCap {
    /// In microwatts.
    pub file: PathBuf,
    pub covers_the_processor: bool,
}

pub(super) fn power_cap(chip: &Chip) -> Option<PowerCap> {
    let says = |file, text| chip.text(file).as_deref() == Some(text);
    let covers_the_processor = says("device/device", MI300A) || says("in1_label", "vddnb");
    Some(PowerCap { file: chip.file("power1_cap")?, covers_the_processor })
}

impl Gpu {
    /// The watts stay beside the counter, so that the meter can judge one by the other.
    pub fn add_counter(&self, seen: &mut Observation) {
        let mut table = [0; amd_metrics::MAX_BYTES];
        let Some(length) = self.metrics.as_ref().and_then(|file| file.read_into(&mut table).ok()) else { return };
        if let Some(microjoules) = amd_metrics::microjoules(&table[..length], self.is_mi200) {
            let watts = seen.reading.as_ref().ok().and_then(|reading| reading.watts);
            seen.reading = Ok(Reading { watts, ..Reading::counter(microjoules) });
        }
    }
}

/// An MI250's two dies make one load.
pub(super) fn loads(gpus: &[Gpu]) -> Vec<CardLoad> {
    let of_card = |dies: &[Gpu]| {
        let sum = |file: fn(&Gpu) -> &Option<Attribute>, most: u64| {
            let read = |die| file(die).as_ref()?.number().ok().filter(|&number| number <= most);
            dies.iter().map(read).sum::<Option<u64>>()
        };
        CardLoad {
            card: dies[0].card,
            units: dies[0].units,
            busy: sum(|die| &die.busy_percent, 100).map(|percent| percent as f64 / 100.0 / dies.len() as f64),
            memory_bytes: sum(|die| &die.memory_bytes, 1 << 50),
        }
    };
    gpus.chunk_by(|one, next| one.card == next.card).map(of_card).collect()
}
