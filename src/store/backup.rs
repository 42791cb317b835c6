//! Copies a database that is in use, and puts a copy back.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use anyhow::{Context, ensure};
use rusqlite::backup::{Backup, StepResult};
use tempfile::NamedTempFile;

use super::paths::{folder, with_ending};
use super::{Store, StoreError, schema};

impl Store {
    /// Writes one snapshot to a new file, which only its owner can read. The file appears whole or not at all.
    pub fn back_up(&self, to: &Path) -> anyhow::Result<()> {
        write_new(to, || self.copy_beside(to))
    }

    /// [`Store::back_up`] of a file that is only read, and so keeps its version.
    pub(crate) fn back_up_file(path: &Path, to: &Path) -> anyhow::Result<()> {
        write_new(to, || Self::inspect(path, |store| store.copy_beside(to)))
    }

    /// Makes the database at `path` hold what `backup` does, in one transaction that a running service just sees.
    /// What was there is kept at `aside`. True if it was too damaged to open, so that a service must be restarted.
    pub fn restore(path: &Path, backup: &Path, aside: &Path) -> anyhow::Result<bool> {
        let draft = Self::checked_copy(backup, path)?;
        let restored = Self::connect(draft.path())?.prepare(backup)?;
        let is_damaged = match path.exists().then(|| Self::open(path).and_then(|live| live.check(path).map(|()| live)))
        {
            None => false,
            Some(Ok(mut live)) => {
                if let Some((cluster, since)) = live.cluster()? {
                    restored
                        .claim_for(&cluster, since)
                        .with_context(|| format!("cannot restore {}", backup.display()))?;
                }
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

    /// A copy of `backup` beside `path`, if it is ours and sound.
    fn checked_copy(backup: &Path, path: &Path) -> anyhow::Result<NamedTempFile> {
        fs::File::open(backup).with_context(|| format!("cannot read {}", backup.display()))?;
        Self::inspect(backup, |store| {
            // One that was never given a schema is read as a new database, which is in no file.
            ensure!(store.db.path() != Some(""), "{} is empty", backup.display());
            store.check(backup)?;
            store.copy_beside(path)
        })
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
        // SQLite counts writing the copy against a connection that may only query.
        let only_queries: bool = self.db.pragma_query_value(None, "query_only", |row| row.get(0))?;
        self.db.pragma_update(None, "query_only", false)?;
        let copied = self.db.execute("VACUUM INTO ?", [name]);
        self.db.pragma_update(None, "query_only", only_queries)?;
        copied.map_err(StoreError::from).with_context(trouble)?;
        Ok(draft)
    }
}

fn write_new(path: &Path, draft: impl FnOnce() -> anyhow::Result<NamedTempFile>) -> anyhow::Result<()> {
    ensure!(!path.exists(), "{} exists already: name a new file", path.display());
    let draft = draft()?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}
