//! A file that holds one body, and a whole one whenever its writer is killed.
//!
//! ```text
//! "SRLEDGER"  version: u32  two slots  ...  bodies
//! slot = generation: u64  offset: u64  length: u64  CRC-32 of the body: u32, all little-endian
//! ```
//! A save writes its body clear of the current one, and then the header. Nothing is renamed: slurmstepd keeps one
//! descriptor while it is not root.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

const MAGIC: [u8; 8] = *b"SRLEDGER";
const HEADER_BYTES: u64 = 68;
const MAX_BODY_BYTES: u64 = 64 << 20;
/// Claimed up front, so that the books go on when the disk fills.
const RESERVED_BYTES: i64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    magic: [u8; 8],
    #[serde(with = "postcard::fixint::le")]
    version: u32,
    slots: [Slot; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    #[serde(with = "postcard::fixint::le")]
    generation: u64,
    #[serde(with = "postcard::fixint::le")]
    offset: u64,
    #[serde(with = "postcard::fixint::le")]
    length: u64,
    #[serde(with = "postcard::fixint::le")]
    checksum: u32,
}

impl Header {
    pub fn read(file: &File) -> io::Result<Self> {
        let mut bytes = [0; HEADER_BYTES as usize];
        file.read_at(&mut bytes, 0)?;
        Ok(postcard::from_bytes(&bytes).unwrap_or_default())
    }

    /// None for a new file, and for one that is not of this kind.
    pub fn version(&self) -> Option<u32> {
        (self.magic == MAGIC).then_some(self.version)
    }

    /// The newest first.
    pub fn slots(mut self) -> impl Iterator<Item = Slot> {
        self.slots.sort_by_key(|slot| std::cmp::Reverse(slot.generation));
        self.slots.into_iter().filter(move |slot| self.magic == MAGIC && slot.length > 0)
    }
}

impl Slot {
    /// None if it is not what was saved.
    pub fn body<'a>(self, file: &File, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        buffer.resize(usize::try_from(self.length).ok().filter(|_| self.length <= MAX_BODY_BYTES)?, 0);
        file.read_exact_at(buffer, self.offset).ok()?;
        (crc32fast::hash(buffer) == self.checksum).then_some(buffer)
    }

    /// Saves `body` as the successor of this slot's. `falls_back` leaves this one for a reader who finds the new
    /// one damaged, which is no use if it is of another version.
    pub fn succeed(self, file: &File, version: u32, body: &[u8], falls_back: bool) -> io::Result<Self> {
        let length = body.len() as u64;
        let fits_before = HEADER_BYTES + length <= self.offset;
        let offset = if fits_before { HEADER_BYTES } else { HEADER_BYTES.max(self.offset + self.length) };
        let next = Self { generation: self.generation + 1, offset, length, checksum: crc32fast::hash(body) };
        let header = Header { magic: MAGIC, version, slots: [next, if falls_back { self } else { Self::default() }] };
        file.write_all_at(body, offset)?;
        file.write_all_at(&postcard::to_stdvec(&header).map_err(io::Error::other)?, 0)?;
        Ok(next)
    }
}

pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Without the room, saves go on for as long as they find some.
pub fn reserve(file: &File) {
    let _ = nix::fcntl::posix_fallocate(file, 0, RESERVED_BYTES);
}
