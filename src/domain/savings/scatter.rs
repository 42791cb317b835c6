//! How much the runs of a series differ by chance.

use super::sample::{CONTROL, RunSample};
use crate::domain::advice::LEAST_NOISE;

/// Scatter is measured within so many runs or more, so that slow drift is not taken for it.
const SPELL: usize = 8;
const MAX_CORRELATION: f64 = 0.9;

/// The sums of a least-squares line.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    /// The means.
    pub x: f64,
    pub y: f64,
    xx: f64,
    xy: f64,
}

impl Line {
    pub fn through(points: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut line = Self { x: 0.0, y: 0.0, xx: 0.0, xy: 0.0 };
        for ((x, y), count) in points.zip(1..) {
            let step = x - line.x;
            line.x += step / f64::from(count);
            line.y += (y - line.y) / f64::from(count);
            line.xx += step * (x - line.x);
            line.xy += step * (y - line.y);
        }
        line
    }

    pub fn times(self, scale: f64) -> Self {
        Self { y: self.y * scale, xy: self.xy * scale, ..self }
    }

    /// With the sum of squares in x that it rests on. It is level where that is 0.
    pub fn common_slope(lines: &[Self]) -> (f64, f64) {
        let (xy, xx) = lines.iter().fold((0.0, 0.0), |(xy, xx), line| (xy + line.xy, xx + line.xx));
        (if xx > 0.0 { xy / xx } else { 0.0 }, xx)
    }
}

pub struct Scatter {
    /// Of one run, for each arm.
    pub variances: Vec<f64>,
    /// What a control usually costs.
    pub level: f64,
    pub freedom: f64,
    /// How much the cost of a unit may move with the amount of work: 0 is not at all, and 1 is as for a fixed cost.
    pub bend: f64,
}

impl Scatter {
    /// `longest` is the most runs in a row without a control.
    pub fn of(series: &[RunSample], rates: &[f64], longest: usize) -> Self {
        let mut arms = vec![Vec::new(); series.iter().map(|sample| sample.arm + 1).max().unwrap_or(0)];
        series.iter().enumerate().for_each(|(at, sample)| arms[sample.arm].push(at));
        let (mut own, mut by_work) = (Vec::new(), Vec::new());
        let (mut squares, mut echo, mut freedom) = (0.0, 0.0, 0.0);
        for arm in &arms {
            let level = arm.iter().map(|&at| rates[at]).sum::<f64>() / arm.len() as f64;
            let (residuals, its_freedom) = residuals(arm, rates, longest.max(SPELL));
            let its_squares = residuals.iter().map(|each| (each / level).powi(2)).sum::<f64>();
            echo += residuals.windows(2).map(|pair| pair[0] * pair[1] / (level * level)).sum::<f64>();
            (squares, freedom) = (squares + its_squares, freedom + its_freedom);
            own.push((level, its_squares / its_freedom.max(1.0)));
            by_work.push(Line::through(arm.iter().map(|&at| (series[at].work.ln(), rates[at] / level))));
        }
        let pooled = (squares / freedom.max(1.0)).max(LEAST_NOISE * LEAST_NOISE);
        // Runs that resemble their neighbours, as those of one input do, count as fewer. Few runs understate that.
        let correlation = Some(echo / squares).filter(|found| found * freedom.sqrt() > 1.5);
        let correlation = correlation.map_or(0.0, |found| (found + 1.5 / freedom.sqrt()).min(MAX_CORRELATION));
        let alike = ((1.0 + correlation) / (1.0 - correlation)).min(longest as f64);
        let (slope, width) = Line::common_slope(&by_work);
        // Controls that happen to be cheap must not look precise for that reason.
        let mean = rates.iter().sum::<f64>() / rates.len() as f64;
        Self {
            // A few runs can look steadier than the rest, and the rest can hide one wild control.
            variances: own.iter().map(|&(level, own)| level.max(mean).powi(2) * own.max(pooled) * alike).collect(),
            level: own[CONTROL].0.max(mean),
            freedom: freedom / alike,
            bend: (slope.abs() + 2.0 * (pooled / width).sqrt()).min(1.0),
        }
    }
}

/// About the trend of each spell, or about its mean if it is short. Also gives their degrees of freedom.
fn residuals(arm: &[usize], rates: &[f64], spell: usize) -> (Vec<f64>, f64) {
    let (mut residuals, mut fitted) = (Vec::with_capacity(arm.len()), 0);
    for spell in arm.chunks(arm.len().div_ceil((arm.len() / spell).max(1)).max(1)) {
        let (line, has_trend) = (Line::through(spell.iter().map(|&at| (at as f64, rates[at]))), spell.len() >= SPELL);
        let slope = if has_trend { Line::common_slope(&[line]).0 } else { 0.0 };
        residuals.extend(spell.iter().map(|&at| rates[at] - line.y - slope * (at as f64 - line.x)));
        fitted += 1 + usize::from(has_trend);
    }
    (residuals, (arm.len() - fitted) as f64)
}
