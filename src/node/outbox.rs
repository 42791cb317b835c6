//! Messages that wait for the service's acknowledgement, a file for each turn at the ledger.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Folder, NodeError};
use crate::domain::receipt::Message;
use crate::files;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    messages: Vec<Message>,
}

pub fn put(folder: &Folder, sequence: u64, messages: Vec<Message>) -> Result<(), NodeError> {
    let json = serde_json::to_vec(&Envelope { version: VERSION, messages }).map_err(io::Error::from);
    let path = folder.outbox().join(format!("{sequence:020}.json"));
    json.and_then(|json| files::replace(&path, &json, 0o600)).map_err(NodeError::at(folder.outbox()))?;
    // Opened for reading too, since a write to a pipe with no reader would kill this process.
    let _ = open_doorbell(folder, true).and_then(|mut doorbell| doorbell.write(b"!"));
    Ok(())
}

pub fn read(path: &Path) -> io::Result<Vec<Message>> {
    match serde_json::from_slice(&files::read_limited(path, MAX_BYTES)?)? {
        Envelope { version: VERSION, messages } => Ok(messages),
        Envelope { version, .. } => Err(io::Error::new(io::ErrorKind::InvalidData, format!("it has format {version}"))),
    }
}

/// Whether slurmd's courier is listening: a pipe opens for writing only while it has a reader.
pub fn has_courier(folder: &Folder) -> bool {
    open_doorbell(folder, false).is_ok()
}

pub fn open_doorbell(folder: &Folder, to_read: bool) -> io::Result<std::fs::File> {
    OpenOptions::new().read(to_read).write(true).custom_flags(libc::O_NONBLOCK).open(folder.doorbell())
}
