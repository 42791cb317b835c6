//! A compute node: its ledger on disk, and the three kinds of process that keep it.
//!
//! slurmd samples on a timer ([`agent`]), each slurmstepd at its step's edges ([`step`]), and the
//! prolog and epilog at the job's ([`script`]). Whoever holds the ledger's lock reads the sensors.

pub mod agent;
mod courier;
mod folder;
mod ledger_file;
mod outbox;
pub mod results;
pub mod script;
mod site;
pub mod step;
#[cfg(test)]
mod tests;
pub mod usage;

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

pub use self::folder::Folder;
use self::ledger_file::LedgerFile;
pub use self::site::{Site, own_node_name};
use self::usage::{KernelFiles, Usage};
use crate::clock;
use crate::config::ConfigError;
use crate::domain::ledger::{Ledger, Sample, Terms};
use crate::domain::receipt::{Message, SensorFault};
use crate::domain::time::Clock;
use crate::sensor::{MeterState, Sensors};

/// Receipts that wait in the ledger while the disk is full.
const MAX_WAITING_RECEIPTS: usize = 200;
/// The least time between balances that only report a change in the node's health.
const NEWS_SECONDS: f64 = 5.0;
/// How often the service is asked about jobs that have no step here.
const STEPLESS_SECONDS: f64 = 300.0;
/// How often the timer looks for killed steps and deferred events. Every edge of a job does so too.
const ROLL_CALL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("another process keeps {} locked: is it stopped? `lslocks` names it", path.display())]
    Locked { path: PathBuf },
    #[error("{} has format {version}, from a later release: upgrade, or remove it to begin anew", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error(transparent)]
    Config(#[from] ConfigError),
}

impl NodeError {
    fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

/// All that the ledger file holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct State {
    boot_id: String,
    ledger: Ledger,
    meter: MeterState,
    usage: Usage,
    last_balance: Option<Told>,
}

/// What the service was last told, and when.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Told {
    at: Clock,
    faults: Vec<SensorFault>,
    knew_idle_level: bool,
    dropped: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Timer,
    Edge,
    Poll,
}

pub struct Node {
    folder: Folder,
    site: Site,
    file: LedgerFile<State>,
    /// None where the site keeps its own energy plugin.
    sensors: Option<Sensors>,
    kernel_files: KernelFiles,
    next_roll_call: Duration,
    boot_id: String,
    spooling: Complaint,
}

impl Node {
    /// Call it as root: it opens what only root may read.
    pub fn open(folder: Folder, site: Site) -> Result<Self, NodeError> {
        folder.create()?;
        Ok(Self {
            file: LedgerFile::open(folder.ledger())?,
            sensors: site.measures.then(|| Sensors::open(&site.settings.sensors, &folder.sensors())),
            boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
            kernel_files: KernelFiles::default(),
            next_roll_call: Duration::ZERO,
            spooling: Complaint::default(),
            folder,
            site,
        })
    }

    /// For the one process that samples often.
    fn keeping_files_open(self) -> Self {
        Self { kernel_files: KernelFiles::keeping(), ..self }
    }

    /// Samples, then lets `work` change the ledger, all under its lock. `focus` is a job whose
    /// memory and network counters are wanted too. It needs no rights beyond the open descriptors.
    fn sample<T>(&mut self, focus: Option<u32>, work: impl FnOnce(&mut Ledger) -> T) -> Result<T, NodeError> {
        self.transact(focus, Turn::Poll, work)
    }

    /// Like [`Self::sample`], as root: it also takes in deferred events, and spools what is due.
    fn settle<T>(&mut self, focus: Option<u32>, work: impl FnOnce(&mut Ledger) -> T) -> Result<T, NodeError> {
        self.transact(focus, Turn::Edge, work)
    }

    /// Like [`Self::settle`], but it leaves the interval open while a slow meter has nothing new.
    fn tick<T>(&mut self, work: impl FnOnce(&mut Ledger) -> T) -> Result<T, NodeError> {
        self.transact(None, Turn::Timer, work)
    }

