//! The file that lists every value of the hardware that is not as it was found. It exists only while there is one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::domain::tuning::Change;
use crate::files;
use crate::node::{Folder, NodeError};
use crate::stored::{self, Form};

const VERSION: u32 = 1;
/// Room for some 50,000 CPUs.
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Document<Changes> {
    version: u32,
    changes: Changes,
}

type Stored = Vec<stored::tuning::Change>;

pub(super) fn load(folder: &Folder) -> Result<Vec<Change>, NodeError> {
    let path = folder.tuning_journal();
    read(&path).map_err(|cause| NodeError::Journal { path, cause })
}

fn read(path: &Path) -> io::Result<Vec<Change>> {
    let json = match files::read_limited(path, MAX_BYTES) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        read => read?,
    };
    let Document::<Stored> { version, changes } = serde_json::from_slice(&json)?;
    if version > VERSION { Err(io::Error::other("it is from a later release")) } else { Ok(changes.live()) }
}

/// It is on the disk when this returns, so that a power cut leaves no half of it.
pub(super) fn save(folder: &Folder, changes: &Vec<Change>) -> Result<(), NodeError> {
    let path = folder.tuning_journal();
    let write = || {
        if changes.is_empty() {
            return if path.exists() { fs::remove_file(&path) } else { Ok(()) };
        }
        let mut draft = NamedTempFile::new_in(folder.tuning())?;
        draft.write_all(&serde_json::to_vec(&Document { version: VERSION, changes: Stored::of(changes) })?)?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        File::open(folder.tuning())?.sync_all()
    };
    write().map_err(NodeError::at(&path))
}
