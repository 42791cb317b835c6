//! One piece of evidence.

use crate::domain::energy::Boundary;
use crate::domain::job::Job;
use crate::domain::metric::Size;
use crate::domain::time::Timestamp;

/// An array with no `work` tag is one piece of evidence, and this many of its tasks are enough to find it.
pub const MAX_ARRAY_TASKS: u32 = 15;

/// What advice keeps of a completed job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub end: Option<Timestamp>,
    pub boundary: Boundary,
    pub user: String,
    /// Set only without `work`, where the tasks of an array are one piece of evidence.
    pub array: Option<u32>,
    /// None without a `work` tag: such runs may be of unlike sizes.
    pub work: Option<f64>,
    pub seconds: f64,
    pub joules: f64,
    pub size: Size,
    pub accuracy: Option<f64>,
    /// None unless declared.
    pub ra: Option<f64>,
    pub latency_seconds: Option<f64>,
}

impl Run {
    /// None for a job that advice may not learn from.
    pub fn of(job: &Job) -> Option<Self> {
        let (score, energy) = (job.score.as_ref()?, job.energy.as_ref()?);
        let work = job.tags.work.as_ref().map(|work| work.amount);
        score.is_evidence(energy).then(|| Self {
            end: job.end,
            boundary: energy.boundary.clone(),
            user: job.user.clone(),
            array: job.array().filter(|_| work.is_none()),
            work,
            seconds: job.seconds,
            joules: energy.joules.total(),
            size: Size::of(job),
            accuracy: job.tags.acc,
            ra: score.ra.declared(),
            latency_seconds: job.tags.latency_seconds,
        })
    }

    pub fn amount(&self) -> f64 {
        self.work.unwrap_or(1.0)
    }
}