    fn transact<T>(
        &mut self,
        focus: Option<u32>,
        turn: Turn,
        work: impl FnOnce(&mut Ledger) -> T,
    ) -> Result<T, NodeError> {
        let Self { folder, site, file, sensors, kernel_files, next_roll_call, boot_id, spooling } = self;
        let as_root = turn != Turn::Poll;
        let mut locked = file.lock()?;
        let now = clock::now();
        let mut state = locked.load()?.unwrap_or_else(|| State::new(boot_id, Ledger::new(now)));
        if state.boot_id != *boot_id {
            state.ledger.rebooted(now);
            state = State::new(boot_id, state.ledger);
        }
        let calls_roll = turn == Turn::Edge || (turn == Turn::Timer && now.uptime >= *next_roll_call);
        if calls_roll {
            state.ledger.drop_dead_steps(|pid| kill(Pid::from_raw(pid.cast_signed()), None) != Err(Errno::ESRCH));
            state.ledger.close_without_epilog();
            *next_roll_call = now.uptime + ROLL_CALL;
        }
        let waits =
            turn == Turn::Timer && sensors.as_mut().is_some_and(|found| found.awaits_refresh(&state.meter, now));
        match sensors {
            Some(_) if waits => {}
            Some(sensors) => state.sample(now, sensors, site, focus, kernel_files),
            None => state.ledger.pass_time(now),
        }
        let deferred = if calls_roll { script::apply_deferred(folder, &mut state.ledger) } else { Vec::new() };
        let outcome = work(&mut state.ledger);
        state.shed_receipts();
        locked.save(&state)?;
        deferred.iter().for_each(|applied| drop(fs::remove_file(applied)));

        // Saved first: a crash from here on repeats a message, which is harmless, and loses none.
        if as_root && state.balance_is_due() {
            match state.spool(folder, &site.node) {
                Ok(spooled) => {
                    locked.save(&spooled)?;
                    state.ledger.receipts.iter().for_each(|receipt| results::remove(folder, receipt.job));
                    spooling.clear("the spool can be written again");
                    state = spooled;
                }
                Err(error) => spooling.raise(&error),
            }
        }
        locked.keep(state);
        Ok(outcome)
    }
}

impl State {
    fn new(boot_id: &str, ledger: Ledger) -> Self {
        Self {
            boot_id: boot_id.into(),
            ledger,
            meter: MeterState::default(),
            usage: Usage::default(),
            last_balance: None,
        }
    }

    fn sample(&mut self, now: Clock, sensors: &mut Sensors, site: &Site, focus: Option<u32>, files: &mut KernelFiles) {
        let measurement = sensors.measure(&mut self.meter, now);
        let (jobs, system_cpu_micros) = self.usage.read(&self.ledger, &site.tracking, focus, files);
        let attribution = &site.settings.attribution;
        let terms = Terms {
            policy: attribution.rule,
            idle_watts: attribution.idle_watts,
            node_cores: site.cores,
            model: &site.settings.model,
        };
        self.ledger.advance(&Sample { now, measurement, jobs, system_cpu_micros }, &terms);
    }

    fn shed_receipts(&mut self) {
        let excess = self.ledger.receipts.len().saturating_sub(MAX_WAITING_RECEIPTS);
        for receipt in self.ledger.receipts.drain(..excess) {
            log::error!("the spool cannot be written: dropped the receipt of job {}", receipt.job);
        }
        self.ledger.dropped += excess as u64;
    }

    fn balance_is_due(&self) -> bool {
        let (ledger, Some(told)) = (&self.ledger, &self.last_balance) else { return true };
        let silent_seconds = ledger.now().uptime.saturating_sub(told.at.uptime).as_secs_f64();
        let has_news = || {
            told.faults != self.meter.faults()
                || told.knew_idle_level != ledger.idle_watts().is_some()
                || told.dropped != ledger.dropped
        };
        !ledger.receipts.is_empty()
            || ledger.now().wall.half_hour() != told.at.wall.half_hour()
            || (silent_seconds > NEWS_SECONDS && has_news())
            || (silent_seconds > STEPLESS_SECONDS && ledger.stepless().next().is_some())
    }

    /// Writes the receipts and a balance to the outbox, and gives the state that follows from that.
    fn spool(&self, folder: &Folder, node: &str) -> Result<Self, NodeError> {
        let mut next = self.clone();
        let mut messages = Vec::new();
        for mut receipt in next.ledger.receipts.drain(..) {
            receipt.node = node.into();
            receipt.tags.reported = results::read(folder, receipt.job);
            messages.push(Message::Receipt(receipt.into()));
        }
        let balance = next.ledger.balance(node, self.meter.faults());
        next.last_balance = Some(Told {
            at: self.ledger.now(),
            faults: balance.faults.clone(),
            knew_idle_level: balance.idle_watts.is_some(),
            dropped: balance.dropped,
        });
        let sequence = balance.sequence;
        messages.push(Message::Balance(balance.into()));
        outbox::put(folder, sequence, messages)?;
        Ok(next)
    }
}

/// Logs a fault when it begins or changes and when it ends, not at every try.
#[derive(Debug, Default)]
struct Complaint(Option<String>);

impl Complaint {
    fn raise(&mut self, fault: &dyn std::fmt::Display) {
        let fault = fault.to_string();
        if self.0.as_ref() != Some(&fault) {
            log::error!("{fault}");
            self.0 = Some(fault);
        }
    }

    fn clear(&mut self, recovery: &str) {
        if self.0.take().is_some() {
            log::info!("{recovery}");
        }
    }
}
