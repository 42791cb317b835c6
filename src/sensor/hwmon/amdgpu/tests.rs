//! Made-up trees, after the driver's source.

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::sensor::hwmon::chips;
use crate::sensor::source::Source;

struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, path: &str, content: &str) {
        let path = self.0.path().join("sys").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn card(&self, render: u32, files: &[(&str, &str)]) {
        self.write(&format!("class/hwmon/hwmon{render}/name"), "amdgpu\n");
        self.write(&format!("class/hwmon/hwmon{render}/device/drm/renderD{render}/dev"), "");
        files.iter().for_each(|(name, text)| self.write(&format!("class/hwmon/hwmon{render}/device/{name}"), text));
    }

    fn mi300(&self, render: u32, id: &str, mode: &str) {
        self.card(render, &[("device", id), ("current_compute_partition", mode)]);
        for spare in render + 1..render + 8 {
            self.write(&format!("devices/platform/amdgpu_xcp_{}/drm/renderD{spare}/dev", spare - 129), "");
        }
    }

    fn found(&self) -> Found {
        find(&chips(self.0.path()))
    }

    /// Each one's file, card and the parts of that card.
    fn devices(&self) -> Vec<(String, u32, u32)> {
        self.found().devices.into_iter().map(|device| (device.files.concat(), device.card, device.of)).collect()
    }
}

fn parts(card: u32, of: u32) -> Vec<(String, u32, u32)> {
    (card..card + of).map(|render| (format!("renderD{render}"), card, of)).collect()
}

#[test]
fn a_card_has_as_many_partitions_as_its_mode_says() {
    let tree = Tree::new();
    tree.mi300(128, "0x74a1", "CPX\n");
    tree.mi300(136, "0x74a1", "SPX\n");
    tree.mi300(144, "0x74a1", "DPX\n");
    tree.mi300(152, "0x74a0", "CPX\n");
    assert_eq!(tree.devices(), [parts(128, 8), parts(136, 1), parts(144, 2), parts(152, 6)].concat());
}

#[test]
fn the_compute_driver_knows_best_which_partitions_are_in_use() {
    let tree = Tree::new();
    tree.write("class/kfd/kfd/topology/nodes/0/properties", "location_id 0\ndomain 0\ndrm_render_minor 0\n");
    for (card, domain) in [(128, 0), (136, 1)] {
        tree.mi300(card, "0x74a2", "CPX\n");
        for part in 0..4 {
            let text = format!("location_id {}\ndomain {domain}\ndrm_render_minor {}\n", 0x100 | part, card + part);
            tree.write(&format!("class/kfd/kfd/topology/nodes/{}/properties", card + part), &text);
        }
    }
    assert_eq!(tree.devices(), [parts(128, 4), parts(136, 4)].concat());
}

#[test]
fn a_load_is_the_whole_cards_and_unknown_where_the_driver_gives_none() {
    let tree = Tree::new();
    tree.card(128, &[("device", "0x740c"), ("gpu_busy_percent", "100\n"), ("mem_info_vram_used", "5000\n")]);
    tree.card(129, &[("device", "0x740c"), ("gpu_busy_percent", "0\n"), ("mem_info_vram_used", "10\n")]);
    tree.card(130, &[("device", "0x74a0"), ("gpu_busy_percent", "65535\n"), ("mem_info_vram_used", "0\n")]);
    let load = |card, units, busy, memory_bytes| CardLoad { card, units, busy, memory_bytes };
    assert_eq!(tree.found().loads(), [load(128, 2, Some(0.5), Some(5010)), load(130, 1, None, None)]);
}
