//! The energy or the time of an app's runs on one partition, fitted to their accuracy and size.

use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::noise::Noise;
use super::sizes::Sizes;
use super::stats::{self, median_or_zero};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub curve: Curve,
    /// The cost goes roughly as size to this power. None where one size was seen.
    pub exponent: Option<f32>,
    /// How far each measured size lies off that power law, as a logarithm.
    pub bends: Vec<f32>,
    pub noise: Noise,
}

/// One run as a fit sees it.
#[derive(Clone, Copy)]
pub struct Point {
    pub log_odds: Option<f64>,
    pub size: f64,
    /// The logarithms of its size over the typical, and of its cost.
    pub resize: f64,
    pub cost: f64,
}

impl Cost {
    /// Fits size and accuracy in turn, then moves the result to the level of the recent runs.
    pub fn fit(points: &[Point], sizes: Option<&Sizes>, dated: bool) -> Self {
        let mut cost = Self { curve: Curve::flat(), exponent: None, bends: Vec::new(), noise: Noise::default() };
        let sizes = sizes.filter(|sizes| !sizes.measured.is_empty());
        for _ in 0..2 {
            sizes.into_iter().for_each(|sizes| cost.fit_sizes(points, sizes));
            cost.curve = Curve::fit(points.iter().map(|point| (point.log_odds, cost.beside_size(point, sizes))));
            if sizes.is_none() || cost.curve.parameters() == 1 {
                break;
            }
        }
        let residual = |point: &Point| cost.beside_size(point, sizes) - cost.curve.at(point.log_odds).ln();
        let mut residuals: Vec<f64> = points.iter().map(residual).collect();
        let steady = if dated { stats::steady(&residuals) } else { points.len() };
        let mut levels = cost.curve.parameters();
        let mut parameters = levels + cost.bends.len().saturating_sub(1);
        if steady < points.len() {
            residuals.truncate(steady);
            let drift = median_or_zero(residuals.iter().copied());
            residuals.iter_mut().for_each(|residual| *residual -= drift);
            cost.curve.shift(drift);
            (levels, parameters) = (1, 1);
        }
        Self { noise: Noise::of(&residuals, levels, parameters), ..cost }
    }

    fn fit_sizes(&mut self, points: &[Point], sizes: &Sizes) {
        let rest = |point: &Point| point.cost - self.curve.at(point.log_odds).ln();
        let slope = stats::slope(points.iter().map(|point| (point.resize, rest(point))).collect());
        let exponent = slope.unwrap_or(0.0).clamp(-1.5, 2.0) as f32;
        let mut by_size = vec![Vec::new(); sizes.measured.len()];
        for point in points {
            by_size[sizes.nearest(point.size)].push(rest(point) - f64::from(exponent) * point.resize);
        }
        let levels: Vec<f64> = by_size.into_iter().map(median_or_zero).collect();
        self.bends = levels.iter().map(|level| (level - levels[0]) as f32).collect();
        self.exponent = Some(exponent);
    }

    /// The point's cost at the typical size.
    fn beside_size(&self, point: &Point, sizes: Option<&Sizes>) -> f64 {
        let bend = sizes.map_or(0.0, |sizes| sizes.between(&self.bends, point.size));
        point.cost - f64::from(self.exponent.unwrap_or(0.0)) * point.resize - bend
    }
}
