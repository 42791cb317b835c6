//! Opens a database of any known version so that nothing is changed, and no file is left beside it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use nix::unistd::{AccessFlags, access};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::paths::{folder, with_ending};
use super::{Result, Store, StoreError, schema};

/// SQLite makes a `-wal` and a `-shm` file even to read, and only a connection that may write removes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    /// A writer has the file open, or left it so. Its files are used, and stay as they are.
    Alongside,
    /// The two files come and go. An import that was killed is rolled back, as it has to be before any reading.
    Tidying,
    /// There is no way to take locks that would leave no file behind.
    Unlocked { has_log: bool },
}

impl Access {
    fn to(path: &Path) -> Self {
        let size = |ending| fs::metadata(with_ending(path, ending)).map(|file| file.len()).ok();
        // An empty log may be another reader's, and whichever of us ends last has to remove it.
        let has_log = size("-wal").is_some_and(|size| size > 0);
        let is_in_use = size("-wal").and(size("-shm")).or(size("-journal")).is_some();
        let may_write = [path, folder(path)].into_iter().all(|path| access(path, AccessFlags::W_OK).is_ok());
        match (has_log, may_write) {
            (false, true) => Self::Tidying,
            _ if is_in_use => Self::Alongside,
            _ => Self::Unlocked { has_log },
        }
    }

    fn open(self, path: &Path) -> rusqlite::Result<Connection> {
        let read_only = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        match self {
            Self::Alongside => Connection::open_with_flags(path, read_only),
            Self::Tidying => {
                Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)
            }
            Self::Unlocked { has_log: false } => {
                let escaped: String = path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
                Connection::open_with_flags(
                    format!("file:{escaped}?immutable=1"),
                    read_only | OpenFlags::SQLITE_OPEN_URI,
                )
            }
            Self::Unlocked { has_log: true } => {
                let db = Connection::open_with_flags_and_vfs(path, read_only, "unix-none")?;
                db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
                // In this mode the log's index is kept in memory.
                db.pragma_update(None, "locking_mode", "EXCLUSIVE").map(|()| db)
            }
        }
    }
}

/// Temporary views hide the file's own names, and live only in this connection's memory.
const VERSION_1_AS_TODAY: &str = "
    PRAGMA temp_store = MEMORY;
    CREATE TEMP VIEW jobs AS SELECT *, 0.0 AS idle_cores_j, 0.0 AS idle_gpus_j, NULL AS project,
        NULL AS node_list, NULL AS node_seconds, NULL AS tune_asked, NULL AS tune, NULL AS moved_from FROM main.jobs;
    CREATE TEMP TABLE tuned_evidence AS SELECT * FROM evidence WHERE 0;
    CREATE TEMP TABLE job_parts (key, node, job_j);
    CREATE TEMP TABLE account_parents (account, since, parent);
    CREATE TEMP TABLE budgets (account, since, until, kwh, co2e_kg, contact);
    CREATE TEMP TABLE job_labels (key INTEGER PRIMARY KEY, job, name, state, seconds, cr, cpu_use, gpu_use, memory_use)";

impl Store {
    /// Runs `work` on the database at `path`, which it cannot change. An empty file reads as an empty database.
    pub(crate) fn inspect<T, E: From<StoreError>>(
        path: &Path,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let refusal = |cause: String| StoreError::Open { path: path.into(), cause };
        // SQLite keeps its other files beside the target of a link.
        let real = fs::canonicalize(path).map_err(|cause| refusal(cause.to_string()))?;
        let before = last_change(&real);
        let access = Access::to(&real);
        let open = || {
            let store = Self::over(access.open(&real)?)?;
            match store.read(|| store.version(path))? {
                0 => return Self::in_memory(),
                1 => store.db.execute_batch(VERSION_1_AS_TODAY)?,
                _ => {}
            }
            store.db.pragma_update(None, "query_only", true)?;
            Ok::<_, StoreError>(store)
        };
        let outcome = work(&open().map_err(|error| schema::explain(error, path))?);
        if matches!(access, Access::Unlocked { .. }) && last_change(&real) != before {
            return Err(refusal("it was written to while it was being read: try again".into()).into());
        }
        outcome
    }
}

fn last_change(path: &Path) -> [Option<SystemTime>; 2] {
    ["", "-wal"].map(|ending| fs::metadata(with_ending(path, ending)).and_then(|file| file.modified()).ok())
}
