//! The snapshot in pieces, as the service hands it to each slurmctld.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::snapshot::{self, HEADER, JournalReader, MAX_CLUSTER_BYTES, MAX_ENTRY_BYTES, Stamp};
use crate::clock;
use crate::domain::advice::ArrayTrial;

/// A piece ends with the entry that takes it past this.
const PIECE_BYTES: u64 = 2 << 20;
pub(super) const MAX_BYTES: usize = MAX_CLUSTER_BYTES as usize + 2 * MAX_ENTRY_BYTES;

/// What a follower holds already. The default is nothing.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Tells a journal from those before and after it.
    pub(super) journal: i64,
    pub(super) position: u64,
    pub(super) cluster: Stamp,
}

/// A follower's query.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ask<'a> {
    pub name: &'a str,
    pub body: Progress,
    pub host: &'a str,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<ArrayTrial>,
}

impl Ask<'_> {
    pub const NAME: &'static str = "snapshot";
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Piece {
    pub reached: Progress,
    pub entries: Vec<ByteBuf>,
    pub has_more: bool,
    /// The partitions' file, unless the follower has it.
    pub cluster: Option<ByteBuf>,
    /// For how long the partitions can be trusted. The two hosts' clocks need not agree.
    pub cluster_life: Duration,
}

impl Piece {
    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        snapshot::decode(bytes)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Feed {
    /// Held open, so that no later journal can have its inode.
    journal: Option<JournalReader>,
    number: i64,
}

impl Feed {
    /// The encoded piece that follows `had`.
    pub fn piece(&mut self, state_dir: &Path, had: Progress) -> io::Result<Vec<u8>> {
        let piece = match self.read(state_dir, had) {
            // Until the service has published there is nothing to read, and nothing wrong.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Piece { reached: had, ..Piece::default() },
            piece => piece?,
        };
        postcard::to_extend(&piece, HEADER.to_vec()).map_err(io::Error::other)
    }

    fn read(&mut self, state_dir: &Path, had: Progress) -> io::Result<Piece> {
        let journal = match self.journal.take().filter(|journal| journal.is_current(state_dir)) {
            Some(journal) => self.journal.insert(journal),
            None => {
                self.number = clock::now().wall.0.max(self.number + 1);
                self.journal.insert(JournalReader::open(state_dir)?)
            }
        };
        let start = if had.journal == self.number { had.position } else { 0 };
        let mut entries = Vec::new();
        let position = journal.read(start, PIECE_BYTES, |entry| entries.push(entry.into()))?;
        let (stamp, cluster_life) = snapshot::cluster_stamp(state_dir)?;
        let cluster = (stamp != had.cluster).then(|| snapshot::cluster_bytes(state_dir)).transpose()?;
        Ok(Piece {
            reached: Progress { journal: self.number, position, cluster: stamp },
            entries,
            has_more: position >= start.saturating_add(PIECE_BYTES),
            cluster: cluster.map(ByteBuf::from),
            cluster_life,
        })
    }
}
