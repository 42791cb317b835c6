//! An NVIDIA card's power limit and application clock. A locked clock is not used, since NVML cannot read one back.

use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use crate::domain::tuning::{Dial, Knob};
use crate::sensor::nvml;
use crate::sensor::source::Host;

pub(super) struct Nvidia(Nvml);

impl Nvidia {
    pub fn open(host: &Host) -> Result<Self, String> {
        nvml::load(host).map(Self)
    }

    pub fn check_is_whole(&self, card: u32) -> Result<(), String> {
        let is_cut = self.card(card)?.mig_mode().is_ok_and(|mode| mode.current != 0);
        if is_cut { Err(format!("card {card} is cut into MIG slices")) } else { Ok(()) }
    }

    pub fn read(&self, dial: Dial) -> Result<u64, String> {
        let gpu = self.card(dial.device)?;
        match dial.knob {
            Knob::GpuWatts => gpu.power_management_limit().map(u64::from),
            _ => gpu.applications_clock(Clock::Graphics).map(|clock| u64::from(clock) * Dial::LEVELS_TO_A_UNIT),
        }
        .map_err(|cause| format!("NVML cannot read {dial}: {cause}"))
    }

    pub fn write(&self, dial: Dial, level: u64) -> Result<(), String> {
        let mut gpu = self.card(dial.device)?;
        match dial.knob {
            Knob::GpuWatts => gpu.set_power_management_limit(u32::try_from(level).unwrap_or(u32::MAX)),
            _ => set_clock(&mut gpu, dial.setting(level).value()),
        }
        .map_err(|cause| format!("NVML cannot set {dial} to {}: {cause}", dial.setting(level)))
    }

    fn card(&self, card: u32) -> Result<Device<'_>, String> {
        let count = self.0.device_count().map_err(|cause| format!("NVML cannot count the cards: {cause}"))?;
        let mut gpus = (0..count).filter_map(|index| self.0.device_by_index(index).ok());
        gpus.find(|gpu| gpu.minor_number().is_ok_and(|minor| minor == card))
            .ok_or_else(|| format!("NVML finds no card {card}"))
    }
}

/// A card takes only clocks from its own list, so it gets the highest that is not above `megahertz`.
fn set_clock(gpu: &mut Device<'_>, megahertz: u32) -> Result<(), NvmlError> {
    let memory = gpu.applications_clock(Clock::Memory)?;
    let is_default = |kind, clock| gpu.default_applications_clock(kind).is_ok_and(|default| default == clock);
    // Setting even the default clocks would leave the card's boost off.
    if is_default(Clock::Graphics, megahertz) && is_default(Clock::Memory, memory) {
        return gpu.reset_applications_clocks();
    }
    let listed = gpu.supported_graphics_clocks(memory).unwrap_or_default().into_iter();
    gpu.set_applications_clocks(memory, listed.filter(|&clock| clock <= megahertz).max().unwrap_or(megahertz))
}
