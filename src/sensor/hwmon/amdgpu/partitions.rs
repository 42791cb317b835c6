//! The partitions of an MI300, each of which is a GPU to Slurm.
//!
//! The first has the card's own files under /dev/dri. For the others the driver makes seven platform devices to a
//! card, whether they are in use or not, with no link back to the card.

use std::collections::BTreeMap;
use std::path::Path;

use crate::sensor::gpus::Device;
use crate::sensor::sysfs;

const MOST_TO_A_CARD: usize = 8;

pub(super) struct Partitions {
    /// The platform devices, each under its own render node's number.
    spares: Vec<Device>,
    /// The compute driver's GPUs: each one's render node, and the PCI domain and slot of its card.
    in_use: BTreeMap<u32, (u32, u32)>,
}

impl Partitions {
    pub fn find(sys: &Path) -> Self {
        let platform = sys.join("devices/platform");
        let names = sysfs::names(&platform).into_iter().filter(|name| name.starts_with("amdgpu_xcp"));
        let spares = names.filter_map(|name| Device::of_drm(&platform.join(name).join("drm"))).collect();
        let nodes = sys.join("class/kfd/kfd/topology/nodes");
        let in_use = sysfs::names(&nodes).into_iter().filter_map(|node| place(&nodes.join(node).join("properties")));
        Self { in_use: in_use.collect(), spares }
    }

    /// `card`, one of the node's `cards`, as Slurm hands it out. `expected` is the number that its mode stands for.
    pub fn of(&self, card: &Device, cards: &[Device], expected: Option<usize>) -> Vec<Device> {
        let spare = |node: u32| self.spares.iter().find(|spare| spare.card == node).cloned();
        let others: Vec<_> = match self.in_use.get(&card.card) {
            Some(own) => {
                // A guest's cards can be functions of one slot.
                let is_part = |&(node, slot): &(&u32, _)| slot == own && cards.iter().all(|card| card.card != *node);
                let bare = |node| Device { files: vec![format!("renderD{node}")], ..Device::whole(node) };
                self.in_use.iter().filter(is_part).map(|(&node, _)| spare(node).unwrap_or_else(|| bare(node))).collect()
            }
            // A card's render nodes are made in one go.
            None => {
                let count = expected.unwrap_or(MOST_TO_A_CARD);
                (card.card..u32::MAX).take(count).skip(1).map_while(spare).collect()
            }
        };
        let of = others.len() as u32 + 1;
        [card.clone()].into_iter().chain(others).map(|part| Device { card: card.card, of, ..part }).collect()
    }
}

/// By `current_compute_partition`. In CPX mode there is one for each compute die.
pub(super) fn count(mode: &str, is_mi300a: bool) -> Option<usize> {
    match mode {
        "SPX" => Some(1),
        "DPX" => Some(2),
        "TPX" => Some(3),
        "QPX" => Some(4),
        "CPX" if is_mi300a => Some(6),
        _ => None,
    }
}

fn place(properties: &Path) -> Option<(u32, (u32, u32))> {
    let text = String::from_utf8(crate::files::read_limited(properties, 1 << 14).ok()?).ok()?;
    let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok());
    // A partition's number stands in the place of the PCI function.
    let slot: u32 = value("location_id")? >> 3;
    Some((value("drm_render_minor")?, (value("domain").unwrap_or(0), slot)))
}
