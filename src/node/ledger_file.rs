//! The locked file that holds a node's state.
//!
//! ```text
//! "SRLEDGER"  version: u32  two slots  ...  bodies (postcard)
//! slot = generation: u64  offset: u64  length: u64  CRC-32 of the body: u32, all little-endian
//! ```
//! A save writes its body clear of the current one and then the header, so a process killed at
//! any point leaves a whole state. Nothing is renamed: slurmstepd keeps one descriptor while it is not root.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::NodeError;

const MAGIC: [u8; 8] = *b"SRLEDGER";
const VERSION: u32 = 1;
const HEADER_BYTES: u64 = 68;
const MAX_BODY_BYTES: u64 = 64 << 20;
/// Claimed up front, so that the books go on when the disk fills.
const RESERVED_BYTES: i64 = 512 << 10;
/// A holder needs the lock for about a millisecond.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// Once nobody has saved for that long, the holder is likely stopped, and no hook should wait it out again.
const STALE_LOCK_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Header {
    magic: [u8; 8],
    #[serde(with = "postcard::fixint::le")]
    version: u32,
    slots: [Slot; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Slot {
    #[serde(with = "postcard::fixint::le")]
    generation: u64,
    #[serde(with = "postcard::fixint::le")]
    offset: u64,
    #[serde(with = "postcard::fixint::le")]
    length: u64,
    #[serde(with = "postcard::fixint::le")]
    checksum: u32,
}

pub struct LedgerFile<S> {
    path: PathBuf,
    file: File,
    /// What this process saved last. While no other has saved since, nothing need be read.
    kept: Option<(Slot, S)>,
}

pub struct Locked<'a, S> {
    ledger: &'a mut LedgerFile<S>,
    current: Slot,
}

impl<S> LedgerFile<S> {
    pub fn open(path: PathBuf) -> Result<Self, NodeError> {
        Ok(Self { file: open(&path)?, path, kept: None })
    }

    pub fn lock(&mut self) -> Result<Locked<'_, S>, NodeError> {
        if self.file.metadata().is_ok_and(|file| file.nlink() == 0) {
            self.file = open(&self.path)?;
        }
        let began = Instant::now();
        let mut pause = Duration::from_micros(100);
        loop {
            match self.file.try_lock() {
                Ok(()) => return Ok(Locked { ledger: self, current: Slot::default() }),
                Err(TryLockError::Error(cause)) => return Err(NodeError::at(&self.path)(cause)),
                Err(TryLockError::WouldBlock) if self.has_waited_enough(began.elapsed()) => {
                    return Err(NodeError::Locked { path: self.path.clone() });
                }
                Err(TryLockError::WouldBlock) => sleep(pause),
            }
            pause = (pause * 2).min(Duration::from_millis(10));
        }
    }

    fn has_waited_enough(&self, waited: Duration) -> bool {
        let unsaved_for = || self.file.metadata().ok()?.modified().ok()?.elapsed().ok();
        waited > LOCK_PATIENCE || (waited > STALE_LOCK_PATIENCE && unsaved_for() > Some(LOCK_PATIENCE))
    }
}

