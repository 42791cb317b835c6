//! NVIDIA Grace, which lists each of its rails as an ACPI power meter.

use super::{Chip, Driver, Found, acpi};
use crate::domain::meter::{Rank, Sensor, Zone};
use crate::sensor::sysfs;

pub(super) const DRIVER: Driver = Driver { family: "grace", period_seconds: 0.25, knows, find };

/// How a label begins, in older and in newer firmware, with our name for the rail. Some firmware says "input power".
const RAILS: [(&str, &str, Zone); 8] = [
    ("module power", "module", Zone::Module),
    ("grace power", "socket", Zone::Cpu),
    ("total power", "socket", Zone::Cpu),
    ("cpu power", "cores", Zone::CpuRail),
    ("cpu rail power", "cores", Zone::CpuRail),
    ("sysio power", "sysio", Zone::CpuRail),
    ("soc rail power", "sysio", Zone::CpuRail),
    ("dram power", "dram", Zone::CpuRail),
];

fn label(chip: &Chip) -> Option<String> {
    Some(chip.text("power1_oem_info")?.to_lowercase()).filter(|label| label.contains("socket"))
}

fn knows(chip: &Chip) -> bool {
    acpi::knows(chip) && label(chip).is_some()
}

fn find(chips: &[Chip]) -> Found {
    let rail = |chip: &Chip| {
        let label = label(chip)?.replace("input power", "power");
        let (id, zone) = match RAILS.iter().find(|(start, ..)| label.starts_with(start)) {
            Some(&(_, name, zone)) => (format!("grace:{name}-{}", sysfs::natural(&label).1), zone),
            None => (format!("grace:{}", label.replace(' ', "-")), Zone::Unknown),
        };
        acpi::average(chip, Sensor::new(id, zone, Rank::First))
    };
    chips.iter().filter_map(rail).collect()
}
