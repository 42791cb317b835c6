//! What an app's runs cost against the accuracy that they reach.

use serde::{Deserialize, Serialize};

use super::stats::{compact, median_or_zero, rises, rising_medians, slope};

const MAX_LEVELS: f64 = 32.0;
/// Accuracies closer than this in log-odds are one level.
const LEAST_STEP: f64 = 0.01;
/// Beyond the accuracies seen, no cost is predicted to grow by more than this logarithm.
const MAX_EXTRAPOLATION: f64 = 5.0;

/// The scale on which curves are drawn: each further nine is one equal step.
pub fn log_odds(accuracy: f64) -> f64 {
    let accuracy = accuracy.clamp(1e-6, 1.0 - 1e-6);
    (accuracy / (1.0 - accuracy)).ln()
}

/// A logarithm that never falls as accuracy rises. It is flat unless the runs show that it rises.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// The value at the lowest accuracy seen, and below it. Not a logarithm, which would cost it digits.
    base: f32,
    /// Log-odds, and the rise over `base` there.
    knots: Vec<(f32, f32)>,
}

impl Curve {
    /// `points` are log-odds, where the run reported accuracy, and the logarithm of a cost.
    pub fn fit(points: impl Iterator<Item = (Option<f64>, f64)> + Clone) -> Self {
        let mut known: Vec<(f64, f64)> = points.clone().filter_map(|(x, y)| Some((x?, y))).collect();
        known.sort_by(|left, right| left.0.total_cmp(&right.0));
        let levels = if rises(&known) { levels(&known) } else { Vec::new() };
        let heights = rising_medians(levels.iter().map(|level| level.iter().map(|point| point.1).collect()).collect());
        match heights[..] {
            [base, .., top] if top > base => {
                let knot = |(level, y): (&&[(f64, f64)], &f64)| {
                    (median_or_zero(level.iter().map(|point| point.0)) as f32, (y - base) as f32)
                };
                Self { base: compact(base.exp()), knots: levels.iter().zip(&heights).map(knot).collect() }
            }
            _ => Self { base: compact(median_or_zero(points.map(|point| point.1)).exp()), knots: Vec::new() },
        }
    }

    pub fn flat() -> Self {
        Self { base: 1.0, knots: Vec::new() }
    }

    pub fn shift(&mut self, logarithm: f64) {
        self.base = compact(f64::from(self.base) * logarithm.exp());
    }

    /// This shape, at the level that `other` has at log-odds `x`.
    pub fn through(&self, other: &Self, x: f64) -> Self {
        Self { base: compact(f64::from(self.base) * other.at(Some(x)) / self.at(Some(x))), knots: self.knots.clone() }
    }

    /// How many values were fitted.
    pub fn parameters(&self) -> usize {
        self.knots.chunk_by(|left, right| left.1 == right.1).count().max(1)
    }

    /// The cost itself at log-odds `x`; with None, at the middle of the curve.
    pub fn at(&self, x: Option<f64>) -> f64 {
        if self.knots.is_empty() { self.base.into() } else { f64::from(self.base) * self.rise(x).exp() }
    }

    /// The part of the logarithm at `x` that is a guess: how far it is from that at the nearest accuracy seen.
    pub fn guessed(&self, x: Option<f64>) -> f64 {
        let rise = x.filter(|_| !self.knots.is_empty()).map(|x| self.rise(Some(x)));
        let distance = |knot: &(f32, f32)| Some((rise? - f64::from(knot.1)).abs());
        self.knots.iter().filter_map(distance).reduce(f64::min).unwrap_or(0.0)
    }

    /// The rise beyond the highest accuracy seen.
    fn extrapolated(&self, x: f64) -> f64 {
        let beyond = self.knots.last().map_or(0.0, |last| x - f64::from(last.0));
        if beyond <= 0.0 {
            return 0.0;
        }
        // Cost grows ever faster with accuracy, so only the end of the curve says what comes next.
        let last = self.knots.iter().rev().take(3).map(|&(x, y)| (x.into(), y.into())).collect();
        (beyond * slope(last).unwrap_or(0.0)).min(MAX_EXTRAPOLATION)
    }

    fn rise(&self, x: Option<f64>) -> f64 {
        let knot = |index: usize| (f64::from(self.knots[index].0), f64::from(self.knots[index].1));
        let Some(x) = x else { return knot(self.knots.len() / 2).1 };
        match self.knots.partition_point(|knot| f64::from(knot.0) <= x) {
            0 => 0.0,
            end if end == self.knots.len() => knot(end - 1).1 + self.extrapolated(x),
            next => {
                let ((x0, y0), (x1, y1)) = (knot(next - 1), knot(next));
                y0 + (y1 - y0) * (x - x0) / (x1 - x0)
            }
        }
    }
}

/// Cuts points, sorted by log-odds, into those of about one accuracy.
pub fn levels<T>(mut points: &[(f64, T)]) -> Vec<&[(f64, T)]> {
    let width = points.last().zip(points.first()).map_or(0.0, |(last, first)| last.0 - first.0);
    let step = (width / MAX_LEVELS).max(LEAST_STEP);
    let mut levels = Vec::new();
    while let Some(first) = points.first() {
        let (level, rest) = points.split_at(points.partition_point(|point| point.0 <= first.0 + step).max(1));
        levels.push(level);
        points = rest;
    }
    levels
}
