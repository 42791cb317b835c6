//! RAPL through the kernel's powercap tree, on Intel and AMD processors.

use std::path::Path;

use super::source::Source;
use super::sysfs::{self, FileSensor};
use crate::domain::meter::{Rank, Sensor, Zone};

/// The second is the same package by another register path.
const CONTROL_TYPES: [(&str, &str, Rank); 2] =
    [("intel-rapl:", "rapl", Rank::First), ("intel-rapl-mmio:", "rapl-mmio", Rank::Second)];

pub(super) fn find(root: &Path) -> Option<Box<dyn Source + Send>> {
    let powercap = root.join("sys/class/powercap");
    let listed = sysfs::names(&powercap);
    let mut found: Vec<FileSensor> = Vec::new();
    for (prefix, family, rank) in CONTROL_TYPES {
        let tops = listed.iter().filter(|entry| entry.strip_prefix(prefix).is_some_and(|rest| !rest.contains(':')));
        for top in tops {
            let Some(name) = sysfs::text(&powercap.join(top).join("name")) else { continue };
            // The number in a folder's name is not the socket's; only the zone's name tells that.
            let socket = name.strip_prefix("package-").unwrap_or(&name);
            let zone = match name.split('-').next() {
                Some("package") => Zone::Cpu,
                Some("psys") => Zone::Platform,
                _ => Zone::Unknown,
            };
            let mut add = |folder: &Path, name: &str, zone| {
                let range = sysfs::text(&folder.join("max_energy_range_uj")).and_then(|range| range.parse().ok());
                let id = format!("{family}:{name}");
                if found.iter().all(|known| known.sensor.id != id) {
                    let sensor = Sensor { range: range.filter(|&range| range > 0), ..Sensor::new(id, zone, rank) };
                    found.push(FileSensor::microjoules(sensor, folder.join("energy_uj")));
                }
            };
            add(&powercap.join(top), &name, zone);
            // A subzone is listed flat and again inside its parent, and a copied tree may have only one.
            for parent in [powercap.clone(), powercap.join(top)] {
                for entry in sysfs::names(&parent).iter().filter(|entry| entry.starts_with(&format!("{top}:"))) {
                    let Some(part) = sysfs::text(&parent.join(entry).join("name")) else { continue };
                    // Memory is the package's child in the tree, but electrically outside it.
                    let zone = if part == "dram" { Zone::Dram } else { Zone::CpuRail };
                    let name = format!("{part}-{socket}");
                    add(&parent.join(entry), &name, zone);
                }
            }
        }
    }
    pair_dies(&mut found);
    (!found.is_empty()).then(|| Box::new(found) as _)
}

/// Some kernels list a socket's one counter once for each of its dies, and some number the dies across the sockets.
fn pair_dies(found: &mut [FileSensor]) {
    let die = |id: &str| id.split_once("-die-").and_then(|(socket, die)| Some((socket.to_owned(), die.parse().ok()?)));
    let dies: Vec<Option<(String, u32)>> = found.iter().map(|known| die(&known.sensor.id)).collect();
    for (known, own) in found.iter_mut().zip(&dies) {
        let Some((socket, own)) = own else { continue };
        let first = dies.iter().flatten().filter(|(other, die)| other == socket && die < own).min();
        known.sensor.twin = first.map(|(socket, die)| format!("{socket}-die-{die}"));
    }
}
