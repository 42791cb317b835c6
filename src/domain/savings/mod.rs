//! What could be saved, and what has been. A saving is claimed only against an app's own control runs.

mod achieved;
mod comparison;
mod controls;
mod offer;
mod runs;
mod sample;
mod scatter;
#[cfg(test)]
mod tests;

pub(crate) use self::achieved::{Achieved, Achievement, Case, Conclusion, Lever};
pub(crate) use self::comparison::Comparison;
pub(crate) use self::controls::REACH_SECONDS;
pub(crate) use self::offer::{Gain, Offer, OnOffer, Points, Potential};
pub(crate) use self::runs::{Judge, Likeness, MeteredRun, Misses, Name};
