//! Follows ratio.toml in a daemon, so that a change needs no restart.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Config;

/// Notices that a file has been edited, replaced, created or removed.
#[derive(Debug)]
pub struct Watch {
    path: PathBuf,
    /// Inode, size and time of change; None before the first look.
    seen: Option<(u64, u64, i64, i64)>,
}

impl Watch {
    pub fn new(path: PathBuf) -> Self {
        Self { path, seen: None }
    }

    /// True on the first call too.
    pub fn changed(&mut self) -> bool {
        let now = fs::metadata(&self.path).map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
        let now = Some(now.unwrap_or_default());
        std::mem::replace(&mut self.seen, now) != now
    }

    /// The settings, if the watched ratio.toml has changed. See [`Config::load_or_last_good`].
    pub fn reload(&mut self, last_good: &Path) -> Option<Config> {
        self.changed().then(|| Config::load_or_last_good(&self.path, last_good))
    }
}
