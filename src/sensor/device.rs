//! A GPU, or a slice of one, as the sensors find it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::sysfs;

/// What Slurm hands out as one GPU: `parts` of the `of` parts of a card.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub card: u32,
    pub parts: u32,
    pub of: u32,
    pub uuid: Option<String>,
    /// The names of its files under /dev/dri.
    pub files: Vec<String>,
}

impl Device {
    pub fn whole(card: u32) -> Self {
        Self { card, parts: 1, of: 1, uuid: None, files: Vec::new() }
    }

    /// By a device's `drm` folder in sysfs. Its number is that of its render node.
    pub(super) fn of_drm(folder: &Path) -> Option<Self> {
        let files = sysfs::names(folder);
        let render = files.iter().find_map(|file| file.strip_prefix("renderD")?.parse().ok())?;
        Some(Self { files, ..Self::whole(render) })
    }
}
