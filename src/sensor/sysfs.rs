//! Sensors that are files with one number each.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::domain::meter::{Observation, Reading, Sensor};
use crate::domain::text::printable;
use crate::files;

/// A file that is read often.
pub(super) struct Attribute {
    path: PathBuf,
    kept: Option<File>,
}

impl Attribute {
    pub fn open(path: PathBuf) -> Self {
        Self { kept: File::open(&path).ok(), path }
    }

    pub fn existing(path: PathBuf) -> Option<Self> {
        path.exists().then(|| Self::open(path))
    }

    /// Goes by the path, since a driver that is reloaded makes new files, and by the descriptor where that is denied.
    pub fn read_into(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match (File::open(&self.path), &self.kept) {
            (Ok(file), _) => file.read_at(buffer, 0),
            (Err(cause), Some(kept)) if cause.kind() != io::ErrorKind::NotFound => kept.read_at(buffer, 0),
            (Err(cause), _) => Err(cause),
        }
    }

    /// The file's first word.
    pub fn number(&self) -> Result<u64, String> {
        let mut buffer = [0; 64];
        let length = self.read_into(&mut buffer).map_err(|cause| unreadable(&self.path, &cause))?;
        let text = String::from_utf8_lossy(&buffer[..length]);
        let word = text.split_whitespace().next().unwrap_or_default();
        word.parse().map_err(|_| printable(&format!("{} contains {word:?}, which is not a count", self.path.display())))
    }
}

pub(super) fn unreadable(path: &Path, cause: &io::Error) -> String {
    let fix = if cause.kind() == io::ErrorKind::PermissionDenied { "; run as root, as slurmd does" } else { "" };
    printable(&format!("cannot read {}: {cause}{fix}", path.display()))
}

pub(super) struct FileSensor {
    pub sensor: Sensor,
    pub energy: Option<Attribute>,
    pub power: Option<Attribute>,
    /// Microjoules or microwatts to a count.
    pub scale: u64,
}

impl FileSensor {
    pub fn microjoules(sensor: Sensor, path: PathBuf) -> Self {
        Self { sensor, energy: Some(Attribute::open(path)), power: None, scale: 1 }
    }

    pub fn microwatts(sensor: Sensor, path: PathBuf) -> Self {
        Self { sensor, energy: None, power: Some(Attribute::open(path)), scale: 1 }
    }

    pub fn is_gone(&self) -> bool {
        self.energy.iter().chain(&self.power).all(|file| !file.path.exists())
    }

    pub fn observe(&self) -> Observation {
        let read = |file: &Option<Attribute>| {
            file.as_ref().map(|file| file.number().map(|count| count.saturating_mul(self.scale))).transpose()
        };
        let watts = read(&self.power).map(|power| power.map(|microwatts| microwatts as f64 / 1e6));
        let reading = read(&self.energy).and_then(|microjoules| {
            let watts = if microjoules.is_some() { watts.unwrap_or_default() } else { watts? };
            Ok(Reading { microjoules, watts, epoch: 0 })
        });
        Observation::new(self.sensor.clone(), reading)
    }
}

/// A short file that is read once, such as a name; trimmed.
pub(super) fn text(path: &Path) -> Option<String> {
    Some(printable(String::from_utf8_lossy(&files::read_limited(path, 4096).ok()?).trim()))
}

/// A folder's names, in natural order.
pub(super) fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_by_cached_key(|name| natural(name));
    names
}

/// A key that puts `card2` before `card10`.
pub(super) fn natural(name: &str) -> (String, u64) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem.into(), name[stem.len()..].parse().unwrap_or(0))
}
