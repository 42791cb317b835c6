//! When a job drew its energy: a bounded curve for each node, and their sum.

#[cfg(test)]
mod tests;
mod timeline;

use serde::{Deserialize, Serialize};

pub(crate) use self::timeline::{AttemptStretch, Trace};
pub use self::timeline::{Point, Timeline};
use super::energy::Microjoules;

/// Finer readings would let a job watch what its neighbours compute.
const FINEST_SECONDS: u32 = 10;
/// Then each two become one.
const MAX_BINS: usize = 128;
const DIGITS: &[u8; 64] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ^_abcdefghijklmnopqrstuvwxyz";
const BIN_DIGITS: usize = 3;
/// Of an `f32`, which leaves 6 bits of exponent and 12 of mantissa.
const DROPPED_BITS: u32 = 11;

/// A share's energy in equal bins of time from its start.
///
/// The last bin is not kept: it is whatever the share has beyond the others. So a sample that closes no bin changes
/// nothing here, and the curve adds up also after samples by a release that does not know of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub(crate) step_seconds: u32,
    /// Three digits a bin, in the form that is stored, since a node saves it every second.
    pub(crate) bins: String,
    /// Their exact sum.
    pub(crate) binned: Microjoules,
    /// The time since the share's start that is not among its seconds: suspended, or not observed.
    pub(crate) paused_seconds: f64,
}

/// How far a share has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Reached {
    pub seconds: f64,
    pub energy: Microjoules,
}

impl Reached {
    /// The energy at a time between the two.
    fn towards(self, later: Self, seconds: f64) -> Microjoules {
        let part = ((seconds - self.seconds) / (later.seconds - self.seconds)).clamp(0.0, 1.0);
        self.energy + Microjoules(((later.energy - self.energy).0 as f64 * part) as i64)
    }
}

impl Default for Curve {
    fn default() -> Self {
        Self { step_seconds: FINEST_SECONDS, bins: String::new(), binned: Microjoules::ZERO, paused_seconds: 0.0 }
    }
}

impl Curve {
    /// Follows a share through one sample, of which it did not run for `paused_seconds`.
    pub(crate) fn follow(&mut self, mut from: Reached, mut to: Reached, paused_seconds: f64) {
        from.seconds += self.paused_seconds;
        self.paused_seconds += paused_seconds;
        to.seconds += self.paused_seconds;
        while self.closed().seconds + self.step() <= to.seconds && self.step_seconds < u32::MAX / 2 {
            let (closed, edge) = (self.closed(), self.closed().seconds + self.step());
            let energy = if edge > from.seconds { from.towards(to, edge) } else { closed.towards(from, edge) };
            push(&mut self.bins, (energy - self.binned).0.max(0) as f32);
            self.binned = energy.max(self.binned);
            if self.bins.len() >= MAX_BINS * BIN_DIGITS {
                self.halve();
            }
        }
    }

    /// From the share's start to its end, pauses included.
    pub(crate) fn span(&self, share: Reached) -> f64 {
        (share.seconds + self.paused_seconds).max(self.closed().seconds)
    }

    /// Each bin's start, end and joules. Together they are exactly the share's.
    pub(crate) fn pieces(&self, share: Reached) -> impl Iterator<Item = (f64, f64, f64)> {
        let rounded: f64 = self.amounts().map(f64::from).sum();
        let binned = if rounded > 0.0 { self.binned.min(share.energy) } else { Microjoules::ZERO };
        let (scale, step) = (binned.joules() / rounded.max(1.0), self.step());
        let closed = (0_u32..).zip(self.amounts()).map(move |(index, amount)| {
            (f64::from(index) * step, f64::from(index + 1) * step, f64::from(amount) * scale)
        });
        closed.chain([(self.closed().seconds, self.span(share), (share.energy - binned).joules())])
    }

    fn step(&self) -> f64 {
        self.step_seconds.max(FINEST_SECONDS).into()
    }

    fn closed(&self) -> Reached {
        Reached { seconds: (self.bins.len() / BIN_DIGITS) as f64 * self.step(), energy: self.binned }
    }

    /// In microjoules.
    fn amounts(&self) -> impl Iterator<Item = f32> {
        let value = |digit: &u8| DIGITS.binary_search(digit).unwrap_or(0) as u32;
        self.bins.as_bytes().chunks_exact(BIN_DIGITS).map(move |digits| {
            let code = digits.iter().fold(0, |code, digit| (code << 6) | value(digit));
            f32::from_bits((code << DROPPED_BITS) + 1_f32.to_bits()) - 1.0
        })
    }

    fn halve(&mut self) {
        let amounts: Vec<_> = self.amounts().collect();
        self.bins.clear();
        amounts.chunks(2).for_each(|pair| push(&mut self.bins, pair.iter().sum()));
        self.step_seconds = self.step_seconds.max(FINEST_SECONDS) * 2;
    }
}

/// Rounds to one part in 8,192, and keeps zero exact.
fn push(bins: &mut String, microjoules: f32) {
    let bits = (microjoules.min(i64::MAX as f32) + 1.0).to_bits() - 1_f32.to_bits();
    let code = (bits + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
    bins.extend([12, 6, 0].map(|shift| char::from(DIGITS[(code >> shift) as usize % DIGITS.len()])));
}
