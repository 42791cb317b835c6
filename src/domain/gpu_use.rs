//! How busy a job kept the GPUs that it held.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::energy::Microjoules;

/// What a driver says of a card at one moment. None is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CardLoad {
    pub card: u32,
    /// Its dies or partitions, of which a job can keep busy only those that it holds.
    pub units: u32,
    /// From 0 to 1, over all its units.
    pub busy: Option<f64>,
    pub memory_bytes: Option<u64>,
}

/// A job's sums for one card, in microjoules, or for all its cards, in joules (`f64`).
///
/// The times are card-seconds: half a card for 10 s is 5.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuUse<T = Microjoules> {
    pub held_seconds: f64,
    /// The part of `held_seconds` in which the job's own use was known, and that time weighted by the use.
    pub seen_seconds: f64,
    pub busy_seconds: f64,
    /// The most on one card.
    pub peak_memory_bytes: Option<u64>,
    /// What the job paid for the cards in `seen_seconds`, and the part of it from samples with no use at all.
    pub seen_energy: T,
    pub unused_energy: T,
    /// The part of the job's energy that is the model's, for cards with no meter beside parts that have one.
    pub modelled_energy: T,
}

impl<T> GpuUse<T> {
    /// From 0 to 1, over `seen_seconds`.
    pub fn mean(&self) -> Option<f64> {
        (self.seen_seconds > 0.0).then(|| (self.busy_seconds / self.seen_seconds).clamp(0.0, 1.0))
    }
}

impl GpuUse {
    pub(crate) fn in_joules(&self) -> GpuUse<f64> {
        GpuUse {
            held_seconds: self.held_seconds,
            seen_seconds: self.seen_seconds,
            busy_seconds: self.busy_seconds,
            peak_memory_bytes: self.peak_memory_bytes,
            seen_energy: self.seen_energy.joules(),
            unused_energy: self.unused_energy.joules(),
            modelled_energy: self.modelled_energy.joules(),
        }
    }
}

impl<T: AddAssign> AddAssign for GpuUse<T> {
    fn add_assign(&mut self, other: Self) {
        self.held_seconds += other.held_seconds;
        self.seen_seconds += other.seen_seconds;
        self.busy_seconds += other.busy_seconds;
        self.peak_memory_bytes = self.peak_memory_bytes.max(other.peak_memory_bytes);
        self.seen_energy += other.seen_energy;
        self.unused_energy += other.unused_energy;
        self.modelled_energy += other.modelled_energy;
    }
}

/// None for no parts.
pub(crate) fn sum<T: AddAssign>(parts: impl IntoIterator<Item = GpuUse<T>>) -> Option<GpuUse<T>> {
    parts.into_iter().reduce(|mut sum, part| {
        sum += part;
        sum
    })
}
