//! The service's database: one connection for all who write, and one each for those who read.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{anyhow, ensure};

use super::schedule::now;
use super::threads::{forever, lock};
use crate::domain::time::Timestamp;
use crate::files;
use crate::store::{self, Board, Queue, Store, StoreError};

const BEGAN: &str = "began";

pub struct Database {
    pub cluster: String,
    /// When the service first ran on it.
    pub began: Timestamp,
    pub board: &'static Board,
    /// Threads take turns at one connection, where SQLite would have them sleep and try again.
    writer: Mutex<Store>,
    path: PathBuf,
    inode: u64,
}

impl Database {
    pub fn open(state_dir: &Path, cluster: String) -> anyhow::Result<Self> {
        let path = state_dir.join(store::FILE_NAME);
        // SQLite gives its other files to the owner of this one.
        if File::create_new(&path).is_ok() {
            files::give_to_folder_owner(&path)?;
        }
        let writer = Store::open(&path)?;
        let inode = fs::metadata(&path)?.ino();
        let foreign = |cause| anyhow!("cannot use {}: {cause}; give each its own state-dir", path.display());
        writer.claim_for(&cluster, now()).map_err(|error| match error.downcast() {
            Ok(error) => store::explain(error, &path).into(),
            Err(cause) => foreign(cause),
        })?;
        // Written at every start, to find out now if the file is read-only.
        let began = writer.mark(BEGAN).map(|mark| mark.unwrap_or_else(now));
        let began = began.and_then(|began| {
            writer.set_mark(BEGAN, began)?;
            writer.hasten(Queue::Score, now())?;
            Ok(began)
        });
        let began = began.map_err(|error| store::explain(error, &path))?;
        Ok(Self { cluster, began, board: forever(Board::default()), writer: Mutex::new(writer), path, inode })
    }

    pub fn reader(&self) -> Result<Store, StoreError> {
        Ok(Store::open(&self.path)?.with_board(self.board))
    }

    /// One durable transaction.
    pub fn write<T>(&self, work: impl FnOnce(&Store) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let writer = lock(&self.writer);
        writer.write(|| work(&writer))
    }

    /// SQLite goes on writing to a file that has lost its name, and nodes would give up their receipts for nothing.
    pub fn check_in_place(&self) -> anyhow::Result<()> {
        let is_gone = match fs::metadata(&self.path) {
            Ok(found) => found.ino() != self.inode,
            Err(cause) => cause.kind() == ErrorKind::NotFound,
        };
        ensure!(!is_gone, "{} was moved, removed or replaced: start the service again", self.path.display());
        Ok(())
    }
}
