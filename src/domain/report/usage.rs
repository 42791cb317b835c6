//! One job as a report sees it.

use super::Amount;
use crate::domain::energy::Sourced;
use crate::domain::factors::{Factors, Footprint};
use crate::domain::time::{HalfHour, Interval};
use crate::domain::waste::Waste;

/// What a report needs of one job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage<'a> {
    /// Of its row.
    pub key: &'a str,
    pub partition: &'a str,
    /// None for a run with no date.
    pub during: Option<Interval>,
    pub joules: Option<Sourced<f64>>,
    pub boundary: &'a str,
    /// Empty means evenly.
    pub by_half_hour: &'a [(HalfHour, f64)],
    pub booked_joules: f64,
    pub overkill_joules: f64,
    pub idle_core_joules: f64,
    pub idle_gpu_joules: f64,
    pub core_hours: f64,
    pub embodied_g: Option<f64>,
    pub failed: bool,
    pub partial: bool,
    pub maybe_shared: bool,
    /// Its inferred joules were fitted on other jobs.
    pub calibrated: bool,
    /// With the owner and the unit within which it compares.
    pub cr: Option<(f64, &'a str, &'a str)>,
}

impl Usage<'_> {
    pub(crate) fn waste(&self) -> Option<Waste> {
        Some(Waste {
            failed_j: self.joules.map(|joules| if self.failed { joules.total() } else { 0.0 })?,
            overkill_j: self.overkill_joules,
            idle_cores_j: self.idle_core_joules,
            idle_gpus_j: self.idle_gpu_joules,
        })
    }

    /// The whole job's.
    pub(crate) fn amount(&self, factors: &Factors) -> Amount {
        let Some(joules) = self.joules.map(|joules| joules.total()) else { return Amount::default() };
        let (rates, mut sum) = (factors.of(self.partition), Footprint::default());
        match self.during {
            Some(during) => self.stretches(during).for_each(|(when, part)| rates.charge(joules * part, when, &mut sum)),
            None => rates.charge_undated(joules, &mut sum),
        }
        Amount::from(&sum)
    }

    /// Stretches of even power, each with its part of the job's energy.
    pub fn stretches(&self, during: Interval) -> impl Iterator<Item = (Interval, f64)> {
        let whole: f64 = self.by_half_hour.iter().map(|(_, joules)| joules).sum();
        let known = self.by_half_hour.iter().filter(move |(_, joules)| whole > 0.0 && *joules != 0.0);
        let known =
            known.map(move |(at, joules)| (at.interval().overlap(during).unwrap_or(at.interval()), joules / whole));
        known.chain((whole <= 0.0).then_some((during, 1.0)))
    }
}
