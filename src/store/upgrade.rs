//! Brings a database of an earlier release up to date: alone on the file, after a copy, and in one transaction.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use jiff::tz::TimeZone;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::TempPath;

use super::paths::{folder, with_ending};
use super::schema::{self, VERSION};
use super::{Result, Store, StoreError};
use crate::clock;

/// Long enough for a command that has the file open to end, or a service that was told to stop.
const PATIENCE: Duration = Duration::from_secs(5);
const BETWEEN_TRIES: Duration = Duration::from_millis(50);
const BETWEEN_NEWS: Duration = Duration::from_secs(2);
const PAGES_A_STEP: i32 = 1024;

#[derive(Clone, Copy, Debug)]
pub enum UpgradeProgress<'a> {
    Working { stage: Stage, percent: u64 },
    Finished { copy: &'a Path, unreadable_jobs: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Copying,
    Indexing,
}

impl fmt::Display for UpgradeProgress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Working { stage, percent } => {
                let doing = if stage == Stage::Copying { "copying it" } else { "indexing its jobs" };
                write!(f, "upgrading the database to version {VERSION}: {doing}, {percent}%")
            }
            Self::Finished { copy, unreadable_jobs } => {
                write!(f, "upgraded the database; {} is the old copy, for a rollback", copy.display())?;
                if unreadable_jobs > 0 {
                    write!(f, ". Jobs whose detail is damaged, and missing from the views: {unreadable_jobs}")?;
                }
                Ok(())
            }
        }
    }
}

/// Hears of each stage's start, and then every few seconds. It may call the upgrade off.
pub type Watcher<'a> = &'a mut dyn FnMut(UpgradeProgress<'_>) -> ControlFlow<()>;

struct Upgrade<'a> {
    /// With links resolved.
    path: PathBuf,
    watcher: Watcher<'a>,
    last_news: Option<(Stage, Instant)>,
}

impl Store {
    /// Does nothing to a file that is missing, empty or up to date.
    pub(crate) fn upgrade(path: &Path, watcher: Watcher<'_>) -> Result<()> {
        let Ok(real) = fs::canonicalize(path) else { return Ok(()) };
        let Some(store) = Self::alone_if_outdated(path).map_err(|error| schema::explain(error, path))? else {
            return Ok(());
        };
        Upgrade { path: real, watcher, last_news: None }.run(&store).map_err(|error| explain(error, path))
    }

    /// A service of the earlier release would go on writing what it knows, and the views would miss those jobs.
    fn alone_if_outdated(path: &Path) -> Result<Option<Self>> {
        let began = Instant::now();
        // Each try closes the file again, or two that want to upgrade it would keep each other out.
        while Self::connect(path)?.is_outdated(path)? {
            let store = Self::connect(path)?;
            store.db.busy_timeout(Duration::ZERO)?;
            match store.db.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT") {
                Ok(()) => return Ok(store.is_outdated(path)?.then_some(store)),
                Err(cause) if cause.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) => return Err(cause.into()),
                Err(_) if began.elapsed() < PATIENCE => drop(store),
                Err(_) => {
                    let cause = "it needs an upgrade, and another program has it open, such as the service of the \
                                 earlier release: stop or restart that first";
                    return Err(StoreError::Open { path: path.into(), cause: cause.into() });
                }
            }
            thread::sleep(BETWEEN_TRIES);
        }
        Ok(None)
    }
}

