//! Where a node keeps its state: `ratio/` under its own `SlurmdSpoolDir`.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::NodeError;

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// `spool_dir` is as slurm.conf has it, with `%n` for the node's name and `%h` for the host's.
    pub fn new(spool_dir: &str, node: &str) -> Self {
        let mut spool_dir = spool_dir.replace("%n", node);
        if spool_dir.contains("%h") {
            spool_dir = spool_dir.replace("%h", &super::host::short_host_name());
        }
        Self(Path::new(&spool_dir).join("ratio"))
    }

    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// From the path of a job's results.
    pub(super) fn of_results(file: &Path) -> Option<Self> {
        Some(Self(file.parent()?.parent()?.into()))
    }

    /// Users may pass through to their own job's results and to the socket for inquiries, and see nothing else.
    pub fn create(&self) -> Result<(), NodeError> {
        let private = [self.outbox(), self.held(), self.deferred(), self.sensors(), self.steps(), self.tuning()]
            .map(|folder| (folder, 0o700));
        for (folder, mode) in [(self.0.clone(), 0o711), (self.results(), 0o711)].into_iter().chain(private) {
            match DirBuilder::new().mode(mode).create(&folder) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                created => created.and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(mode))),
            }
            .map_err(NodeError::at(folder))?;
        }
        Ok(())
    }

    pub(super) fn ledger(&self) -> PathBuf {
        self.0.join("ledger")
    }

    pub(super) fn name(&self) -> PathBuf {
        self.0.join("name")
    }

    pub(super) fn steps(&self) -> PathBuf {
        self.0.join("steps")
    }

    pub(super) fn site(&self) -> PathBuf {
        self.0.join("site.json")
    }

    pub(super) fn last_good_config(&self) -> PathBuf {
        self.0.join("last-good.toml")
    }

    pub(super) fn outbox(&self) -> PathBuf {
        self.0.join("outbox")
    }

    /// Messages that the service is too old for.
    pub(super) fn held(&self) -> PathBuf {
        self.0.join("held")
    }

    pub(super) fn doorbell(&self) -> PathBuf {
        self.0.join("doorbell")
    }

    pub(super) fn inquiries(&self) -> PathBuf {
        self.0.join("ask")
    }

    pub(super) fn deferred(&self) -> PathBuf {
        self.0.join("deferred")
    }

    pub(super) fn results(&self) -> PathBuf {
        self.0.join("results")
    }

    /// Also the tuning process's lock.
    pub(super) fn tuning(&self) -> PathBuf {
        self.0.join("tuning")
    }

    pub(super) fn tuning_journal(&self) -> PathBuf {
        self.tuning().join("journal.json")
    }

    pub(super) fn environment(&self) -> PathBuf {
        self.tuning().join("environment.json")
    }

    pub(crate) fn sensors(&self) -> PathBuf {
        self.0.join("sensors")
    }
}

/// The finished files in a folder, by name.
pub(super) fn json_files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> = entries.filter(|path| path.extension() == Some("json".as_ref())).collect();
    files.sort();
    files
}
