mod growth;
mod samples;
mod saving;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::NodeError;
use super::ledger_file::LedgerFile;
use super::slots::{self, Header};
use super::state::State;
use crate::stored::packed;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

fn as_json(state: &State) -> Value {
    document_as_json(state.write(&Default::default()).unwrap())
}

fn document_as_json(document: Vec<u8>) -> Value {
    fn convert(packed: &rmpv::Value) -> Value {
        let key = |key: &rmpv::Value| key.as_str().map_or(key.to_string(), str::to_owned);
        match packed {
            rmpv::Value::Binary(sealed) => convert(&packed::tree(sealed).unwrap()),
            rmpv::Value::Map(fields) => fields.iter().map(|(name, value)| (key(name), convert(value))).collect(),
            rmpv::Value::Array(items) => items.iter().map(convert).collect(),
            plain => rmp_serde::from_slice(&packed::pack_tree(plain)).unwrap(),
        }
    }
    convert(&rmpv::Value::Binary(document))
}

/// A copy of a sample ledger, which each call uses as another process would.
struct Scratch(TempDir);

impl Scratch {
    fn of(name: &str) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        fs::write(scratch.path(), fs::read(sample(name)).unwrap()).unwrap();
        scratch
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("ledger")
    }

    fn try_load(&self) -> Result<Option<State>, NodeError> {
        LedgerFile::open(self.path())?.lock()?.load()
    }

    fn load(&self) -> State {
        self.try_load().unwrap().unwrap()
    }

    fn change(&self, work: impl FnOnce(&mut State)) {
        let mut file = LedgerFile::open(self.path()).unwrap();
        let mut locked = file.lock().unwrap();
        let mut state = locked.load().unwrap().unwrap();
        work(&mut state);
        locked.save(&state).unwrap();
    }

    fn converted(self) -> Self {
        let mut file = LedgerFile::open(self.path()).unwrap();
        let mut locked = file.lock().unwrap();
        let state = locked.load().unwrap().unwrap();
        locked.stop_sharing();
        locked.save(&state).unwrap();
        self
    }
}

/// The version and the current body.
fn stored(path: &Path) -> (u32, Vec<u8>) {
    let file = slots::open(path).unwrap();
    let header = Header::read(&file).unwrap();
    (header.version().unwrap(), header.slots().next().unwrap().body(&file, &mut Vec::new()).unwrap().into())
}

fn store(path: &Path, version: u32, body: &[u8]) {
    let file = slots::open(path).unwrap();
    Header::read(&file).unwrap().slots().next().unwrap_or_default().succeed(&file, version, body, true).unwrap();
}
