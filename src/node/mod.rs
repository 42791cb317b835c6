//! A compute node: its ledger on disk, and the three kinds of process that keep it.
//!
//! slurmd samples on a timer ([`agent`]), each slurmstepd at its step's edges ([`step`]), and the
//! prolog and epilog at the job's ([`script`]). Whoever holds the ledger's lock reads the sensors.

pub mod agent;
mod courier;
mod doorbell;
mod folder;
mod host;
pub(crate) mod inquiry;
mod ledger_file;
mod lock;
mod name;
mod outbox;
mod pulse;
pub mod results;
pub mod script;
mod sharing;
mod site;
mod slots;
mod spooling;
mod state;
pub mod step;
#[cfg(test)]
mod tests;
pub(crate) mod tuning;
pub mod usage;
pub(crate) mod witness;

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

pub use self::folder::Folder;
use self::ledger_file::LedgerFile;
pub(crate) use self::name::after_flag;
pub use self::name::own_node_name;
pub use self::site::Site;
use self::state::{Sampling, State};
use self::usage::KernelFiles;
use self::witness::View;
use crate::clock;
use crate::config::ConfigError;
use crate::domain::ledger::{Entry, Ledger, Sample, Terms};
use crate::domain::time::{Clock, Timestamp};
use crate::sensor::Sensors;

/// How often the timer looks for killed steps and deferred events. Every edge of a job does so too.
const ROLL_CALL: Duration = Duration::from_secs(5);
/// A sample of this age still answers one of Slurm's routine polls, which are tens of seconds apart.
const FRESH: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("another process keeps {} locked: is it stopped? `lslocks` names it", path.display())]
    Locked { path: PathBuf },
    #[error("{} has format {version}, from a later release: upgrade, or remove it to start a new one", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error(
        "cannot read {} ({cause}), so nothing in it can be put back: \
         check the node's power caps and clocks by hand, then remove the file",
        path.display()
    )]
    Journal { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Config(#[from] ConfigError),
}

impl NodeError {
    fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Timer,
    Edge,
    Poll,
    /// An edge that always makes a balance.
    Last,
}

pub struct Node {
    folder: Folder,
    site: Site,
    file: LedgerFile,
    /// None where the site keeps its own energy plugin.
    sensors: Option<Sensors>,
    kernel_files: KernelFiles,
    next_roll_call: Duration,
    boot_id: String,
    spooling: Complaint,
    /// The attempts that were here at the timer's first sample. Only they can have slurmstepds of an earlier release.
    inherited: Option<Vec<(u32, Timestamp)>>,
    /// In its pid namespace.
    is_beside_slurmd: bool,
    /// For the timer to pass on: the settings that cannot be put back.
    stuck_settings: Vec<String>,
}

impl Node {
    /// Call it as root: it opens what only root may read.
    pub fn open(folder: Folder, site: Site) -> Result<Self, NodeError> {
        folder.create()?;
        Ok(Self {
            file: LedgerFile::open(folder.ledger())?,
            sensors: site.measures.then(|| Sensors::open(&site.settings.sensors, &folder.sensors())),
            boot_id: boot_id(),
            kernel_files: KernelFiles::default(),
            next_roll_call: Duration::ZERO,
            spooling: Complaint::default(),
            inherited: None,
            stuck_settings: Vec::new(),
            is_beside_slurmd: site.pid_namespace.is_none_or(|slurmds| witness::pid_namespace() == Some(slurmds)),
            folder,
            site,
        })
    }

    pub(crate) fn site(&self) -> &Site {
        &self.site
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

    /// A job as of the latest sample, if that is fresh. It costs a fraction of a sample.
    fn glance(&mut self, job: u32) -> Option<Entry> {
        let seen = self.file.glance(job)?;
        (clock::now().uptime.saturating_sub(seen.sampled.uptime) <= FRESH).then_some(seen.entry)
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
        let Self {
            folder,
            site,
            file,
            sensors,
            kernel_files,
            next_roll_call,
            boot_id,
            spooling,
            inherited,
            is_beside_slurmd,
            stuck_settings,
        } = self;
        let steps = View { folder, is_beside_slurmd: *is_beside_slurmd };
        let as_root = turn != Turn::Poll;
        let mut locked = file.lock()?;
        let now = clock::now();
        let mut state = locked.load()?.unwrap_or_else(|| State::new(boot_id, Ledger::new(now)));
        if state.boot_id != *boot_id {
            state.ledger.rebooted(now);
            state = State::new(boot_id, state.ledger);
            locked.stop_sharing();
        }
        if turn == Turn::Timer && locked.is_shared() {
            let present: Vec<_> = state.ledger.jobs().map(|(job, entry)| (job, entry.opened)).collect();
            if !inherited.get_or_insert_with(|| present.clone()).iter().any(|attempt| present.contains(attempt)) {
                locked.stop_sharing();
            }
        }
        let calls_roll =
            matches!(turn, Turn::Edge | Turn::Last) || (turn == Turn::Timer && now.uptime >= *next_roll_call);
        if calls_roll {
            state.ledger.drop_dead_steps(|key| steps.is_alive(key));
            state.ledger.close_without_epilog();
            *next_roll_call = now.uptime + ROLL_CALL;
        }
        if calls_roll && turn == Turn::Timer {
            state.unmatched_ignores = sensors.as_mut().map(|all| all.unmatched_ignores(now)).unwrap_or_default();
            state.stuck_settings.clone_from(stuck_settings);
        }
        let waits = turn == Turn::Timer
            && sensors
                .as_mut()
                .zip(state.sampling.as_ref())
                .is_some_and(|(all, last)| all.awaits_refresh(&last.meter, now));
        match sensors {
            Some(_) if waits => {}
            Some(sensors) => state.sample(now, sensors, site, &steps, focus, kernel_files),
            None => {
                state.sampling.get_or_insert_default();
                state.ledger.pass_time(now);
            }
        }
        let deferred = if calls_roll { script::apply_deferred(folder, &mut state.ledger) } else { Vec::new() };
        let outcome = work(&mut state.ledger);
        state.shed_receipts();
        locked.save(&state)?;
        deferred.iter().for_each(|applied| drop(fs::remove_file(applied)));

        // Saved first: a crash from here on repeats a message, which is harmless, and loses none.
        if as_root && !site.is_name_guessed && (turn == Turn::Last || state.balance_is_due()) {
            steps.remove_stale(&state.ledger);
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
        if turn == Turn::Timer {
            locked.keep(state);
        }
        Ok(outcome)
    }
}

fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl State {
    fn sample(
        &mut self,
        now: Clock,
        sensors: &mut Sensors,
        site: &Site,
        steps: &View<'_>,
        focus: Option<u32>,
        files: &mut KernelFiles,
    ) {
        let Sampling { meter, usage } = self.sampling.get_or_insert_with(|| {
            log::error!("the previous sample cannot be read; counting starts again");
            let mut baseline = Sampling::default();
            baseline.usage.read_through(steps, &self.ledger, &site.tracking, None, files);
            self.ledger.skip_to(now);
            baseline
        });
        let measurement = sensors.measure(meter, now);
        let (jobs, system_cpu_micros) = usage.read_through(steps, &self.ledger, &site.tracking, focus, files);
        let attribution = &site.settings.attribution;
        let terms = Terms {
            policy: attribution.rule,
            idle_watts: attribution.idle_watts,
            node_cores: site.cores,
            model: &site.settings.model,
        };
        let gpu_loads = sensors.take_loads();
        self.ledger.advance(&Sample { now, measurement, jobs, system_cpu_micros, gpu_loads }, &terms);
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
