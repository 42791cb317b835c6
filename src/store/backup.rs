//! Copies a database that is in use, and puts a copy back.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;

use super::{Store, StoreError, schema};

impl Store {
    /// Writes one snapshot to a new file, which only its owner can read. The file appears whole or not at all.
    pub fn back_up(&self, to: &Path) -> anyhow::Result<()> {
        ensure!(!to.exists(), "{} exists already: name a new file", to.display());
        let draft = self.copy_beside(to)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(to).map(drop).with_context(|| format!("cannot write {}", to.display()))
    }

    /// Makes the database at `path` hold what `backup` does, in one transaction that a running service just sees.
    /// What was there is kept at `aside`. True if it was too damaged to open, so that a service must be restarted.
    pub fn restore(path: &Path, backup: &Path, aside: &Path) -> anyhow::Result<bool> {
        let draft = Self::checked(backup)?.copy_beside(path)?;
        let restored = Self::open(draft.path())?;
        let is_damaged = match path.exists().then(|| Self::open(path).and_then(|live| live.check(path).map(|()| live)))
        {
            None => false,
            Some(Ok(mut live)) => {
                live.back_up(aside)?;
                // A running service publishes only the histories that are newer than those it has seen.
                restored
                    .db
                    .execute("UPDATE histories SET revision = revision + ?", [live.history_revision()? + (1 << 20)])?;
                let copied = Backup::new(&restored.db, &mut live.db)?.step(-1)?;
                ensure!(copied == StepResult::Done, "{} is locked by another writer: try again", path.display());
                return Ok(false);
            }
            Some(Err(StoreError::Damaged { .. } | StoreError::Foreign { .. })) => true,
            Some(Err(other)) => return Err(other.into()),
        };
        drop(restored);
        // The service must be able to open what root restores.
        let owner = fs::metadata(path).or_else(|_| fs::metadata(folder(path)))?;
        if nix::unistd::Uid::effective().is_root() {
            chown(draft.path(), Some(owner.uid()), Some(owner.gid()))?;
        }
        for ending in ["", "-wal", "-shm"] {
            let (old, new) = (with_ending(path, ending), with_ending(aside, ending));
            if old.exists() {
                fs::rename(&old, new).with_context(|| format!("cannot move {} away", old.display()))?;
            }
        }
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(is_damaged)
    }

    /// Opens a backup without changing it, if it is ours and sound.
    fn checked(path: &Path) -> anyhow::Result<Self> {
        fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let open = || {
            let store = Self { db: Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)? };
            let version = store.version(path)?;
            store.check(path).map(|()| (store, version))
        };
        match open().map_err(|error| schema::explain(error, path))? {
            (_, 0) => bail!("{} is empty", path.display()),
            (store, _) => Ok(store),
        }
    }

    fn check(&self, path: &Path) -> Result<(), StoreError> {
        match self.db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)) {
            Ok(verdict) if verdict == "ok" => Ok(()),
            Ok(verdict) => Err(StoreError::Damaged { path: path.into(), cause: verdict.replace('\n', " ") }),
            Err(error) => Err(schema::explain(error.into(), path)),
        }
    }

    fn copy_beside(&self, path: &Path) -> anyhow::Result<NamedTempFile> {
        let trouble = || format!("cannot write a copy into {}", folder(path).display());
        let draft = NamedTempFile::with_prefix_in(".sratio-draft", folder(path)).with_context(trouble)?;
        let name = draft.path().to_str().context("the folder's name is not UTF-8")?;
        self.db.execute("VACUUM INTO ?", [name]).map_err(StoreError::from).with_context(trouble)?;
        Ok(draft)
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    OsString::from_iter([path.as_os_str(), ending.as_ref()]).into()
}
