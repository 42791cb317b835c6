//! The locked file that holds a node's state, in the version that all of the node's processes can read.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use super::sharing::Companion;
use super::slots::{self, Header, Slot};
use super::state::{Glance, State};
use super::{NodeError, lock};
use crate::stored::unknown::Unknown;

const FIRST_VERSION: u32 = 1;
/// New fields need no new version.
const VERSION: u32 = 2;
/// A holder needs the lock for about a millisecond.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// Once nobody has saved for that long, the holder is likely stopped, and no hook should wait it out again.
const STALE_LOCK_PATIENCE: Duration = Duration::from_millis(500);

pub struct LedgerFile {
    path: PathBuf,
    file: File,
    companion: Companion,
    /// For bodies. Fresh memory would cost a poll more than all else that it does.
    buffer: Vec<u8>,
    /// What this process saved last. While no other has saved since, nothing need be read.
    kept: Option<(Slot, State, Unknown)>,
}

pub struct Locked<'a> {
    ledger: &'a mut LedgerFile,
    current: Slot,
    /// Of the current body, and of the next.
    found_version: u32,
    version: u32,
    /// What a later release has stored.
    unknown: Unknown,
}

impl LedgerFile {
    pub fn open(path: PathBuf) -> Result<Self, NodeError> {
        let file = slots::open(&path).map_err(NodeError::at(&path))?;
        let mut companion = Companion::of(&path);
        if Header::read(&file).is_ok_and(|header| header.version() == Some(FIRST_VERSION)) {
            companion.open();
        }
        Ok(Self { file, companion, buffer: Vec::new(), path, kept: None })
    }

    /// One job as it was last saved. It takes no lock: a save that gets in the way fails the checksum.
    pub fn glance(&mut self, job: u32) -> Option<Glance> {
        let header = Header::read(&self.file).ok().filter(|header| header.version() == Some(VERSION))?;
        Glance::at(header.slots().next()?.body(&self.file, &mut self.buffer)?, job)
    }

    pub fn lock(&mut self) -> Result<Locked<'_>, NodeError> {
        if self.file.metadata().is_ok_and(|file| file.nlink() == 0) {
            self.file = slots::open(&self.path).map_err(NodeError::at(&self.path))?;
        }
        lock::take(&self.file, &self.path, |waited| self.has_waited_enough(waited))?;
        let (current, unknown) = (Slot::default(), Unknown::default());
        Ok(Locked { ledger: self, current, found_version: VERSION, version: VERSION, unknown })
    }

    fn has_waited_enough(&self, waited: Duration) -> bool {
        let unsaved_for = || self.file.metadata().ok()?.modified().ok()?.elapsed().ok();
        waited > LOCK_PATIENCE || (waited > STALE_LOCK_PATIENCE && unsaved_for() > Some(LOCK_PATIENCE))
    }

    /// None for a damaged body. One that is whole and still unreadable is a later release's.
    fn read(&mut self, version: u32, slot: Slot) -> Result<Option<(State, Unknown)>, NodeError> {
        let Some(body) = slot.body(&self.file, &mut self.buffer) else { return Ok(None) };
        match version {
            FIRST_VERSION => {
                self.companion.open();
                Ok(self.companion.widen(body).and_then(|document| State::read(&document)))
            }
            VERSION => State::read(body).map(Some).ok_or_else(|| self.newer(version)),
            _ => Ok(None),
        }
    }

    fn newer(&self, version: u32) -> NodeError {
        NodeError::Newer { path: self.path.clone(), version }
    }
}

impl Locked<'_> {
    /// None for a new file, and for a damaged one, which is logged and copied aside.
    pub fn load(&mut self) -> Result<Option<State>, NodeError> {
        let ledger = &mut *self.ledger;
        let header = Header::read(&ledger.file).map_err(NodeError::at(&ledger.path))?;
        let version = header.version().unwrap_or(VERSION);
        if version > VERSION {
            return Err(ledger.newer(version));
        }
        for slot in header.slots() {
            let found = match ledger.kept.take() {
                Some((saved, state, unknown)) if saved == slot => Some((state, unknown)),
                _ => ledger.read(version, slot)?,
            };
            if let Some((state, unknown)) = found {
                (self.current, self.found_version, self.version, self.unknown) = (slot, version, version, unknown);
                return Ok(Some(state));
            }
        }
        if header != Header::default() || ledger.kept.take().is_some() {
            let aside = ledger.path.with_extension("damaged");
            let _ = fs::copy(&ledger.path, &aside);
            log::error!(
                "{} is damaged; starting a new ledger, with the old one kept as {}",
                ledger.path.display(),
                aside.display()
            );
        }
        ledger.companion.remove();
        slots::reserve(&ledger.file);
        Ok(None)
    }

    /// Whether processes of the first release can still use the ledger.
    pub fn is_shared(&self) -> bool {
        self.version == FIRST_VERSION
    }

    /// From the next save on, they cannot.
    pub fn stop_sharing(&mut self) {
        self.version = VERSION;
    }

    pub fn save(&mut self, state: &State) -> Result<(), NodeError> {
        let is_converted = self.version != self.found_version;
        let write = || -> io::Result<Slot> {
            let document = state.write(&self.unknown)?;
            let body = if self.is_shared() { self.ledger.companion.narrow(&document)? } else { document };
            self.current.succeed(&self.ledger.file, self.version, &body, !is_converted)
        };
        self.current = write().map_err(NodeError::at(&self.ledger.path))?;
        if is_converted {
            self.found_version = self.version;
            self.ledger.companion.remove();
            slots::reserve(&self.ledger.file);
            log::info!("{} now has format {VERSION}", self.ledger.path.display());
        }
        Ok(())
    }

    /// Unlocks, keeping `state`, which must be the one last saved, for this process's next turn.
    pub fn keep(mut self, state: State) {
        self.ledger.kept = Some((self.current, state, std::mem::take(&mut self.unknown)));
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let _ = self.ledger.file.unlock();
    }
}
