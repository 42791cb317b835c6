//! What nodes tell the service.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::curve::{Curve, Reached, Trace};
use super::energy::{Boundary, Microjoules, Rule, Sourced};
use super::gpu_use::GpuUse;
use super::tags::Channels;
use super::time::{HalfHour, Timestamp};
use super::tuning::Tuned;

/// One message from a node. Delivery is at least once, so storing one twice must change nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Message {
    Receipt(Box<Receipt>),
    Balance(Box<Balance>),
}

/// One attempt of one job on one node. `node`, `job` and `opened` identify it.
///
/// An attempt has more than one receipt from a node only when the node lost its ledger meanwhile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub node: String,
    /// Slurm's raw id: each array task and heterogeneous component has its own.
    pub job: u32,
    /// When the node first heard of this attempt.
    pub opened: Timestamp,
    /// Slurm's restart count, where the prolog told it.
    pub restart: Option<u32>,
    pub uid: u32,
    /// The job's tags as they stood at its start, and what it reported with `sratio tag`.
    pub tags: Channels,
    /// None on a node that no step reached, and where the site keeps its own energy plugin.
    pub share: Option<Share>,
    pub tuned: Option<Tuned>,
    /// Where the job would have run, and then where `part:auto` sent it, with commas between. Empty if it did not.
    pub placement: String,
}

/// A job's part of one node, with the parent measurement that it was cut from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Share {
    pub start: Edge,
    pub end: Edge,
    /// Between the two edges, by the clock that cannot step.
    pub seconds: f64,
    /// Some of the job's time on this node was not observed: a reboot, or a lost ledger.
    pub partial: bool,
    pub meter: String,
    pub boundary: Boundary,
    /// Why the site's rule could not be used throughout.
    pub fallback: Option<Fallback>,
    pub node_cores: u32,
    pub held: Holding,
    pub tally: Tally,
    /// From the prolog's start to the first edge, and from the second to the epilog's start, with
    /// what the node drew meanwhile that went to no job.
    pub before: Phase,
    pub after: Phase,
    /// None for a share that the first release began. `show` gives it as a timeline.
    #[serde(skip)]
    pub curve: Option<Curve>,
}

impl Share {
    pub(crate) fn trace(&self) -> Option<Trace<'_>> {
        Some(Trace { start: self.start.at, reached: self.reached(), curve: self.curve.as_ref()?, goes_on: false })
    }

    pub(crate) fn reached(&self) -> Reached {
        Reached { seconds: self.seconds, energy: self.tally.energy.total() }
    }

    /// After a sample that began at `from`, and in which the job did not run for `paused_seconds`.
    pub(crate) fn extend_curve(&mut self, from: Reached, paused_seconds: f64) {
        let to = self.reached();
        self.curve.iter_mut().for_each(|curve| curve.follow(from, to, paused_seconds));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub at: Timestamp,
    pub event: EdgeEvent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EdgeEvent {
    ExternStepStart,
    FirstStepStart,
    ExternStepEnd,
    Epilog,
    /// The job's steps were found gone, or the node rebooted: the last sample that saw the job.
    #[default]
    LastSeen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fallback {
    NoIdleLevel,
    NoCpuTime,
    UnmeteredGpus,
}

impl std::fmt::Display for Fallback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NoIdleLevel => "the node's idle power was not known yet",
            Self::NoCpuTime => "a job's CPU time was unknown",
            Self::UnmeteredGpus => "the node has GPUs with no sensor of their own",
        })
    }
}

/// What a job has reserved on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub cores: u32,
    pub memory_mb: u64,
    pub gpus: Vec<GpuClaim>,
}

/// `parts` of the `of` equal parts of a card: 1 of 1 for a whole GPU, 3 of 7 for a MIG slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuClaim {
    pub card: u32,
    pub parts: u32,
    pub of: u32,
}

impl GpuClaim {
    /// In cards.
    pub(crate) fn size(&self) -> f64 {
        f64::from(self.parts) / f64::from(self.of.max(1))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    pub seconds: f64,
    pub energy: Microjoules,
}

/// Energy in the pools that a rule splits in different ways.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pools {
    /// Metered GPUs, by holder.
    pub gpu: Microjoules,
    /// By reserved cores: idle power under `activity`, everything under `reserved`.
    pub reserved: Microjoules,
    /// By CPU time.
    pub active: Microjoules,
    /// In equal parts.
    pub equal: Microjoules,
}

