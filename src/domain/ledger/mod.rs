//! A node's books: which jobs are here, what each has drawn, and the accounts that balance them.

mod books;
mod cards;
mod charge;
mod closing;
mod idle;
mod lifecycle;
mod posting;
#[cfg(test)]
mod tests;
mod tuning;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::books::Books;
pub use self::charge::Terms;
pub(crate) use self::closing::LikelyEnd;
pub use self::idle::IdleLevel;
pub(crate) use self::idle::Window;
pub use self::lifecycle::{Attempt, StepStart};
pub use self::posting::{JobUse, Sample};
pub(crate) use self::tuning::{JobTuning, OwnHardware, TuningStage};
use super::energy::{Boundary, Microjoules};
use super::receipt::{Balance, Receipt, SensorFault, Share};
use super::time::{Clock, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub(crate) begun: Timestamp,
    /// The latest sample. Every event takes effect at this instant, so a sample goes before it.
    pub(crate) now: Clock,
    pub(crate) jobs: BTreeMap<u32, Entry>,
    /// So that an epilog that runs twice gives one receipt.
    pub(crate) lately_closed: VecDeque<u32>,
    pub(crate) books: Books,
    pub(crate) idle: IdleLevel,
    /// What was learned under other boundaries. After a reboot, a node has one until its BMC answers.
    pub(crate) other_idle_levels: Vec<(Boundary, IdleLevel)>,
    pub(crate) meter: String,
    pub(crate) boundary: Boundary,
    /// Closed, but not yet in the spool.
    pub receipts: Vec<Receipt>,
    /// Messages that the spool had no room for.
    pub dropped: u64,
    pub(crate) balance_sequence: u64,
    /// The cards that had no meter when a job last held them, and all that the model has added for such cards.
    pub(crate) modelled_cards: BTreeSet<u32>,
    pub(crate) modelled_gpus: Microjoules,
}

/// One attempt of a job on this node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub(crate) opened: Timestamp,
    pub attempt: Attempt,
    pub(crate) stage: Stage,
    pub steps: Vec<Step>,
    /// The slurmstepds of steps that have ended here, but may not have told slurmctld yet.
    pub(crate) leaving: Vec<u32>,
    /// The uptime at which the job last had a step here.
    pub(crate) stepless_since: Duration,
    pub share: Share,
    pub(crate) likely_end: Option<LikelyEnd>,
    #[serde(default)]
    pub(crate) tuning: JobTuning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// The prolog has begun, and no step yet.
    Announced,
    Charged,
    /// The first release's extern step has ended, and has made the share final.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The step's key: its slurmstepd's pid, or where that is of another pid namespace, a number above all pids.
    pub pid: u32,
    pub kind: StepKind,
    /// The part of the job's share that Slurm is told for this step.
    pub energy: Microjoules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepKind {
    /// Spans the job; with `PrologFlags=Contain`, Slurm takes the job's energy from it.
    Extern,
    /// The batch script or an interactive shell, which holds whatever runs beneath it.
    Shell,
    /// An srun. Without Contain Slurm adds these up, so those that overlap divide the share.
    Parallel { cpus: u32 },
}

impl Ledger {
    /// How long a job may have no step before the service is asked whether it has ended.
    const STEPLESS_PATIENCE: Duration = Duration::from_secs(60);

    pub fn new(now: Clock) -> Self {
        Self { begun: now.wall, now, ..Self::default() }
    }

    pub fn now(&self) -> Clock {
        self.now
    }

    pub fn job(&self, job: u32) -> Option<&Entry> {
        self.jobs.get(&job)
    }

    pub fn jobs(&self) -> impl Iterator<Item = (u32, &Entry)> {
        self.jobs.iter().map(|(&job, entry)| (job, entry))
    }

    pub fn idle_watts(&self) -> Option<f64> {
        self.idle.in_use
    }

    pub fn is_modelled(&self) -> bool {
        self.boundary == Boundary::MODEL
    }

    /// All that the meter has counted since the ledger began.
    pub fn meter_total(&self) -> Microjoules {
        self.books.meter_total
    }

    /// The same as Slurm is told it, which is without the model's GPUs unless the site wants them there.
    pub(crate) fn total_for_slurm(&self, with_model: bool) -> Microjoules {
        self.meter_total() - if with_model { Microjoules::ZERO } else { self.modelled_gpus }
    }

    /// Jobs that are open but have had no step for a while, and so may have ended unseen.
    pub fn stepless(&self) -> impl Iterator<Item = u32> {
        let overdue = |entry: &Entry| self.now.uptime.saturating_sub(entry.stepless_since) > Self::STEPLESS_PATIENCE;
        self.jobs().filter(move |(_, entry)| entry.steps.is_empty() && overdue(entry)).map(|(job, _)| job)
    }

    /// The books as they stand, with each half-hour that has changed since the previous call.
    pub fn balance(&mut self, node: &str, faults: Vec<SensorFault>) -> Balance {
        // A ledger that a power cut set back must still outrank what it has already sent.
        self.balance_sequence = (self.balance_sequence + 1).max(self.now.wall.0.unsigned_abs());
        Balance {
            node: node.into(),
            ledger: self.begun,
            sequence: self.balance_sequence,
            at: self.now.wall,
            meter: self.meter.clone(),
            boundary: self.boundary.clone(),
            idle_watts: self.idle.in_use,
            periods: self.books.take_changed(),
            faults,
            dropped: self.dropped,
            stepless: self.stepless().collect(),
            modelled_cards: self.modelled_cards.iter().copied().collect(),
        }
    }
}

impl Entry {
    pub fn is_charged(&self) -> bool {
        self.stage == Stage::Charged
    }

    fn holds_card(&self, card: u32) -> bool {
        self.share.held.gpus.iter().any(|claim| claim.card == card)
    }

    /// Every slurmstepd of the job that may still be running.
    pub fn stepds(&self) -> impl Iterator<Item = u32> {
        self.steps.iter().map(|step| step.pid).chain(self.leaving.iter().copied())
    }

    pub fn step(&self, pid: u32) -> Option<&Step> {
        self.steps.iter().find(|step| step.pid == pid)
    }
}
