//! Runs against their controls, in sums that can be added up and that know their error.

use super::controls::Fit;
use crate::domain::advice::{real_among, student, student_95};
use crate::domain::factors::Footprint;

/// The part of their variance that the errors of different apps are taken to share. A setting or a partition is kept
/// where the controls happened to look bad, so those errors lean one way, and more apps do not average them out.
const SHARED: f64 = 0.36;

/// Joules or seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Difference {
    pub untouched: f64,
    pub used: f64,
    usual: f64,
    variance: f64,
    /// Each part's variance squared, over its degrees of freedom (after Satterthwaite).
    unsteadiness: f64,
    /// The sum of the apps' errors, where this is a sum of apps.
    errors: Option<f64>,
}

impl Difference {
    pub fn saved(&self) -> f64 {
        self.untouched - self.used
    }

    pub fn error(&self) -> f64 {
        self.errors.map_or(self.variance, |sum| (1.0 - SHARED) * self.variance + SHARED * sum * sum).sqrt()
    }

    /// Half the width of the 90% range.
    pub fn margin(&self) -> f64 {
        student_95(self.freedom()) * self.error()
    }

    /// What chance seldom gives any of so many `tries`.
    pub fn bar(&self, tries: usize) -> f64 {
        student(real_among(tries as f64), self.freedom()) * self.error()
    }

    /// Of one app. It does not depend on which way the difference goes.
    pub(super) fn relative_error(&self) -> f64 {
        self.error() / self.usual
    }

    pub(super) fn add_error(&mut self, &Fit { usual, variance, freedom, .. }: &Fit) {
        self.usual += usual;
        self.variance += variance;
        self.unsteadiness += variance * variance / freedom.max(1.0);
    }

    fn freedom(&self) -> f64 {
        self.variance * self.variance / self.unsteadiness.max(f64::MIN_POSITIVE)
    }

    fn add_app(&mut self, app: &Self) {
        self.untouched += app.untouched;
        self.used += app.used;
        self.variance += app.variance;
        self.unsteadiness += app.unsteadiness;
        *self.errors.get_or_insert(0.0) += app.error();
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    pub runs: u64,
    pub controls: u64,
    pub energy: Difference,
    pub time: Difference,
    /// What the saved energy comes to.
    pub footprint: Footprint,
    /// All of the runs that gave no result, in a way in which controls seldom fail.
    pub forfeited: Footprint,
}

impl Comparison {
    pub(super) fn of_apps<'a>(apps: impl Iterator<Item = &'a Self>) -> Self {
        apps.fold(Self::default(), |mut sum, app| {
            sum.runs += app.runs;
            sum.controls += app.controls;
            sum.energy.add_app(&app.energy);
            sum.time.add_app(&app.time);
            sum.footprint.add(&app.footprint, 1.0);
            sum.forfeited.add(&app.forfeited, 1.0);
            sum
        })
    }
}