impl Pools {
    pub fn total(&self) -> Microjoules {
        self.gpu + self.reserved + self.active + self.equal
    }
}

impl std::ops::AddAssign for Pools {
    fn add_assign(&mut self, other: Self) {
        self.gpu += other.gpu;
        self.reserved += other.reserved;
        self.active += other.active;
        self.equal += other.equal;
    }
}

/// The running sums of a job on a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// The job's gross energy.
    pub energy: Sourced,
    /// `energy` by the rule that split it, by the half-hour that used it, and by pool (none for a model).
    pub by_rule: BTreeMap<Rule, Microjoules>,
    pub by_half_hour: BTreeMap<HalfHour, Microjoules>,
    pub pools: Pools,
    /// The whole node's energy over the same time.
    pub node: Sourced,
    pub node_pools: Pools,
    /// The job's part of each component that has a sensor. What remains of `energy` is the rest of the node.
    pub cpu: Option<Microjoules>,
    pub dram: Option<Microjoules>,
    pub gpus: BTreeMap<u32, Microjoules>,
    /// The node's idle level as last used, and the job's energy above it. None while no level is known.
    pub idle_watts: Option<f64>,
    pub above_idle: Option<Microjoules>,
    /// The low and high end of a modelled figure.
    pub range: Option<(Microjoules, Microjoules)>,
    pub cpu_seconds: Option<f64>,
    /// The CPU time of all jobs and the system together, over the same time.
    pub node_cpu_seconds: f64,
    pub peak_memory_bytes: Option<u64>,
    /// Known only when the job had the node to itself throughout.
    pub network_bytes: Option<u64>,
    /// For each card that the job held.
    pub cards: BTreeMap<u32, GpuUse>,
}

impl Tally {
    /// The part of `energy` that is the model's for GPUs with no meter, on a node that has other meters.
    pub(crate) fn modelled_gpus(&self) -> Microjoules {
        self.cards.values().map(|card| card.modelled_energy).sum()
    }

    /// Whether the job was, at some time, on a node with no meter at all.
    pub(crate) fn lacked_a_meter(&self) -> bool {
        let gpus = self.modelled_gpus();
        self.by_rule.get(&Rule::Model).is_some_and(|&modelled| modelled > gpus || gpus == Microjoules::ZERO)
    }

    /// The rule that split all but a hundredth of the energy, else `mixed`.
    pub fn rule(&self) -> Rule {
        let total = self.energy.total();
        match self.by_rule.iter().max_by_key(|(_, energy)| **energy) {
            Some((&rule, &energy)) if energy >= total.portion(99, 100) => rule,
            Some(_) => Rule::Mixed,
            None => Rule::Unknown,
        }
    }
}

/// A node's four accounts: `jobs + idle + system = meter.total()`, exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounts {
    pub meter: Sourced,
    pub jobs: Microjoules,
    pub idle: Microjoules,
    pub system: Microjoules,
}

/// A node's books, sent after each receipt and at each half-hour.
///
/// A period is identified by `node`, `ledger` and its half-hour; a higher `sequence` replaces it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    pub node: String,
    /// When this ledger was begun. A node that loses its ledger begins another.
    pub ledger: Timestamp,
    pub sequence: u64,
    pub at: Timestamp,
    pub meter: String,
    pub boundary: Boundary,
    pub idle_watts: Option<f64>,
    /// The half-hours that changed since the previous balance, each with its whole sum so far.
    pub periods: BTreeMap<HalfHour, Accounts>,
    /// What is wrong with the node's sensors now.
    pub faults: Vec<SensorFault>,
    /// Messages that a full spool has dropped since this ledger began.
    pub dropped: u64,
    /// Jobs that are still charged but have no step here. The service says which of them have ended.
    pub stepless: Vec<u32>,
    /// The cards that had no meter, and so were modelled, when a job last held them.
    pub modelled_cards: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SensorFault {
    pub sensor: String,
    pub fault: String,
}

impl SensorFault {
    /// Stands in place of a sensor, for an id in that setting which matches none.
    pub(crate) const UNMATCHED_IGNORE: &str = "sensors.ignore";
    /// The same for a power cap or a clock that could not be put back.
    pub(crate) const TUNING: &str = "tuning";
}
