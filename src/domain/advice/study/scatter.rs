//! How runs at one setting scatter, and when the app itself has changed. All in logarithms.

use std::collections::BTreeMap;

use crate::domain::advice::stats::{LEAST_NOISE, MAD_TO_SIGMA, median_or_zero};
use crate::domain::tuning::Setting;

/// The spread assumed before any is seen. It counts as one observation.
const PRIOR_NOISE: f64 = 0.03;
/// In deviations. A run that is further off counts as only this far, so that no one run decides anything.
pub const STRAY: f64 = 3.0;
/// In deviations: more than two strays in a row can give.
const CHANGE: f64 = 4.3;
/// A smaller shift is not worth learning everything again.
const LEAST_CHANGE: f64 = 0.03;

/// One cost of some runs, oldest first, each with its setting.
pub struct Series(pub Vec<(Option<Setting>, f64)>);

impl Series {
    pub fn at(&self, setting: Option<Setting>) -> impl Iterator<Item = f64> + Clone {
        self.0.iter().filter(move |run| run.0 == setting).map(|run| run.1)
    }

    /// The standard deviation from run to run. Differences of neighbours show it whether or not the level drifts.
    pub fn noise(&self) -> f64 {
        let mut last = BTreeMap::new();
        let step = |&(setting, cost): &(_, f64)| Some((cost - last.insert(setting, cost)?).abs() / 2f64.sqrt());
        let mut steps: Vec<f64> = self.0.iter().filter_map(step).collect();
        let limit = 2.0 * STRAY * (MAD_TO_SIGMA * median_or_zero(steps.iter().copied())).max(PRIOR_NOISE);
        let far = steps.iter().filter(|&&step| step > limit).count();
        // Many strays are a second kind of run.
        if far <= (steps.len() / 5).max(1) {
            steps.retain(|&step| step <= limit);
        }
        let squares: f64 = steps.iter().map(|step| step * step).sum();
        ((squares + PRIOR_NOISE * PRIOR_NOISE) / (steps.len() + 1) as f64).sqrt().max(LEAST_NOISE)
    }

    /// The mean at `setting`, with strays drawn in.
    pub fn level(&self, setting: Option<Setting>, noise: f64) -> f64 {
        let costs = self.drawn_in(setting, noise);
        costs.clone().sum::<f64>() / costs.count().max(1) as f64
    }

    fn drawn_in(&self, setting: Option<Setting>, noise: f64) -> impl Iterator<Item = f64> + Clone {
        let middle = median_or_zero(self.at(setting));
        self.at(setting).map(move |cost| cost.clamp(middle - STRAY * noise, middle + STRAY * noise))
    }

    /// The run from which costs differ most clearly from earlier ones at the same settings, if chance cannot explain it.
    pub fn change(&self) -> Option<usize> {
        let noise = self.noise();
        let mut groups = BTreeMap::new();
        let (mut sum, mut weight, mut clearest) = (0.0, 0.0, (CHANGE, None));
        for (index, &(setting, _)) in self.0.iter().enumerate() {
            let (costs, level, all, before) = groups.entry(setting).or_insert_with(|| {
                (self.drawn_in(setting, noise), self.level(setting, noise), self.at(setting).count() as f64, 0.0)
            });
            sum += costs.next().unwrap_or(*level) - *level;
            weight += (*all - 2.0 * *before - 1.0) / *all;
            *before += 1.0;
            let clearness = sum.abs() / (noise * f64::sqrt(weight));
            // Of equals the last, since a setting that ran only once may lie on either side.
            if weight > 0.1 && sum.abs() >= LEAST_CHANGE * weight && clearness >= clearest.0 {
                clearest = (clearness, Some(index + 1));
            }
        }
        clearest.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_own(costs: &[&[f64]]) -> Series {
        Series(costs.concat().into_iter().map(|cost| (None, cost)).collect())
    }

    #[test]
    fn three_runs_show_a_change_and_a_stray_or_two_do_not() {
        let usual = [0.01, -0.01, 0.0, 0.02, -0.02, 0.0, 0.01, -0.01, 0.0, 0.0, 0.01, -0.01];
        assert_eq!(at_own(&[&usual, &[0.5, 0.5]]).change(), None);
        assert_eq!(at_own(&[&usual, &[0.5], &usual]).change(), None);
        assert_eq!(at_own(&[&usual, &[0.5, 0.51, 0.49]]).change(), Some(12));
    }

    #[test]
    fn a_gap_between_settings_is_neither_noise_nor_a_change() {
        let capped = Some(Setting::Watts(100));
        let series = Series([[(None, 0.0); 9], [(capped, 1.0); 9]].concat());
        assert_eq!((series.noise(), series.change()), (LEAST_NOISE, None));
    }
}
