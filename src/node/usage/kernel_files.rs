//! Reads the kernel's small files, in one read and with no allocation.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Three for each job of a large node, and far below slurmd's limit of descriptors.
const MAX_KEPT: usize = 768;
/// A job's freezer and memory are read only now and then.
const SWEEPS_UNREAD: u8 = 40;

/// Finding a cgroup's file costs several times as much as reading it, so the sampler keeps them open.
#[derive(Debug, Default)]
pub struct KernelFiles {
    /// Each with the sweeps since it was last read.
    kept: HashMap<OsString, (File, u8)>,
    room: usize,
}

impl KernelFiles {
    /// The default keeps none, since every slurmstepd of the node would otherwise hold every job's.
    pub fn keeping() -> Self {
        Self { room: MAX_KEPT, ..Self::default() }
    }

    pub fn read_head<'a>(&mut self, path: &Path, buffer: &'a mut [u8]) -> Option<&'a str> {
        let through_kept = self.kept.get_mut(path.as_os_str()).and_then(|(file, unread)| {
            *unread = 0;
            file.read_at(buffer, 0).ok()
        });
        // A removed cgroup's descriptor fails, and another cgroup may have taken its name.
        let length = through_kept.or_else(|| self.open_and_read(path, buffer))?;
        // A process may give itself a name that is not UTF-8.
        let bytes = buffer.get_mut(..length)?;
        bytes.iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = b'?');
        std::str::from_utf8(bytes).ok()
    }

    /// Closes what has not been read for a while.
    pub fn sweep(&mut self) {
        self.kept.retain(|_, (_, unread)| {
            *unread += 1;
            *unread <= SWEEPS_UNREAD
        });
    }

    fn open_and_read(&mut self, path: &Path, buffer: &mut [u8]) -> Option<usize> {
        self.kept.remove(path.as_os_str());
        let file = File::open(path).ok()?;
        let length = file.read_at(buffer, 0).ok()?;
        if self.kept.len() < self.room {
            self.kept.insert(path.into(), (file, 0));
        }
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_kept_file_is_read_afresh_and_closed_once_nobody_reads_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cpuacct.usage");
        let mut files = KernelFiles::keeping();
        for text in ["10", "200"] {
            fs::write(&path, text).unwrap();
            assert_eq!(files.read_head(&path, &mut [0; 8]), Some(text));
            files.sweep();
            assert_eq!(files.kept.len(), 1);
        }
        (0..SWEEPS_UNREAD).for_each(|_| files.sweep());
        assert!(files.kept.is_empty());
    }
}
