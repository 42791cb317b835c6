//! The kernel's hwmon chips. Reading one can wait on firmware, so each driver has a process.

mod acpi;
mod amd_energy;
mod amdgpu;
mod ampere;
mod grace;
mod hsmp;
mod intel_gpu;
mod unknown;

use std::fs;
use std::path::{Path, PathBuf};

use super::gpus::{Device, FIRST_RENDER_NODE};
use super::source::{Failure, Host, Plan, Source};
use super::sysfs::{self, FileSensor};
use crate::domain::gpu_use::CardLoad;
use crate::domain::meter::Observation;

/// A chip goes to the first driver that knows it.
const DRIVERS: [Driver; 8] = [
    grace::DRIVER,
    acpi::DRIVER,
    amdgpu::DRIVER,
    intel_gpu::DRIVER,
    amd_energy::DRIVER,
    hsmp::DRIVER,
    ampere::DRIVER,
    unknown::DRIVER,
];

struct Driver {
    family: &'static str,
    period_seconds: f64,
    knows: fn(&Chip) -> bool,
    /// Is given all the driver's chips, in the order of their devices.
    find: fn(&[Chip]) -> Found,
}

#[derive(Default)]
struct Found {
    sensors: Vec<FileSensor>,
    devices: Vec<Device>,
    /// One for each sensor, or none.
    amd_gpus: Vec<amdgpu::Gpu>,
}

impl FromIterator<FileSensor> for Found {
    fn from_iter<I: IntoIterator<Item = FileSensor>>(sensors: I) -> Self {
        Self { sensors: sensors.into_iter().collect(), ..Self::default() }
    }
}

impl Source for Found {
    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        let mut seen = self.sensors.read()?;
        self.amd_gpus.iter().zip(&mut seen).for_each(|(gpu, seen)| gpu.add_counter(seen));
        // A driver that was reloaded has its chips under new numbers.
        match seen.first().and_then(|first| first.reading.as_ref().err()) {
            Some(cause) if self.sensors.iter().all(FileSensor::is_gone) => Err(cause.clone().into()),
            _ => Ok(seen),
        }
    }

    fn loads(&self) -> Vec<CardLoad> {
        amdgpu::loads(&self.amd_gpus)
    }

    fn devices(&self) -> Vec<Device> {
        self.devices.clone()
    }

    /// Cards appear one by one while a driver loads, and looking again costs little.
    fn is_outdated(&self) -> bool {
        true
    }
}

struct Chip {
    folder: PathBuf,
    name: String,
}

impl Chip {
    /// Older drivers keep their files with the device.
    fn file(&self, name: &str) -> Option<PathBuf> {
        [self.folder.join(name), self.folder.join("device").join(name)].into_iter().find(|path| path.exists())
    }

    fn text(&self, name: &str) -> Option<String> {
        sysfs::text(&self.file(name)?)
    }

    /// `energy1`, `energy2`, ... for `energy`, each with the first of `endings` that it has a file for.
    fn channels(&self, kind: &str, endings: &[&str]) -> Vec<(String, PathBuf)> {
        let names = [sysfs::names(&self.folder), sysfs::names(&self.folder.join("device"))].concat();
        let stems = names.iter().filter(|name| name.starts_with(kind)).filter_map(|name| name.split_once('_'));
        let mut stems: Vec<_> = stems.map(|(stem, _)| sysfs::natural(stem)).collect();
        stems.sort();
        stems.dedup();
        let with_file = |(_, number)| {
            let file = endings.iter().find_map(|ending| self.file(&format!("{kind}{number}_{ending}")))?;
            Some((format!("{kind}{number}"), file))
        };
        stems.into_iter().filter_map(with_file).collect()
    }

    /// A GPU as Slurm knows it. Its number is that of its render node.
    fn card(&self, ordinal: usize) -> Device {
        Device::of_drm(&self.folder.join("device/drm"))
            .unwrap_or_else(|| Device::whole(FIRST_RENDER_NODE + ordinal as u32))
    }

    /// The `sys` of its `sys/class/hwmon/hwmonN`.
    fn sys(&self) -> Option<&Path> {
        self.folder.ancestors().nth(3)
    }
}

/// The number in `hwmonN` changes from boot to boot; a device's address does not.
fn chips(root: &Path) -> Vec<Chip> {
    let class = root.join("sys/class/hwmon");
    let chip = |entry: &String| {
        let nameless = Chip { folder: class.join(entry), name: String::new() };
        Some(Chip { name: nameless.text("name")?, ..nameless })
    };
    let mut chips: Vec<_> = sysfs::names(&class).iter().filter_map(chip).collect();
    chips.sort_by_cached_key(|chip| fs::read_link(chip.folder.join("device")).ok()?.file_name().map(ToOwned::to_owned));
    chips
}

fn driver_of(chip: &Chip, thorough: bool) -> Option<&'static Driver> {
    DRIVERS
        .iter()
        .filter(|driver| thorough || driver.family != unknown::DRIVER.family)
        .find(|driver| (driver.knows)(chip))
}

pub(super) fn plans(host: &Host) -> Vec<Plan> {
    let needed: Vec<_> =
        chips(&host.root).iter().filter_map(|chip| Some(driver_of(chip, host.thorough)?.family)).collect();
    let drivers = DRIVERS.iter().filter(|driver| needed.contains(&driver.family));
    drivers.map(|driver| Plan::new(host, driver.family, driver.period_seconds)).collect()
}

pub(super) fn amd_power_cap(root: &Path, card: u32) -> Result<amdgpu::PowerCap, String> {
    let chips = chips(root).into_iter().filter(amdgpu::DRIVER.knows);
    let chip = chips.enumerate().find_map(|(ordinal, chip)| (chip.card(ordinal).card == card).then_some(chip));
    chip.as_ref().and_then(amdgpu::power_cap).ok_or_else(|| format!("amdgpu offers no power cap for card {card}"))
}

pub(super) fn families() -> impl Iterator<Item = &'static str> {
    DRIVERS.iter().map(|driver| driver.family)
}

pub(super) fn open(host: &Host, family: &str) -> Box<dyn Source> {
    let mut chips = chips(&host.root);
    chips.retain(|chip| driver_of(chip, host.thorough).is_some_and(|driver| driver.family == family));
    let driver = DRIVERS.iter().find(|driver| driver.family == family);
    Box::new(driver.map(|driver| (driver.find)(&chips)).unwrap_or_default())
}