impl Upgrade<'_> {
    fn run(&mut self, store: &Store) -> Result<()> {
        let version = store.version(&self.path)?;
        let time = clock::now().wall.in_zone(&TimeZone::UTC).strftime("%Y%m%dT%H%M%SZ").to_string();
        let copy = with_ending(&self.path, &format!(".v{version}-{time}"));
        let draft = self.copy(store)?;
        // A log that was cut short is simply not read, where a journal would have to be rolled back first.
        store.use_log()?;
        let (unreadable_jobs, mut kept) = store.write(|| {
            let path = self.path.clone();
            let unreadable = store.migrate(&path, |done, all| self.tell(Stage::Indexing, done, all))?;
            // Before the commit, so that no upgraded file is ever without its copy.
            let kept = name_durably(draft, &copy).map_err(|cause| self.failure(cause))?;
            Ok::<_, StoreError>((unreadable, kept))
        })?;
        kept.disable_cleanup(true);
        let _ = (self.watcher)(UpgradeProgress::Finished { copy: &copy, unreadable_jobs });
        Ok(())
    }

    fn copy(&mut self, store: &Store) -> Result<TempPath> {
        let draft = self.new_draft().map_err(|cause| self.failure(cause))?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NOFOLLOW;
        let mut to = Connection::open_with_flags(&draft, flags)?;
        to.execute_batch("PRAGMA journal_mode = OFF")?;
        let backup = Backup::new(&store.db, &mut to)?;
        self.tell(Stage::Copying, 0, 1)?;
        while backup.step(PAGES_A_STEP)? != StepResult::Done {
            let [left, all] = [backup.progress().remaining, backup.progress().pagecount].map(i32::unsigned_abs);
            self.tell(Stage::Copying, (all - left).into(), all.into())?;
        }
        Ok(draft)
    }

    /// Always under one name, so that upgrades that are killed do not fill the disk.
    fn new_draft(&self) -> io::Result<TempPath> {
        let (original, draft) = (fs::metadata(&self.path)?, with_ending(&self.path, ".upgrade-draft"));
        let _ = fs::remove_file(&draft);
        let file = File::options().write(true).create_new(true).mode(original.mode() & 0o777).open(&draft)?;
        let draft = TempPath::try_from_path(draft)?;
        // The service must be able to open what root leaves.
        if nix::unistd::geteuid().is_root() {
            fchown(&file, Some(original.uid()), Some(original.gid()))?;
        }
        Ok(draft)
    }

    fn tell(&mut self, stage: Stage, done: u64, all: u64) -> Result<()> {
        if self.last_news.is_some_and(|(last, at)| last == stage && at.elapsed() < BETWEEN_NEWS) {
            return Ok(());
        }
        self.last_news = Some((stage, Instant::now()));
        match (self.watcher)(UpgradeProgress::Working { stage, percent: 100 * done / all.max(1) }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(self.failure("it was told to stop")),
        }
    }

    fn failure(&self, cause: impl fmt::Display) -> StoreError {
        failure(&self.path, cause)
    }
}

/// The file is still removed when the result is dropped.
fn name_durably(draft: TempPath, name: &Path) -> io::Result<TempPath> {
    File::open(&draft)?.sync_all()?;
    draft.persist(name)?;
    let named = TempPath::try_from_path(name)?;
    File::open(folder(name))?.sync_all().map(|()| named)
}

fn explain(error: StoreError, path: &Path) -> StoreError {
    let StoreError::Sqlite(cause) = &error else { return error };
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt) => schema::explain(error, path),
        Some(ErrorCode::DiskFull) => {
            let megabytes = fs::metadata(path).map_or(0, |file| (file.len() * 3 / 2).div_ceil(1_000_000));
            failure(path, format!("the disk is full, and about {megabytes} MB must be free"))
        }
        _ => failure(path, cause),
    }
}

fn failure(path: &Path, cause: impl fmt::Display) -> StoreError {
    let cause = format!("its upgrade to version {VERSION} failed, and nothing was changed: {cause}");
    StoreError::Open { path: path.into(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../tests/formats/1/cluster/ratio.db");

    #[test]
    fn one_that_is_called_off_leaves_the_file_as_it_was_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        fs::write(&path, SAMPLE).unwrap();
        for last in [Stage::Copying, Stage::Indexing] {
            let outcome = Store::upgrade(&path, &mut |progress| match progress {
                UpgradeProgress::Working { stage, .. } if stage == last => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            });
            assert!(outcome.unwrap_err().to_string().ends_with("it was told to stop"));
            assert!(fs::read(&path).unwrap() == SAMPLE);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }
}
