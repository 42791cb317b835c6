//! What tuned or moved runs would have cost untouched, by the control runs around them.
//!
//! This works in plain amounts, not in the logarithms that advice uses. Ratios that are only noise average above 1,
//! so a sum of them over many apps would be a saving.

use super::sample::{CONTROL, RunSample};
use super::scatter::{Line, Scatter};
use crate::domain::advice::ENOUGH;

/// In standard errors: how clearly the controls must leave the common trend before it is doubted.
const CLEAR_BEND: f64 = 3.0;
/// A control says nothing of a run that is further away.
pub const REACH_SECONDS: f64 = 90.0 * 86_400.0;
/// Controls that lie on one side only are taken from at least this many runs.
const ONE_SIDED_REACH: usize = 12;

impl RunSample {
    fn is_near(&self, other: &Self) -> bool {
        self.end.zip(other.end).is_none_or(|(one, other)| one.seconds_since(other).abs() <= REACH_SECONDS)
    }
}

/// Runs that follow each other, and the controls for them, as places in the series.
#[derive(Debug)]
pub struct ControlledStretch {
    pub runs: Vec<usize>,
    pub controls: Vec<usize>,
}

/// Runs with no control near them are in no stretch.
pub fn stretches(series: &[RunSample]) -> Vec<ControlledStretch> {
    let (controls, others): (Vec<usize>, Vec<usize>) = (0..series.len()).partition(|&at| series[at].arm == CONTROL);
    let mut found = Vec::new();
    for unbroken in others.chunk_by(|one, next| one + 1 == *next).filter(|_| controls.len() >= ENOUGH as usize) {
        let (before, after) = controls.split_at(controls.partition_point(|&at| at < unbroken[0]));
        let sides = |&at: &usize| {
            [before.last(), after.first()].map(|side| side.is_some_and(|&it| series[it].is_near(&series[at])))
        };
        for runs in unbroken.chunk_by(|one, other| sides(one) == sides(other)) {
            let (least, reach) = match sides(&runs[0]) {
                [true, true] => (1, runs.len()),
                _ => (ENOUGH as usize, runs.len().max(ONE_SIDED_REACH)),
            };
            let is_close = |edge: usize, (count, &at): (usize, &usize)| {
                (count < least || at.abs_diff(edge) <= reach) && series[at].is_near(&series[edge])
            };
            let earlier = before.iter().rev().enumerate().take_while(|&it| is_close(runs[0], it));
            let later = after.iter().enumerate().take_while(|&it| is_close(runs[runs.len() - 1], it));
            let controls: Vec<_> = earlier.chain(later).map(|(_, &at)| at).collect();
            if !controls.is_empty() && runs.iter().any(|&at| series[at].weight > 0.0) {
                found.push(ControlledStretch { runs: runs.into(), controls });
            }
        }
    }
    found
}

/// The trend of the controls, as all arms show it.
struct Drift {
    slope: f64,
    /// The sum of squares that the slope rests on.
    width: f64,
    /// An arm that costs half as much drifts half as fast, so its slope counts double.
    scales: Vec<f64>,
}

impl Drift {
    fn of(arms: &[Line]) -> Self {
        let (base, (mut slope, width), mut scales) = (arms[CONTROL], Line::common_slope(arms), Vec::new());
        // The scales and the slope depend on each other, and settle quickly.
        for _ in 0..3 {
            scales = arms.iter().map(|arm| ((base.y + slope * (arm.x - base.x)) / arm.y).clamp(0.1, 10.0)).collect();
            let scaled: Vec<_> = arms.iter().zip(&scales).map(|(&arm, &scale)| arm.times(scale)).collect();
            slope = Line::common_slope(&scaled).0;
        }
        Self { slope, width, scales }
    }
}

/// Of energy or of time.
pub struct Fit {
    /// What one run at each place would have cost untouched; 0 outside the stretches.
    pub untouched: Vec<f64>,
    /// What the counted runs would cost at the controls' mean. The error grows in step with it.
    pub usual: f64,
    /// Of the weighted sum of the differences.
    pub variance: f64,
    pub freedom: f64,
}

impl Fit {
    /// `rates` are the costs of a unit of work. Drift is the trend within each arm, so it is never a difference
    /// between them.
    pub fn of(series: &[RunSample], stretches: &[ControlledStretch], rates: &[f64]) -> Self {
        let longest = stretches.iter().map(|stretch| stretch.runs.len()).max().unwrap_or(1);
        let scatter = Scatter::of(series, rates, longest);
        // The saving is a weighted sum of the rates, so its variance follows from these weights.
        let (mut untouched, mut weights) = (vec![0.0; series.len()], vec![0.0; series.len()]);
        let mut unsettled = 0.0;
        for ControlledStretch { runs, controls } in stretches {
            let mut by_arm = [controls.as_slice(), runs].concat();
            by_arm.sort_by_key(|&at| series[at].arm);
            let arms = || by_arm.chunk_by(|&one, &other| series[one].arm == series[other].arm);
            let line = |arm: &[usize]| Line::through(arm.iter().map(|&at| (at as f64, rates[at])));
            let lines: Vec<_> = arms().map(line).collect();
            let (base, Drift { slope, width, scales }) = (lines[CONTROL], Drift::of(&lines));
            let (mut work, mut lead) = (0.0, 0.0);
            for &at in runs {
                let (counted, distance) = (series[at].work * series[at].weight, at as f64 - base.x);
                untouched[at] = series[at].work * (base.y + slope * distance);
                weights[at] -= counted;
                (work, lead) = (work + counted, lead + counted * distance);
            }
            // With no control after the runs, an app that was still settling would look like a saving.
            let last = controls.iter().copied().max().unwrap_or(0);
            let (own_slope, own_width) = Line::common_slope(&[base]);
            let is_bent = (own_slope - slope).powi(2) * own_width > CLEAR_BEND.powi(2) * scatter.variances[CONTROL];
            if last < runs[0] && is_bent {
                unsettled += work * (own_slope - slope) * (last as f64 - base.x);
            }
            controls.iter().for_each(|&at| weights[at] += work / controls.len() as f64);
            for ((arm, line), scale) in arms().zip(&lines).zip(scales).filter(|_| width > 0.0) {
                arm.iter().for_each(|&at| weights[at] += lead * (at as f64 - line.x) * scale / width);
            }
        }
        let weighted = || series.iter().zip(&weights);
        let noise: f64 = weighted().map(|(sample, weight)| weight * weight * scatter.variances[sample.arm]).sum();
        // Where the arms did unlike amounts of work, the cost of a unit may differ for that reason alone.
        let unlike_work: f64 = weighted().map(|(sample, weight)| weight * sample.work.ln()).sum();
        let guess = unlike_work * scatter.level * scatter.bend;
        let counted = stretches.iter().flat_map(|stretch| &stretch.runs).map(|&at| series[at].work * series[at].weight);
        let usual = counted.sum::<f64>() * scatter.level;
        let variance = noise + (guess / 2.0).powi(2) + (unsettled / 2.0).powi(2);
        Self { untouched, usual, variance, freedom: scatter.freedom }
    }
}
