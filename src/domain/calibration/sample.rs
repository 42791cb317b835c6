//! The metered jobs that had whole nodes, from which a partition's other jobs are estimated.

use crate::domain::energy::{Boundary, Rule};
use crate::domain::job::{Job, Outcome};
use crate::domain::model::Alone;

/// A meter's edges and the job's start-up weigh on a shorter run.
pub(super) const BRIEF_SECONDS: f64 = 120.0;
/// A node that draws less has a counter that stood still.
const LEAST_NODE_WATTS: f64 = 5.0;
const LEAST_METERED_PART: f64 = 0.75;

/// One such job, for one of its nodes.
#[derive(Clone, Debug)]
pub(crate) struct JobSample {
    pub watts: f64,
    pub cpus: u32,
    /// Those within the boundary.
    pub gpus: u32,
    pub seconds: f64,
    pub failed: bool,
    pub boundary: Boundary,
    pub alone: Alone,
}

impl JobSample {
    pub fn of(job: &Job) -> Option<Self> {
        let energy = job.energy.as_ref().filter(|_| job.tuned.is_none())?;
        // All that the first release kept.
        let is_unshared = energy.rule == Rule::Slurm && !energy.maybe_shared && !energy.in_ledgers;
        let alone = energy.alone.or(is_unshared.then(Alone::default))?;
        let joules = energy.joules.total() - energy.cryogenic_joules;
        let watts = joules / job.seconds / f64::from(job.nodes);
        // While a job is suspended, Slurm's figure takes in the jobs that run in its place.
        let ran_throughout = job.end?.seconds_since(job.start?) <= job.seconds * 1.1 + 5.0;
        let parts = || energy.boundary.as_str().split('+');
        let is_metered = energy.joules.metered >= joules * LEAST_METERED_PART
            && !energy.partial
            && parts().all(|part| !["mixed", "model"].contains(&part));
        let has_gpus = parts().any(|part| !["cpu", "dram"].contains(&part));
        let is_sound = watts.is_finite() && watts >= LEAST_NODE_WATTS && job.cores >= job.nodes && job.tries == 1;
        (is_metered && ran_throughout && is_sound).then(|| Self {
            watts,
            cpus: job.cores / job.nodes,
            gpus: if has_gpus { job.gpus.div_ceil(job.nodes) } else { 0 },
            seconds: job.seconds,
            failed: job.outcome == Outcome::Failed,
            boundary: energy.boundary.clone(),
            alone,
        })
    }

    /// A brief or failed job says less about what a node draws at work.
    pub(super) fn weight(&self) -> f64 {
        (self.seconds / BRIEF_SECONDS).min(1.0) * if self.failed { 0.25 } else { 1.0 }
    }
}

/// A job's place in the draw of samples, from its raw id or its place in an array. It is the same in any order of
/// import, and no two jobs share one: this is SplitMix64's permutation.
pub(crate) fn rank(id: u32, task: Option<(u32, u32)>) -> u64 {
    let (high, low) = task.map_or((id, 0), |(array, task)| (array, task.saturating_add(1)));
    let mut bits = u64::from(high) << 32 | u64::from(low);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
