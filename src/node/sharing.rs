//! The ledger while slurmstepds of the first release may still use it.
//!
//! They read only version 1, so the ledger stays that. Each save of ours also leaves the whole state in a companion
//! file, from which the next load takes the fields that version 1 has no place for.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::slots::{self, Header};
use crate::stored::ledger_v1;
use crate::stored::packed::Layout;
use crate::stored::unknown::Unknown;

const COMPANION_VERSION: u32 = 2;

pub struct Companion {
    path: PathBuf,
    /// Opened while the process is root. Without it, newer fields read as their defaults.
    file: Option<File>,
}

impl Companion {
    pub fn of(ledger: &Path) -> Self {
        Self { path: ledger.with_extension("companion"), file: None }
    }

    pub fn open(&mut self) {
        self.file = self.file.take().or_else(|| slots::open(&self.path).ok().inspect(slots::reserve));
    }

    /// The document that a version 1 body stands for, in the open layout.
    pub fn widen(&self, body: &[u8]) -> Option<Vec<u8>> {
        let mut document = Layout::Open.pack(&postcard::from_bytes::<ledger_v1::State>(body).ok()?).ok()?;
        self.newer_fields().unwrap_or_default().put_back(&mut document);
        Some(document)
    }

    /// Keeps `document`, and gives the version 1 body that holds as much of it as can be.
    pub fn narrow(&self, document: &[u8]) -> io::Result<Vec<u8>> {
        let narrowed: ledger_v1::State = Layout::Open.unpack(document).map_err(io::Error::other)?;
        if let Some(file) = &self.file {
            let current = Header::read(file)?.slots().next().unwrap_or_default();
            // On a full disk the books go on. No fields are better than outdated ones.
            if current.succeed(file, COMPANION_VERSION, document, false).is_err() {
                file.set_len(0)?;
            }
        }
        postcard::to_stdvec(&narrowed).map_err(io::Error::other)
    }

    pub fn remove(&mut self) {
        self.file = None;
        let _ = fs::remove_file(&self.path);
    }

    fn newer_fields(&self) -> Option<Unknown> {
        let file = self.file.as_ref()?;
        let whole = Header::read(file).ok()?.slots().next()?.body(file)?;
        let known = Layout::Open.pack(&Layout::Open.unpack::<ledger_v1::State>(&whole).ok()?).ok()?;
        Some(Unknown::between(&whole, &known))
    }
}
