//! Reads what totals need of each job.

use std::collections::BTreeMap;

use crate::domain::job::{Job, Outcome};
use crate::domain::time::HalfHour;

const FAILED: i64 = 1;
const PARTIAL: i64 = 2;
const MAYBE_SHARED: i64 = 4;

pub(super) fn marks(job: &Job) -> i64 {
    let (partial, maybe_shared) =
        job.energy.as_ref().map_or((false, false), |energy| (energy.partial, energy.maybe_shared));
    let failed = !matches!(job.outcome, Outcome::Completed | Outcome::Requeued);
    FAILED * i64::from(failed) + PARTIAL * i64::from(partial) + MAYBE_SHARED * i64::from(maybe_shared)
}

pub(super) fn pack(by_half_hour: &BTreeMap<HalfHour, f64>) -> Option<Vec<u8>> {
    let pairs = by_half_hour
        .iter()
        .flat_map(|(at, joules)| (at.0 as i32).to_le_bytes().into_iter().chain(joules.to_le_bytes()));
    (!by_half_hour.is_empty()).then(|| pairs.collect())
}
