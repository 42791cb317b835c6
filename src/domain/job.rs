//! One finished job with all its attempts: what is scored, stored, reported and learned from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::energy::{Boundary, Rule, Sourced};
use super::gpu_use::GpuUse;
use super::metric::Score;
use super::model::{Alone, Estimated};
use super::tags::Tags;
use super::time::{HalfHour, Interval, Timestamp};
use super::tuning::Tuned;
use super::utilisation::Utilisation;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub origin: Origin,
    /// Slurm's raw id, which Slurm reuses in time: `id` and `start` identify a job. 0 in a runs table.
    pub id: u32,
    /// As sacct prints it: `42`, `100_2`, `57+1`.
    pub label: String,
    pub name: String,
    /// Empty where a runs table names none.
    pub user: String,
    pub account: String,
    pub partition: String,
    pub comment: String,
    pub outcome: Outcome,
    /// The first attempt's start and the last one's end. None where a runs table gives no date.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// Run time, summed over attempts.
    pub seconds: f64,
    pub queued_seconds: Option<f64>,
    pub tries: u32,
    /// Over all nodes; 0 where unknown.
    pub nodes: u32,
    pub cores: u32,
    pub gpus: u32,
    /// None is unknown, which is not zero.
    pub energy: Option<JobEnergy>,
    pub tags: Tags,
    pub score: Option<Score>,
    /// None where its CPU time is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub utilisation: Option<Utilisation>,
    /// As sacct prints it, with a comma between those of its attempts. Empty where unknown.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node_list: String,
    /// Its run time on each node, times its part of the node's cores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_seconds: Option<f64>,
    /// None for a job that ran on the hardware as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuned: Option<Tuned>,
    /// Where it would have run, had `part:auto` not placed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
}

impl Job {
    /// The id of the array that this job is a task of.
    pub fn array(&self) -> Option<u32> {
        self.label.split_once('_')?.0.parse().ok()
    }

    /// None for a run with no date.
    pub fn during(&self) -> Option<Interval> {
        Some(Interval::new(self.start?, self.end?))
    }

    /// From 0 to 1, over the time in which it was known.
    pub(crate) fn gpu_use(&self) -> Option<f64> {
        self.energy.as_ref()?.gpus?.mean()
    }

    /// Over its run time.
    pub(crate) fn mean_watts(&self) -> Option<f64> {
        Some(self.energy.as_ref()?.joules.total() / self.seconds).filter(|watts| watts.is_finite())
    }

    /// Its index in that array.
    pub fn task(&self) -> Option<u32> {
        self.label.split_once('_')?.1.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// Scored by the service.
    #[default]
    Service,
    Sacct,
    RunsTable,
}

/// How the last attempt ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Completed,
    Failed,
    Cancelled,
    TimedOut,
    /// Waiting for another attempt.
    Requeued,
}

impl Outcome {
    /// A job that waits for another attempt may still complete.
    pub(crate) fn is_unfinished(self) -> bool {
        !matches!(self, Self::Completed | Self::Requeued)
    }

    /// As sacct writes it.
    pub(crate) fn state(self) -> &'static str {
        match self {
            Self::Completed => "COMPLETED",
            Self::Failed => "FAILED",
            Self::Cancelled => "CANCELLED",
            Self::TimedOut => "TIMEOUT",
            Self::Requeued => "REQUEUED",
        }
    }

    /// From a state as sacct writes it. None for one in which no attempt ends.
    pub(crate) fn of_state(state: &str) -> Option<Self> {
        Some(match state {
            "COMPLETED" => Self::Completed,
            "CANCELLED" | "PREEMPTED" => Self::Cancelled,
            "TIMEOUT" | "DEADLINE" => Self::TimedOut,
            "REQUEUED" | "RESIZING" | "REQUEUE_HOLD" | "REQUEUE_FED" | "SPECIAL_EXIT" => Self::Requeued,
            "FAILED" | "NODE_FAIL" | "BOOT_FAIL" | "OUT_OF_MEMORY" | "LAUNCH_FAILED" => Self::Failed,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobEnergy {
    /// Gross, on all nodes and in all attempts, without PUE.
    pub joules: Sourced<f64>,
    pub boundary: Boundary,
    pub rule: Rule,
    /// A node or an attempt is missing from the sum.
    pub partial: bool,
    /// A whole-node figure from Slurm for a job that may not have had its nodes to itself.
    pub maybe_shared: bool,
    /// Slurm's figure came from our own plugin, so the nodes' ledgers hold it although no receipt came.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_ledgers: bool,
    /// The part of `joules.assigned` that scoring added for a quantum partition's cryostat.
    #[serde(default)]
    pub cryogenic_joules: f64,
    /// None for a job that held no GPU, or whose nodes did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuUse<f64>>,
    /// When the joules were used. Empty means evenly from the job's start to its end.
    pub by_half_hour: BTreeMap<HalfHour, f64>,
    /// The part of `joules` that is for nodes with no meter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated: Option<Estimated>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alone: Option<Alone>,
}

impl JobEnergy {
    /// The part of `joules` that is the model's for GPUs with no meter, beside parts that have one.
    pub(crate) fn modelled_gpu_joules(&self) -> Option<f64> {
        self.gpus.map(|gpus| gpus.modelled_energy).filter(|&joules| joules > 0.0)
    }
}
