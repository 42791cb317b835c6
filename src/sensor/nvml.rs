//! NVIDIA GPUs through NVML: the energy counter where a card has one, else its watts.

use std::env;
use std::path::PathBuf;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::gpus::Device;
use super::source::{Failure, Host, Opened, Plan, Source};
use super::sysfs;
use crate::domain::gpu_use::CardLoad;
use crate::domain::meter::{Observation, Rank, Reading, Sensor, Zone};

pub(super) const FAMILY: &str = "nvml";
const LIBRARY: &str = "libnvidia-ml.so.1";

pub(super) fn plan(host: &Host) -> Option<Plan> {
    let driver = host.first_existing(&["dev/nvidiactl", "proc/driver/nvidia", "sys/module/nvidia"]);
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let offered = env::split_paths(&search_path).any(|folder| folder.join(LIBRARY).exists());
    (driver.is_some() || offered || host.settings.nvml_library.is_some()).then(|| Plan::new(host, FAMILY, 0.25))
}

/// The library stays loaded, since the driver may unload without a client and lose its counters.
struct Gpus {
    library: Nvml,
    /// The minor number of each card, by NVML's index. It is kept for a card that falls off the bus.
    cards: Vec<u32>,
    /// The driver's own list of cards, and what it held. The library may not learn of a later one.
    listing: (PathBuf, Vec<String>),
}

pub(super) fn load(host: &Host) -> Result<Nvml, String> {
    Nvml::builder().lib_path(library_path(host).as_os_str()).init().map_err(|cause| unusable(host, &cause))
}

fn library_path(host: &Host) -> PathBuf {
    host.settings.nvml_library.clone().unwrap_or_else(|| LIBRARY.into())
}

fn unusable(host: &Host, cause: &NvmlError) -> String {
    format!("cannot use {}: {cause}; check the driver, or set [sensors] nvml-library", library_path(host).display())
}

pub(super) fn open(host: &Host) -> Opened {
    let failed = |cause| unusable(host, &cause);
    let folder = host.root.join("proc/driver/nvidia/gpus");
    let listing = (folder.clone(), sysfs::names(&folder));
    let library = load(host)?;
    let minor = |index| library.device_by_index(index).and_then(|gpu| gpu.minor_number()).unwrap_or(index);
    let cards = (0..library.device_count().map_err(failed)?).map(minor).collect();
    Ok(Box::new(Gpus { library, cards, listing }))
}

impl Gpus {
    fn reading(&self, index: u32) -> Result<Reading, NvmlError> {
        let gpu = self.library.device_by_index(index)?;
        let watts = gpu.power_usage().map(|milliwatts| f64::from(milliwatts) / 1e3);
        match gpu.total_energy_consumption() {
            Ok(millijoules) => Ok(Reading { watts: watts.ok(), ..Reading::counter(millijoules.saturating_mul(1000)) }),
            Err(NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_)) => watts.map(Reading::power),
            Err(other) => Err(other),
        }
    }

    /// Empty unless the card is cut into MIG slices.
    fn slices(&self, index: u32, card: u32) -> Result<Vec<Device>, NvmlError> {
        let gpu = self.library.device_by_index(index)?;
        let places = if gpu.mig_mode()?.current == 0 { 0 } else { gpu.mig_device_count()? };
        let slice = |place| {
            let slice = gpu.mig_device_by_index(place).ok()?;
            let parts = slice.attributes().ok()?.compute_instance_slice_count;
            Some(Device { parts, uuid: slice.uuid().ok(), ..Device::whole(card) })
        };
        let slices: Vec<_> = (0..places).filter_map(slice).collect();
        let of = slices.iter().map(|slice| slice.parts).sum();
        Ok(slices.into_iter().map(|slice| Device { of, ..slice }).collect())
    }
}

impl Source for Gpus {
    fn read(&mut self) -> Result<Vec<Observation>, Failure> {
        let observe = |(index, &card)| {
            let reading = self.reading(index).map_err(|cause| match cause {
                NvmlError::NotSupported => "this card reports neither energy nor power".into(),
                NvmlError::GpuLost => "the card has fallen off the bus".into(),
                other => format!("NVML says: {other}"),
            });
            Observation::new(Sensor::new(format!("{FAMILY}:{card}"), Zone::Gpu(card), Rank::First), reading)
        };
        Ok((0..).zip(&self.cards).map(observe).collect())
    }

    /// A card that is cut into MIG slices tells its memory, but no utilisation.
    fn loads(&self) -> Vec<CardLoad> {
        let load = |(index, &card)| {
            let gpu = self.library.device_by_index(index).ok()?;
            let percent = gpu.utilization_rates().ok().map(|rates| rates.gpu).filter(|&percent| percent <= 100);
            let memory_bytes = gpu.memory_info().ok().map(|memory| memory.used);
            Some(CardLoad { card, units: 1, busy: percent.map(|percent| f64::from(percent) / 100.0), memory_bytes })
        };
        (0..).zip(&self.cards).filter_map(load).collect()
    }

    fn devices(&self) -> Vec<Device> {
        let of_card = |(index, &card)| {
            self.slices(index, card).ok().filter(|slices| !slices.is_empty()).unwrap_or_else(|| {
                let uuid = self.library.device_by_index(index).and_then(|gpu| gpu.uuid()).ok();
                vec![Device { uuid, ..Device::whole(card) }]
            })
        };
        (0..).zip(&self.cards).flat_map(of_card).collect()
    }

    fn is_outdated(&self) -> bool {
        let minor = |index| self.library.device_by_index(index).and_then(|gpu| gpu.minor_number());
        sysfs::names(&self.listing.0).iter().any(|card| !self.listing.1.contains(card))
            || self.library.device_count().is_ok_and(|count| count as usize != self.cards.len())
            || (0..).zip(&self.cards).any(|(index, &card)| minor(index).is_ok_and(|now| now != card))
    }
}
