//! What the service's threads have in common.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::directory::Directory;
use super::feeder::Waits;
use super::settings::Settings;
use super::worker::Bell;
use crate::domain::advice::Defaults;
use crate::domain::text::printable;
use crate::domain::time::Timestamp;
use crate::files;
use crate::query::status::ServiceHealth;
use crate::slurm::libslurm::{Dbd, Layout, Libslurm, SlurmError};
use crate::slurm::release::Release;
use crate::store::{self, Queue, Store, StoreError};

const BEGAN: &str = "began";
/// Strangers must not be able to fill the log.
const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Shared {
    pub slurm: &'static Libslurm,
    /// When the service first ran on this database.
    pub began: Timestamp,
    pub directory: Directory,
    /// None until slurmctld has answered.
    pub layout: Mutex<Option<Arc<Layout>>>,
    pub waits: Mutex<Waits>,
    /// Users' default accounts by uid, from when they were read until the feeder takes them.
    pub defaults: Mutex<Option<BTreeMap<u32, Defaults>>>,
    pub to_score: Bell,
    pub to_record: Bell,
    pub to_publish: Bell,
    pub idle: Bell,
    pub messages_taken: AtomicU64,
    pub records_written: AtomicU64,
    pub may_write_records: AtomicBool,
    settings: Mutex<Arc<Settings>>,
    /// Threads take turns at one connection, where SQLite would have them sleep and try again.
    writer: Mutex<Store>,
    path: PathBuf,
    inode: u64,
    started: Instant,
    listening_since: Mutex<Timestamp>,
    dbd_reachable: AtomicBool,
    problems: Mutex<BTreeMap<&'static str, String>>,
    refused: AtomicU64,
    refusal_logged: Mutex<Option<Instant>>,
}

pub fn now() -> Timestamp {
    crate::clock::now().wall
}

/// A panic is caught where its task began, and leaves none of our locked values half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub fn open(settings: Settings, slurm: &'static Libslurm) -> anyhow::Result<Self> {
        let path = settings.config.service.state_dir.join(store::FILE_NAME);
        // SQLite gives its other files to the owner of this one.
        if File::create_new(&path).is_ok() {
            files::give_to_folder_owner(&path)?;
        }
        let writer = Store::open(&path)?;
        let inode = fs::metadata(&path)?.ino();
        // Written at every start, to find out now if the file is read-only.
        let began = writer.mark(BEGAN).map(|mark| mark.unwrap_or_else(now));
        let began = began.and_then(|began| {
            writer.set_mark(BEGAN, began)?;
            writer.hasten(Queue::Score, now())?;
            Ok(began)
        });
        let began = began.map_err(|error| store::explain(error, &path))?;
        Ok(Self {
            slurm,
            began,
            directory: Directory::new(connection(slurm, &settings)),
            layout: Mutex::default(),
            waits: Mutex::default(),
            defaults: Mutex::default(),
            to_score: Bell::default(),
            to_record: Bell::default(),
            to_publish: Bell::default(),
            idle: Bell::default(),
            messages_taken: AtomicU64::default(),
            records_written: AtomicU64::default(),
            may_write_records: AtomicBool::new(true),
            settings: Mutex::new(Arc::new(settings)),
            writer: Mutex::new(writer),
            path,
            inode,
            started: Instant::now(),
            listening_since: Mutex::new(now()),
            dbd_reachable: AtomicBool::new(true),
            problems: Mutex::default(),
            refused: AtomicU64::default(),
            refusal_logged: Mutex::default(),
        })
    }

    pub fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }

    pub fn reload(&self) {
        let fresh = Arc::new(self.settings().reread());
        *lock(&self.settings) = fresh;
        if let Err(error) = self.write(|store| store.hasten(Queue::Score, now())) {
            log::warn!("jobs that wait for a node go on under the old settings: {error}");
        }
        log::info!("read the settings again");
    }

    pub fn stop(&self) {
        [&self.to_score, &self.to_record, &self.to_publish, &self.idle].into_iter().for_each(Bell::silence);
    }

    pub fn reader(&self) -> Result<Store, StoreError> {
        Store::open(&self.path)
    }

    /// SQLite goes on writing to a file that has lost its name, and nodes would give up their receipts for nothing.
    pub fn check_database(&self) -> anyhow::Result<()> {
        let is_gone = match fs::metadata(&self.path) {
            Ok(found) => found.ino() != self.inode,
            Err(cause) => cause.kind() == ErrorKind::NotFound,
        };
        ensure!(!is_gone, "{} was moved, removed or replaced: start the service again", self.path.display());
        Ok(())
    }

    /// One durable transaction.
    pub fn write<T>(&self, work: impl FnOnce(&Store) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let writer = lock(&self.writer);
        writer.write(|| work(&writer))
    }

    pub fn dbd(&self) -> Dbd {
        connection(self.slurm, &self.settings())
    }

    /// Passes on the outcome of a read from slurmdbd, noting whether it answered.
    pub fn heard<T>(&self, outcome: Result<T, SlurmError>) -> Result<T, SlurmError> {
        let was_reachable = self.dbd_reachable.swap(outcome.is_ok(), Relaxed);
        if outcome.is_err() || !was_reachable {
            self.was_deaf();
        }
        outcome
    }

    /// Receipts or rows could not reach us just now, so every wait for them starts again.
    pub fn was_deaf(&self) {
        *lock(&self.listening_since) = now();
    }

    pub fn listening_since(&self) -> Timestamp {
        let mut since = lock(&self.listening_since);
        *since = now().min(*since);
        *since
    }

    /// Keeps how a duty last went, for `status`, and logs it when that changes.
    pub fn report(&self, duty: &'static str, problem: Option<String>) {
        let mut problems = lock(&self.problems);
        match problem.map(|problem| printable(&format!("cannot {duty}: {problem}"))) {
            Some(problem) if problems.get(duty) != Some(&problem) => {
                log::error!("{problem}");
                problems.insert(duty, problem);
            }
            None if problems.remove(duty).is_some() => log::info!("can {duty} again"),
            _ => {}
        }
    }

    pub fn note_refusal(&self, peer: std::net::IpAddr, cause: &str) {
        let count = self.refused.fetch_add(1, Relaxed) + 1;
        let mut logged = lock(&self.refusal_logged);
        if logged.is_none_or(|at| at.elapsed() >= REFUSAL_LOG_INTERVAL) {
            *logged = Some(Instant::now());
            let cause: String = cause.chars().take(300).collect();
            log::warn!("refused a request from {peer} ({count} in all): {}", printable(&cause));
        }
    }

    pub fn health(&self) -> ServiceHealth {
        let mut problems = self.settings().problems.clone();
        problems.extend(lock(&self.problems).values().cloned());
        ServiceHealth {
            version: env!("CARGO_PKG_VERSION").into(),
            slurm_release: Release::BUILT_FOR.to_string(),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            slurmdbd_reachable: self.dbd_reachable.load(Relaxed),
            may_write_records: self.may_write_records.load(Relaxed),
            problems,
            messages_taken: self.messages_taken.load(Relaxed),
            records_written: self.records_written.load(Relaxed),
            requests_refused: self.refused.load(Relaxed),
        }
    }
}

fn connection(slurm: &'static Libslurm, settings: &Settings) -> Dbd {
    Dbd::new(slurm, &settings.slurm.cluster(), settings.dbd_port())
}
