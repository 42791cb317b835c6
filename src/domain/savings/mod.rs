//! What could be saved, and what has been. A saving is claimed only against an app's own control runs.

mod achieved;
mod comparison;
mod controls;
mod offer;
mod runs;
mod scatter;
#[cfg(test)]
mod tests;

pub(crate) use self::achieved::{Achieved, Achievement, Case, Lever, Verdict};
pub(crate) use self::comparison::Comparison;
pub(crate) use self::controls::REACH_SECONDS;
pub(crate) use self::offer::{Gain, Offer, OnOffer, Points, Potential};
pub(crate) use self::runs::{Judge, Likeness, Name, Run};
