//! What a node's sensors hand to its ledger.

use super::energy::{Boundary, Microjoules, Sourced};

/// One reading of watts, or of a GPU's load, speaks for an interval of at most this length.
pub(super) const LONGEST_HOLD_SECONDS: f64 = 65.0;

/// The node's energy since the previous measurement.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    /// The sensors whose sum this is, for the reader: `cray:energy`, `rapl:package-0+rapl:dram-0`.
    pub meter: String,
    pub boundary: Boundary,
    /// To be split among the jobs present. No part of it is negative.
    pub energy: Sourced,
    /// A slow meter's true reading minus what was extrapolated and split before it came. It goes to `system`.
    pub correction: Microjoules,
    /// The parts of `energy` that have a sensor of their own.
    pub cpu: Option<Microjoules>,
    pub dram: Option<Microjoules>,
    pub gpus: Vec<GpuEnergy>,
    /// Chips that are a processor and a GPU in one, as an MI300A is. They are not among `gpus`.
    pub apus: Vec<GpuEnergy>,
    /// GPUs whose energy lies in `cpu`.
    pub cards_in_cpu: Vec<u32>,
    /// `energy` holds a GPU that has no reading of its own, so CPU time cannot explain it.
    pub unmetered_gpus: bool,
    /// `energy` holds all the node's GPUs, also those of which no sensor knows.
    pub encloses_gpus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GpuEnergy {
    /// The number that a [`GpuClaim`](super::receipt::GpuClaim) knows this card by.
    pub card: u32,
    pub energy: Microjoules,
}
