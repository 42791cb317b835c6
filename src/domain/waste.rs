//! The energy that brought a job no result, in kinds that do not overlap.

use serde::{Deserialize, Serialize};

use super::job::Job;

/// In joules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waste {
    /// All of a job that did not complete.
    pub failed_j: f64,
    /// The end of a run, after it had reached its required accuracy.
    pub overkill_j: f64,
    /// Held and not used, in the rest of the run.
    pub idle_cores_j: f64,
    pub idle_gpus_j: f64,
}

impl Waste {
    /// In the order of [`Waste::kinds`], as a metric's label and in words.
    pub(crate) const NAMES: [(&str, &str); 4] = [
        ("unfinished", "jobs that did not complete"),
        ("idle_cores", "cores reserved and not used"),
        ("idle_gpus", "GPUs reserved and not used"),
        ("overkill", "accuracy overkill"),
    ];

    /// None where the job's energy is unknown.
    pub fn of(job: &Job) -> Option<Self> {
        let energy = job.energy.as_ref()?;
        let joules = energy.joules.total();
        if job.outcome.is_unfinished() {
            return Some(Self { failed_j: joules, ..Self::default() });
        }
        let overkill_j = job.score.as_ref().and_then(|score| score.overkill_joules).unwrap_or(0.0);
        let needed = if joules > overkill_j { 1.0 - overkill_j / joules } else { 0.0 };
        let in_nodes = (joules - energy.cryogenic_joules).max(0.0);
        let gpus = energy.gpus.map_or(0.0, |gpus| gpus.unused_energy).min(in_nodes);
        let cores = job.utilisation.and_then(|used| used.idle_core_part).unwrap_or(0.0) * in_nodes;
        Some(Self {
            failed_j: 0.0,
            overkill_j,
            idle_cores_j: needed * cores.min(in_nodes - gpus),
            idle_gpus_j: needed * gpus,
        })
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            failed_j: self.failed_j + other.failed_j,
            overkill_j: self.overkill_j + other.overkill_j,
            idle_cores_j: self.idle_cores_j + other.idle_cores_j,
            idle_gpus_j: self.idle_gpus_j + other.idle_gpus_j,
        }
    }

    pub(crate) fn times(self, part: f64) -> Self {
        let [failed_j, idle_cores_j, idle_gpus_j, overkill_j] = self.kinds().map(|joules| joules * part);
        Self { failed_j, overkill_j, idle_cores_j, idle_gpus_j }
    }

    pub(crate) fn kinds(&self) -> [f64; 4] {
        [self.failed_j, self.idle_cores_j, self.idle_gpus_j, self.overkill_j]
    }

    pub fn total(&self) -> f64 {
        self.kinds().iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::energy::Sourced;
    use crate::domain::gpu_use::GpuUse;
    use crate::domain::job::{JobEnergy, Outcome};
    use crate::domain::metric::{MetricSettings, Score};
    use crate::domain::utilisation::Utilisation;

    #[test]
    fn no_joule_is_wasted_twice() {
        let energy = JobEnergy {
            joules: Sourced { metered: 1000.0, ..Sourced::default() },
            gpus: Some(GpuUse { unused_energy: 600.0, ..GpuUse::default() }),
            ..JobEnergy::default()
        };
        let utilisation = Some(Utilisation { idle_core_part: Some(0.2), ..Utilisation::default() });
        let mut job = Job { energy: Some(energy), utilisation, ..Job::default() };
        assert_eq!(Waste::of(&job).unwrap().kinds(), [0.0, 200.0, 600.0, 0.0]);
        let score = Score::alone(&job, &MetricSettings::default());
        job.score.insert(score).mark_overkill(500.0);
        assert_eq!(Waste::of(&job).unwrap().kinds(), [0.0, 100.0, 300.0, 500.0]);
        job.outcome = Outcome::TimedOut;
        assert_eq!(Waste::of(&job).unwrap().kinds(), [1000.0, 0.0, 0.0, 0.0]);
        assert_eq!(Waste::of(&Job::default()), None);
    }
}
