//! Tells our files from others, and brings the schema up to date.

use std::fs::File;
use std::path::Path;

use rusqlite::{ErrorCode, ffi};

use super::{Result, Store, StoreError};

pub(super) const VERSION: usize = 2;
/// Step `n` leads from version `n` to `n + 1`. A released step never changes.
const MIGRATIONS: [&str; VERSION] = [include_str!("schema-1.sql"), include_str!("schema-2.sql")];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"SRAT");

impl Store {
    /// Readies a connection for writing. It keeps no copy, so it is for files that are new, current or drafts.
    pub(super) fn prepare(self, path: &Path) -> Result<Self> {
        let version = self.read(|| self.version(path))?;
        self.use_log()?;
        if version < VERSION {
            self.write(|| self.migrate(path, |_, _| Ok(())))?;
        }
        Ok(self)
    }

    pub(super) fn use_log(&self) -> Result<()> {
        let sql = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864";
        Ok(self.db.execute_batch(sql)?)
    }

    /// Tells how many of all jobs are done, and gives the number that could not be read. The caller holds the transaction.
    pub(super) fn migrate(&self, path: &Path, tell: impl FnMut(u64, u64) -> Result<()>) -> Result<u64> {
        // Asked here, since another process may have migrated while we waited for the lock.
        let version = self.version(path)?;
        for step in &MIGRATIONS[version..] {
            self.db.execute_batch(step)?;
        }
        self.db.pragma_update(None, "application_id", APPLICATION_ID)?;
        self.db.pragma_update(None, "user_version", VERSION as u32)?;
        // Last, since today's code writes today's tables.
        if version == 1 { self.fill_views(tell) } else { Ok(0) }
    }

    pub(super) fn is_outdated(&self, path: &Path) -> Result<bool> {
        Ok((1..VERSION).contains(&self.read(|| self.version(path))?))
    }

    /// 0 for an empty file. Only reads.
    pub(super) fn version(&self, path: &Path) -> Result<usize> {
        let header = |name| self.db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let tables: u32 = self.db.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        match (header("application_id")?, header("user_version")? as usize) {
            (0, 0) if tables == 0 => Ok(0),
            (APPLICATION_ID, found) if found <= VERSION => Ok(found),
            (APPLICATION_ID, found) => Err(StoreError::Newer { path: path.into(), found, known: VERSION }),
            _ => Err(StoreError::Foreign { path: path.into() }),
        }
    }
}

/// Words a failure to open `path` by its cause, which SQLite's own message often lacks.
pub fn explain(error: StoreError, path: &Path) -> StoreError {
    let StoreError::Sqlite(cause) = error else {
        return error;
    };
    match cause.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => StoreError::Foreign { path: path.into() },
        Some(ErrorCode::DatabaseCorrupt) => StoreError::Damaged { path: path.into(), cause: cause.to_string() },
        Some(ErrorCode::CannotOpen) => {
            let refusal = File::options().read(true).write(true).open(path).err();
            let cause = match refusal {
                Some(_) if path.try_exists().is_ok_and(|exists| !exists) => "its folder is missing or read-only".into(),
                Some(refusal) => refusal.to_string(),
                None => "its folder is read-only".into(),
            };
            StoreError::Open { path: path.into(), cause }
        }
        // SQLite words the want of room for the log's index as any other I/O error.
        _ if cause.sqlite_error().is_some_and(|error| error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE) => {
            StoreError::Open { path: path.into(), cause: "the disk is full".into() }
        }
        Some(ErrorCode::DatabaseBusy) => {
            StoreError::Open { path: path.into(), cause: "it is locked, as during an import or an upgrade".into() }
        }
        _ => StoreError::Open { path: path.into(), cause: cause.to_string() },
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rusqlite::Connection;

    use super::*;

    fn refusal(path: &Path) -> String {
        let before = fs::read(path).unwrap();
        let error = Store::open(path).unwrap_err();
        assert_eq!(fs::read(path).unwrap(), before, "the file was changed");
        error.to_string()
    }

    #[test]
    fn a_newer_schema_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        Store::open(&path).unwrap().db.pragma_update(None, "user_version", 99).unwrap();
        assert!(refusal(&path).contains("schema version 99"));
    }

    #[test]
    fn other_files_are_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        Connection::open(&path).unwrap().execute_batch("CREATE TABLE notes (text)").unwrap();
        assert!(refusal(&path).contains("not a slurm-ratio database"));
        fs::write(&path, "JobID|Start|End\n".repeat(100)).unwrap();
        assert!(refusal(&path).contains("not a slurm-ratio database"));
    }

    #[test]
    fn a_truncated_file_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        drop(Store::open(&path).unwrap());
        File::options().write(true).open(&path).unwrap().set_len(9000).unwrap();
        assert!(refusal(&path).contains("is damaged"));
    }

    #[test]
    fn a_missing_folder_is_named() {
        let error = Store::open(Path::new("/no/such/folder/db")).unwrap_err();
        assert_eq!(error.to_string(), "cannot open /no/such/folder/db: its folder is missing or read-only");
    }
}
