//! The power caps and clocks of a node's hardware. Any of these calls can hang in a driver, so only the tuning
//! process makes them.

mod cpufreq;
mod nvidia;

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use self::nvidia::Nvidia;
use super::gpus::FIRST_RENDER_NODE;
use super::hwmon;
use super::source::Host;
use super::sysfs::Attribute;
use crate::config::SensorSettings;
use crate::domain::tuning::{Dial, Knob};

/// An error is the cause, in words.
pub(crate) trait Dials {
    /// Those that serve `devices` and nothing else. With the whole node, `devices` need list no CPU.
    fn of(&mut self, knob: Knob, devices: &BTreeSet<u32>, is_whole_node: bool) -> Result<Vec<Dial>, String>;

    fn read(&mut self, dial: Dial) -> Result<u64, String>;

    fn write(&mut self, dial: Dial, level: u64) -> Result<(), String>;
}

pub(crate) struct Hardware {
    host: Host,
    nvidia: Option<Result<Nvidia, String>>,
}

enum Control<'a> {
    Nvidia(&'a Nvidia),
    /// With the file's counts to a level.
    File(PathBuf, u64),
}

impl Hardware {
    pub(crate) fn of_this_node(settings: &SensorSettings) -> Self {
        Self { host: Host::this_node(settings), nvidia: None }
    }

    fn control(&mut self, Dial { knob, device }: Dial) -> Result<Control<'_>, String> {
        match knob {
            Knob::CpuMhz => Ok(Control::File(cpufreq::limit(&self.host.root, device), 1)),
            _ if device < FIRST_RENDER_NODE => {
                let opened = self.nvidia.get_or_insert_with(|| Nvidia::open(&self.host));
                opened.as_ref().map(Control::Nvidia).map_err(Clone::clone)
            }
            Knob::GpuWatts => Ok(Control::File(hwmon::amd_power_cap(&self.host.root, device)?.file, 1000)),
            Knob::GpuMhz => Err("only the clock of an NVIDIA card can be set".into()),
        }
    }
}

impl Dials for Hardware {
    fn of(&mut self, knob: Knob, devices: &BTreeSet<u32>, is_whole_node: bool) -> Result<Vec<Dial>, String> {
        if knob == Knob::CpuMhz {
            let clocks = cpufreq::clocks(&self.host.root, Some(devices).filter(|_| !is_whole_node))?;
            return Ok(clocks.into_iter().map(|device| Dial { knob, device }).collect());
        }
        let checked = |&device: &u32| {
            let dial = Dial { knob, device };
            if let Control::Nvidia(cards) = self.control(dial)? {
                cards.check_is_whole(device)?;
            } else if !is_whole_node && hwmon::amd_power_cap(&self.host.root, device)?.covers_the_processor {
                return Err(format!("{dial} also covers CPUs that other jobs may use"));
            }
            Ok(dial)
        };
        devices.iter().map(checked).collect()
    }

    fn read(&mut self, dial: Dial) -> Result<u64, String> {
        match self.control(dial)? {
            Control::Nvidia(cards) => cards.read(dial),
            Control::File(path, counts) => Ok(Attribute::open(path).number()? / counts),
        }
    }

    fn write(&mut self, dial: Dial, level: u64) -> Result<(), String> {
        match self.control(dial)? {
            Control::Nvidia(cards) => cards.write(dial, level),
            Control::File(path, counts) => write_number(&path, level.saturating_mul(counts)),
        }
    }
}

fn write_number(path: &Path, number: u64) -> Result<(), String> {
    let file = OpenOptions::new().write(true).truncate(true).open(path);
    file.and_then(|mut file| file.write_all(format!("{number}\n").as_bytes()))
        .map_err(|cause| format!("cannot write {number} to {}: {cause}", path.display()))
}
