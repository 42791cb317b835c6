//! The ledger while slurmstepds of the first release may still use it.
//!
//! They read only version 1, so the ledger stays that. Each save of ours also leaves the whole state in a companion
//! file, from which the next load takes the fields that version 1 has no place for.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::slots::{self, Header};
use crate::stored::ledger_v1;
use crate::stored::packed::{self, pack, pack_tree, tree};
use crate::stored::unknown::Unknown;

const COMPANION_VERSION: u32 = 2;
/// The parts that version 2 seals.
const SEALED: [&[&str]; 2] = [&["ledger", "jobs", "*"], &["sampling"]];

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

    /// The document that a version 1 body stands for.
    pub fn widen(&self, body: &[u8]) -> Option<Vec<u8>> {
        let mut document = as_document(&postcard::from_bytes(body).ok()?)?;
        self.newer_fields().unwrap_or_default().put_back(&mut document);
        Some(document)
    }

    /// Keeps `document`, and gives the version 1 body that holds as much of it as can be.
    pub fn narrow(&self, document: &[u8]) -> io::Result<Vec<u8>> {
        let narrowed = as_first(document).ok_or_else(|| io::Error::other("the state does not fit version 1"))?;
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
        let mut buffer = Vec::new();
        let whole = Header::read(file).ok()?.slots().next()?.body(file, &mut buffer)?;
        Some(Unknown::between(whole, &as_document(&as_first(whole)?)?))
    }
}

fn as_document(first: &ledger_v1::State) -> Option<Vec<u8>> {
    let mut whole = tree(&pack(first).ok()?)?;
    SEALED.iter().for_each(|path| packed::seal_at(&mut whole, path));
    Some(pack_tree(&whole))
}

fn as_first(document: &[u8]) -> Option<ledger_v1::State> {
    let mut whole = tree(document)?;
    packed::unseal_all(&mut whole);
    rmp_serde::from_slice(&pack_tree(&whole)).ok()
}
