//! Messages that wait for the service's acknowledgement, a file for each turn at the ledger.
//!
//! Whoever carries them does not read them, since a slurmd may be older than the steps and epilogs under it.

use std::io;
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Folder, NodeError, doorbell};
use crate::domain::receipt::Message;
use crate::files;
use crate::stored::{self, Form};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Envelope<M> {
    version: u32,
    messages: M,
}

/// The first release's courier drops a file with a kind of message that it does not know. So a newer kind starts in
/// [`Folder::held`], where that courier does not look.
pub fn put(folder: &Folder, sequence: u64, messages: &[Message]) -> Result<(), NodeError> {
    let path = folder.outbox().join(format!("{sequence:020}.json"));
    let forms: Vec<_> = messages.iter().map(stored::message::Message::of).collect();
    write(&path, &forms).map_err(NodeError::at(folder.outbox()))?;
    doorbell::ring(folder);
    Ok(())
}

pub fn write(path: &Path, messages: &[impl Serialize]) -> io::Result<()> {
    files::replace(path, &serde_json::to_vec(&Envelope { version: VERSION, messages })?, 0o600)
}

/// A later release's file is `Unsupported`, which is no damage: it waits for that release to come back.
pub fn read(path: &Path) -> io::Result<Vec<Box<RawValue>>> {
    let json = files::read_limited(path, MAX_BYTES)?;
    match serde_json::from_slice::<Envelope<IgnoredAny>>(&json)?.version {
        VERSION => Ok(serde_json::from_slice::<Envelope<_>>(&json)?.messages),
        version => Err(io::Error::new(io::ErrorKind::Unsupported, format!("it has format {version}"))),
    }
}

/// None for a message of a later release.
pub fn understand(message: &RawValue) -> Option<Message> {
    stored::from_json::<stored::message::Message, _>(message.get()).ok()
}
