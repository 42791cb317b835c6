//! One run, as a comparison sees it.

use crate::domain::time::Timestamp;

/// The arm of the controls.
pub const CONTROL: usize = 0;

/// One run of a series that is alike in all but its arm: its setting and its partition.
#[derive(Clone, Copy, Debug)]
pub struct RunSample {
    pub end: Option<Timestamp>,
    pub arm: usize,
    pub work: f64,
    /// For how many runs its saving counts. 0 only helps to judge the others.
    pub weight: f64,
}
