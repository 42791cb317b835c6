//! What a sensor is, where it sits, and what it says.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A place in the tree of boundaries, widest first. Each of the first three holds all that follow it;
/// processors, memory and GPUs are disjoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Zone {
    Node,
    /// RAPL's `psys`: whatever the board's maker wired to it.
    Platform,
    /// A processor and a GPU that share a board with their memory.
    Module,
    Cpu,
    /// A rail inside a processor. It is shown and never added.
    CpuRail,
    Dram,
    /// By the minor number of the card's device file.
    Gpu(u32),
    /// A part of a card. It is shown and never added.
    GpuRail,
    Unknown,
}

impl Zone {
    pub(super) const WHOLES: [Self; 3] = [Self::Node, Self::Platform, Self::Module];

    pub fn is_whole(self) -> bool {
        Self::WHOLES.contains(&self)
    }

    pub(super) fn is_part(self) -> bool {
        matches!(self, Self::Cpu | Self::Dram | Self::Gpu(_))
    }

    /// The most that one sensor here can be expected to show.
    pub(super) fn most_watts(self) -> f64 {
        match self {
            Self::Node | Self::Platform | Self::Unknown => 25_000.0,
            Self::Module => 5_000.0,
            Self::Gpu(_) | Self::GpuRail => 2_500.0,
            Self::Cpu | Self::CpuRail => 1_000.0,
            Self::Dram => 500.0,
        }
    }

    /// Well clear of any real peak, so that only garbage is refused.
    pub(super) fn absurd_watts(self) -> f64 {
        4.0 * self.most_watts()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Node => "node",
            Self::Platform => "platform",
            Self::Module => "cpu+dram+gpu",
            Self::Cpu => "cpu",
            Self::CpuRail => "in cpu",
            Self::Dram => "dram",
            Self::Gpu(_) => "gpu",
            Self::GpuRail => "in gpu",
            Self::Unknown => "unknown",
        })
    }
}

/// Decides between sensors of the same zone, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rank {
    /// The site says what it measures.
    Declared,
    First,
    Second,
    Third,
    /// For a GPU: seen from outside, under numbers that need not be the driver's.
    Last,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sensor {
    /// `family:name`. The sensors of one family in one zone are disjoint, and together they cover it.
    pub id: String,
    pub zone: Zone,
    pub rank: Rank,
    /// Where its counter wraps, in microjoules. Without one, a counter that falls was reset.
    pub range: Option<u64>,
    /// Seconds from one poll to the next; zero for a sensor that is read when it is needed.
    pub period: f64,
    /// Seconds over which its watts are averaged, where it says.
    pub window: f64,
    /// A sensor of which this one may be only a second listing.
    pub twin: Option<String>,
}

impl Sensor {
    pub fn new(id: impl Into<String>, zone: Zone, rank: Rank) -> Self {
        Self { id: id.into(), zone, rank, range: None, period: 0.0, window: 0.0, twin: None }
    }

    pub(super) fn family(&self) -> &str {
        self.id.split_once(':').map_or(&self.id, |(family, _)| family)
    }

    pub(super) fn is_sibling(&self, other: &Self) -> bool {
        self.zone == other.zone && self.family() == other.family()
    }

    /// An average this long cannot tell one job from the next.
    pub(super) fn is_blurred(&self) -> bool {
        self.window > 30.0
    }

    /// The age at which a reading no longer speaks for the present.
    pub(super) fn shelf_life(&self) -> f64 {
        3.0 * self.period + 2.5
    }
}

/// With both values, the counter is what counts, and the watts stand in until it has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub microjoules: Option<u64>,
    pub watts: Option<f64>,
    /// Changes when the counter starts anew, on hardware that tells.
    pub epoch: u64,
}

impl Reading {
    pub fn counter(microjoules: u64) -> Self {
        Self { microjoules: Some(microjoules), ..Self::default() }
    }

    pub fn power(watts: f64) -> Self {
        Self { watts: Some(watts), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub sensor: Sensor,
    /// The node's uptime when it was read.
    pub at: Duration,
    /// An error gives the cause and, where there is one, the fix.
    pub reading: Result<Reading, String>,
}

impl Observation {
    /// Not yet stamped with its time.
    pub fn new(sensor: Sensor, reading: Result<Reading, String>) -> Self {
        Self { sensor, at: Duration::ZERO, reading }
    }

    /// Stands for a source that failed before it could list its sensors.
    pub fn failure(source: &str, cause: String) -> Self {
        Self::new(Sensor::new(source, Zone::Unknown, Rank::Last), Err(cause))
    }
}
