//! What draws power now: what a node says of it, and a running job put together from its nodes.

mod gauge;
mod running;

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

pub(crate) use self::gauge::Gauge;
pub use self::running::Identity;
pub(crate) use self::running::{NodePart, RunningJob};
use super::curve::{Curve, Reached};
use super::energy::{Boundary, Microjoules, Rule, Source, Sourced};
use super::gpu_use::{self, GpuUse};
use super::ledger::Entry;
use super::receipt::{Edge, Holding, Share, Tally};
use super::tags::Channels;
use super::time::Timestamp;

/// An older figure is never shown as the present one.
pub(crate) const FRESH_SECONDS: f64 = 30.0;
/// How often nodes send a pulse: a full node sends fewer, and the service asks a large cluster for fewer.
pub(crate) const PULSE_SECONDS: RangeInclusive<f64> = 10.0..=22.0;
const LONGEST_JOB_SECONDS: f64 = 3.0 * 365.0 * 86_400.0;

/// A node's present state. It is sent once and never stored, since the next one replaces it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulse {
    pub node: String,
    /// Of its sample, when it was sent. The node's clock need not agree with the service's.
    pub age_seconds: f64,
    /// None where nothing is known, as of an empty node with no meter.
    pub draw: Option<Draw>,
    /// By id.
    pub jobs: Vec<Progress>,
    /// The lowest and the highest id that it speaks for, where a node needs several pulses for its jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covers: Option<(u32, u32)>,
}

impl Pulse {
    /// It travels as a query, which a service that does not know it turns down without a word in its log.
    pub const NAME: &str = "pulse";
}

/// A whole node's power.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draw {
    pub watts: f64,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub src: Source,
}

/// A running job's share of one node so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub job: u32,
    /// As in its receipt.
    pub opened: Timestamp,
    pub restart: Option<u32>,
    pub uid: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Channels,
    pub start: Timestamp,
    pub seconds: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub partial: bool,
    pub energy: Sourced,
    pub boundary: Boundary,
    pub rule: Rule,
    pub watts: Option<f64>,
    pub cores: u32,
    pub memory_mb: u64,
    pub cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    /// Of all its cards together.
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: Option<GpuUse>,
    pub curve: Option<Curve>,
}

impl Progress {
    /// None until the job has been measured, and once it has ended and only waits for its epilog.
    pub(crate) fn of_entry(job: u32, entry: &Entry) -> Option<Self> {
        let Entry { opened, attempt, share, .. } = entry;
        let is_running = entry.is_charged() && share.seconds > 0.0 && !(entry.has_edge() && entry.steps.is_empty());
        is_running.then(|| Self {
            job,
            opened: *opened,
            restart: attempt.restart,
            uid: attempt.uid,
            tags: attempt.tags.clone(),
            ..Self::of_share(share)
        })
    }

    pub(crate) fn of_share(share: &Share) -> Self {
        Self {
            start: share.start.at,
            seconds: share.seconds,
            partial: share.partial,
            energy: share.tally.energy,
            boundary: share.boundary.clone(),
            rule: share.tally.rule(),
            cores: share.held.cores,
            memory_mb: share.held.memory_mb,
            cpu_seconds: share.tally.cpu_seconds,
            peak_memory_bytes: share.tally.peak_memory_bytes,
            gpus: gpu_use::sum(share.tally.cards.values().copied()),
            curve: share.curve.clone(),
            ..Self::default()
        }
    }

    /// Whether its times and its curve are within what a node can say. The work on a job grows with them.
    pub(crate) fn is_possible(&self, now: Timestamp) -> bool {
        let reached = Reached { seconds: self.seconds, energy: self.energy.total() };
        let span = self.curve.as_ref().map_or(self.seconds, |curve| curve.span(reached));
        let times = [self.seconds, span, now.seconds_since(self.start).abs()];
        times.iter().all(|seconds| (0.0..LONGEST_JOB_SECONDS).contains(seconds))
    }

    /// For one who can ask at any moment: whole joules and watts, as sstat gives them.
    pub(crate) fn coarse(self) -> Self {
        let whole = |energy: Microjoules| Microjoules::from_joules(energy.joules().round());
        let gpus = self.gpus.map(|gpus| GpuUse {
            seen_energy: whole(gpus.seen_energy),
            unused_energy: whole(gpus.unused_energy),
            ..gpus
        });
        Self { energy: self.energy.map(whole), watts: self.watts.map(f64::round), gpus, ..self }
    }

    /// As much of the share as a job's figures are made from.
    fn share(&self) -> Share {
        let tally = Tally {
            energy: self.energy,
            by_rule: [(self.rule, self.energy.total())].into(),
            cpu_seconds: self.cpu_seconds,
            peak_memory_bytes: self.peak_memory_bytes,
            cards: (0..).zip(self.gpus).collect(),
            ..Tally::default()
        };
        Share {
            start: Edge { at: self.start, ..Edge::default() },
            seconds: self.seconds,
            partial: self.partial,
            boundary: self.boundary.clone(),
            held: Holding { cores: self.cores, memory_mb: self.memory_mb, gpus: Vec::new() },
            tally,
            ..Share::default()
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_that_no_job_can_have_are_found_out() {
        let now = Timestamp::from_seconds(1_800_000_000);
        let year = Progress { start: now.plus_seconds(-3.2e7), seconds: 3.2e7, ..Progress::default() };
        assert!(year.is_possible(now));
        let with = |curve| Progress { curve: Some(curve), ..year.clone() };
        for wrong in [
            Progress { seconds: 1e300, ..year.clone() },
            Progress { seconds: -1.0, ..year.clone() },
            Progress { start: Timestamp(i64::MIN), ..year.clone() },
            with(Curve { paused_seconds: 1e12, ..Curve::default() }),
            with(Curve { step_seconds: u32::MAX, bins: "zzz".into(), ..Curve::default() }),
        ] {
            assert!(!wrong.is_possible(now), "{wrong:?}");
        }
    }
}
