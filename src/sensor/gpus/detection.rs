//! The order in which each `AutoDetect` of gres.conf numbers a node's GPUs.

use super::Device;

/// AMD's and Intel's cards go by their render nodes, which begin here.
pub(in crate::sensor) const FIRST_RENDER_NODE: u32 = 128;

#[derive(Clone, Copy, Debug)]
pub(super) enum Detection {
    /// `nvml`, `rsmi` or `oneapi`: in the order of the vendor's library, which is by bus.
    Library,
    /// `nvidia`: by device file. It knows nothing of MIG.
    Files,
}

impl Detection {
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "off" => None,
            "nvidia" => Some(Self::Files),
            _ => Some(Self::Library),
        }
    }

    /// `devices` come in the library's order, with each card's slices in its place.
    pub fn arrange(self, devices: &mut Vec<Device>, mig_last: bool) {
        match self {
            Self::Library if mig_last => devices.sort_by_key(|device| is_slice(device).then_some(device.card)),
            Self::Library => {}
            Self::Files => {
                devices.iter_mut().filter(|device| is_slice(device)).for_each(|it| *it = Device::whole(it.card));
                devices.sort_by_key(|device| device.card);
                devices.dedup();
            }
        }
    }
}

fn is_slice(device: &Device) -> bool {
    device.card < FIRST_RENDER_NODE && device.of > 1
}
