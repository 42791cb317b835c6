//! The SQLite database. Each topic adds its own `impl Store` block in a file of its own.

mod backup;
mod board;
mod books;
mod budgets;
mod calibration;
mod cluster;
mod departments;
mod factors;
mod failures;
mod filter;
mod histories;
mod horizons;
mod identity;
mod indexes;
mod jobs;
mod levers;
mod listing;
mod paths;
mod read_only;
mod receipts;
mod retention;
mod scan;
mod schema;
mod scoring;
mod tasks;
mod totals;
mod tuning;
mod upgrade;
mod usage;
mod views;

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

pub(crate) use self::board::{Board, ClusterNodes, Headcount, NodeNow, Sighting};
pub use self::books::NodeBooks;
pub(crate) use self::calibration::{Calibrations, MAX_PARTITIONS};
pub(crate) use self::departments::TreeChanges;
pub use self::filter::Filter;
pub use self::histories::StoredHistory;
pub use self::identity::Stored;
pub use self::jobs::JobKey;
pub(crate) use self::levers::ComparableRuns;
pub(crate) use self::listing::{Listing, Order};
pub use self::retention::Pruning;
pub(crate) use self::scan::{Beside, Extras, Treatment};
pub use self::schema::explain;
pub use self::scoring::Scoring;
pub use self::tasks::{Queue, Task};
use self::totals::HeldTotals;
pub(crate) use self::upgrade::UpgradeProgress;
pub use self::usage::{JobTotal, Key, Selection};

/// The service's database, within its `state-dir`.
pub const FILE_NAME: &str = "ratio.db";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const BULK_CACHE_KIB: i32 = 48 << 10;
const CACHED_STATEMENTS: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: PathBuf, cause: String },
    #[error("{} has schema version {found}, and this release knows up to {known}: upgrade sratio", path.display())]
    Newer { path: PathBuf, found: usize, known: usize },
    #[error("{} is not a slurm-ratio database; it was left as it is", path.display())]
    Foreign { path: PathBuf },
    #[error("{} is damaged ({cause}); it was left as it is: restore a backup, or move it away", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("database error: {0}")]
    Sqlite(rusqlite::Error),
    #[error("a stored value cannot be read: {0}")]
    Json(serde_json::Error),
    #[error("a stored job cannot be read: {0}")]
    Job(String),
    #[error("--{0} takes at most {most} names", most = filter::MAX_NAMES)]
    LongList(&'static str),
}

// By hand, since `#[from]` would print each cause twice: once in the message and once as its source.
impl From<rusqlite::Error> for StoreError {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Sqlite(cause)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(cause: serde_json::Error) -> Self {
        Self::Json(cause)
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// One connection. Threads open their own: in WAL mode readers and the one writer do not wait for each other.
#[derive(Debug)]
pub struct Store {
    db: Connection,
    board: Option<&'static Board>,
    /// Only during [`Store::write_many`].
    held_totals: RefCell<Option<HeldTotals>>,
}

impl Store {
    /// Creates the file if need be, and upgrades one of an earlier release. A file that is refused is not changed.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let mut store = Self::connect(path)?;
            if store.is_outdated(path)? {
                drop(store);
                Self::upgrade(path, &mut |_| ControlFlow::Continue(()))?;
                store = Self::connect(path)?;
            }
            store.prepare(path)
        };
        open().map_err(|error| schema::explain(error, path))
    }

    pub fn in_memory() -> Result<Self> {
        Self::over(Connection::open_in_memory()?)?.prepare(Path::new(":memory:"))
    }

    fn connect(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        // Made absolute, so that no name is taken for one of SQLite's special ones, such as `:memory:`.
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Self::over(Connection::open_with_flags(absolute, flags)?)
    }

    fn over(db: Connection) -> Result<Self> {
        db.busy_timeout(BUSY_TIMEOUT)?;
        // Else SQLite compiles a statement anew each time that its LIMIT is bound.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        Ok(Self { db, board: None, held_totals: RefCell::default() })
    }

    /// Runs `work` as one durable transaction, undone if it fails or panics. Calls may nest.
    pub fn write<T, E: From<StoreError>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.transaction("BEGIN IMMEDIATE", work)
    }

    /// Runs `work` on one snapshot of the database, whatever is written meanwhile.
    pub fn read<T, E: From<StoreError>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.transaction("BEGIN", work)
    }

    /// [`Store::write`] for a great many jobs. The write-ahead log would take each page twice, and is searched ever
    /// more slowly as it grows, so a rollback journal stands in for it unless others have the file open.
    pub fn write_many<T, E: From<StoreError>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.db.pragma_update(None, "cache_size", -BULK_CACHE_KIB).map_err(StoreError::from)?;
        let is_alone = self.db.execute_batch("PRAGMA journal_mode = DELETE").is_ok();
        let outcome = self.write(|| self.holding_totals(work));
        if is_alone {
            // Failing that, the next to open the file does it.
            let _ = self.db.execute_batch("PRAGMA journal_mode = WAL");
        }
        outcome
    }

    /// Changes whenever another connection has committed.
    pub fn data_version(&self) -> Result<i64> {
        Ok(self.db.pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    /// An inner call joins the outer one, whose outcome decides for both.
    fn transaction<T, E: From<StoreError>>(&self, begin: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        struct UndoUnlessCommitted<'a>(&'a Connection);
        impl Drop for UndoUnlessCommitted<'_> {
            fn drop(&mut self) {
                if !self.0.is_autocommit() {
                    let _ = self.0.execute_batch("ROLLBACK");
                }
            }
        }

        if !self.db.is_autocommit() {
            return work();
        }
        self.db.execute_batch(begin).map_err(StoreError::from)?;
        let _undo = UndoUnlessCommitted(&self.db);
        let outcome = work()?;
        self.db.execute_batch("COMMIT").map_err(StoreError::from)?;
        Ok(outcome)
    }
}