impl<S: Serialize + DeserializeOwned> Locked<'_, S> {
    /// None for a new file, and for a damaged one, which is logged and copied aside.
    pub fn load(&mut self) -> Result<Option<S>, NodeError> {
        let LedgerFile { path, file, kept } = &mut *self.ledger;
        let mut bytes = [0; HEADER_BYTES as usize];
        file.read_at(&mut bytes, 0).map_err(NodeError::at(&*path))?;
        let mut header: Header = postcard::from_bytes(&bytes).unwrap_or_default();
        if header.magic == MAGIC && header.version > VERSION {
            return Err(NodeError::Newer { path: path.clone(), version: header.version });
        }
        header.slots.sort_by_key(|slot| std::cmp::Reverse(slot.generation));
        let is_ours = header.magic == MAGIC;
        for slot in header.slots.into_iter().filter(|slot| is_ours && slot.length > 0) {
            let unchanged = kept.take().filter(|(saved, _)| *saved == slot).map(|(_, state)| state);
            if let Some(state) = unchanged.or_else(|| read_body(file, slot)) {
                self.current = slot;
                return Ok(Some(state));
            }
        }
        if header != Header::default() || kept.take().is_some() {
            let aside = path.with_extension("damaged");
            let _ = fs::copy(&*path, &aside);
            log::error!(
                "{} is damaged; beginning a new ledger, with the old one kept as {}",
                path.display(),
                aside.display()
            );
        }
        let _ = nix::fcntl::posix_fallocate(&*file, 0, RESERVED_BYTES);
        Ok(None)
    }

    pub fn save(&mut self, state: &S) -> Result<(), NodeError> {
        let previous = self.current;
        let write = || -> io::Result<Slot> {
            let body = postcard::to_stdvec(state).map_err(io::Error::other)?;
            let length = body.len() as u64;
            let fits_before = HEADER_BYTES + length <= previous.offset;
            let offset = if fits_before { HEADER_BYTES } else { HEADER_BYTES.max(previous.offset + previous.length) };
            let slot = Slot { generation: previous.generation + 1, offset, length, checksum: crc32fast::hash(&body) };
            let header = Header { magic: MAGIC, version: VERSION, slots: [slot, previous] };
            self.ledger.file.write_all_at(&body, offset)?;
            self.ledger.file.write_all_at(&postcard::to_stdvec(&header).map_err(io::Error::other)?, 0)?;
            Ok(slot)
        };
        self.current = write().map_err(NodeError::at(&self.ledger.path))?;
        Ok(())
    }

    /// Unlocks, keeping `state`, which must be the one last saved, for this process's next turn.
    pub fn keep(self, state: S) {
        self.ledger.kept = Some((self.current, state));
    }
}

impl<S> Drop for Locked<'_, S> {
    fn drop(&mut self) {
        let _ = self.ledger.file.unlock();
    }
}

fn open(path: &Path) -> Result<File, NodeError> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .map_err(NodeError::at(path))
}

fn read_body<S: DeserializeOwned>(file: &File, slot: Slot) -> Option<S> {
    let mut body = vec![0; usize::try_from(slot.length).ok().filter(|_| slot.length <= MAX_BODY_BYTES)?];
    file.read_exact_at(&mut body, slot.offset).ok()?;
    (crc32fast::hash(&body) == slot.checksum).then(|| postcard::from_bytes(&body).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn save(path: &Path, text: &str) {
        let mut file = LedgerFile::<String>::open(path.into()).unwrap();
        let mut locked = file.lock().unwrap();
        locked.load().unwrap();
        locked.save(&text.to_owned()).unwrap();
    }

    fn load(path: &Path) -> Result<Option<String>, NodeError> {
        LedgerFile::open(path.into())?.lock()?.load()
    }

    fn overwrite(path: &Path, find: &[u8], with: &[u8]) {
        let at = fs::read(path).unwrap().windows(find.len()).position(|bytes| bytes == find).unwrap();
        open(path).unwrap().write_all_at(with, at as u64).unwrap();
    }

    #[test]
    fn a_torn_save_leaves_the_one_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger");
        for (before, torn) in [("first", "a longer second"), ("the longest of them, the third", "4th")] {
            save(&path, before);
            save(&path, torn);
            assert_eq!(load(&path).unwrap().as_deref(), Some(torn));
            overwrite(&path, torn.as_bytes(), b"xx");
            assert_eq!(load(&path).unwrap().as_deref(), Some(before));
        }
    }

    #[test]
    fn a_damaged_file_is_kept_aside_and_a_newer_one_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ledger");
        fs::write(&path, "no ledger").unwrap();
        save(&path, "anew");
        assert_eq!(fs::read(path.with_extension("damaged")).unwrap(), b"no ledger");

        overwrite(&path, &MAGIC, b"SRLEDGER\x02");
        assert!(matches!(load(&path), Err(NodeError::Newer { version: 2, .. })));
    }
}
