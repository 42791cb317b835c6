//! Messages that wait for the service's acknowledgement, a file for each turn at the ledger.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Folder, NodeError};
use crate::domain::receipt::Message;
use crate::files;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Envelope<M> {
    version: u32,
    messages: M,
}

pub fn put(folder: &Folder, sequence: u64, messages: Vec<Message>) -> Result<(), NodeError> {
    let json = serde_json::to_vec(&Envelope { version: VERSION, messages }).map_err(io::Error::from);
    let path = folder.outbox().join(format!("{sequence:020}.json"));
    json.and_then(|json| files::replace(&path, &json, 0o600)).map_err(NodeError::at(folder.outbox()))?;
    // Opened for reading too, since a write to a pipe with no reader would kill this process.
    let _ = open_doorbell(folder, true).and_then(|mut doorbell| doorbell.write(b"!"));
    Ok(())
}

/// A later release's file is `Unsupported`, which is no damage: it waits for that release to come back.
pub fn read(path: &Path) -> io::Result<Vec<Message>> {
    let json = files::read_limited(path, MAX_BYTES)?;
    match serde_json::from_slice::<Envelope<IgnoredAny>>(&json)?.version {
        VERSION => Ok(serde_json::from_slice::<Envelope<_>>(&json)?.messages),
        version => Err(io::Error::new(io::ErrorKind::Unsupported, format!("it has format {version}"))),
    }
}

/// Whether slurmd's courier is listening: a pipe opens for writing only while it has a reader.
pub fn has_courier(folder: &Folder) -> bool {
    open_doorbell(folder, false).is_ok()
}

pub fn open_doorbell(folder: &Folder, to_read: bool) -> io::Result<std::fs::File> {
    OpenOptions::new().read(to_read).write(true).custom_flags(libc::O_NONBLOCK).open(folder.doorbell())
}
