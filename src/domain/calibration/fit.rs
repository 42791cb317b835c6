//! A line of watts against CPU use, made from medians so that a few wild jobs cannot move it.

use crate::domain::median::median;

/// A job that draws this many times more or less than the median has a broken counter.
const WILD: f64 = 5.0;
/// Two jobs tell a slope only if their CPU use differs by this much, and it takes a few such pairs.
const LEAST_STEP: f64 = 0.15;
const LEAST_PAIRS: usize = 3;
/// The range leaves out this part of the jobs at each end.
const TAIL: f64 = 0.05;
const LEAST_SPREAD: f64 = 1.05;
/// What an idle server draws, as a part of its full load: the least that is common, and a guess for a compute node.
const IDLE_PARTS: [f64; 2] = [0.1, 0.5];

#[derive(Clone, Copy)]
pub(super) struct PeerPoint {
    pub watts: f64,
    pub cpu_use: Option<f64>,
    pub weight: f64,
}

pub(super) struct PeerFit {
    pub typical_watts: f64,
    typical_use: Option<f64>,
    /// The watts at no use, and the rise to full use. None where the jobs were too much alike to tell.
    line: Option<(f64, f64)>,
    /// The ends of the range, as parts of the best figure.
    spread: [f64; 2],
}

impl PeerFit {
    /// None where the points do not agree on any level.
    pub fn through(mut points: Vec<PeerPoint>) -> Option<Self> {
        let weight = |points: &[PeerPoint]| points.iter().map(|point| point.weight).sum::<f64>();
        let middle = |points: &[PeerPoint]| weighted_median(points.iter().map(|point| (point.watts, point.weight)));
        let (all, first) = (weight(&points), middle(&points)?);
        points.retain(|point| (1.0 / WILD..=WILD).contains(&(point.watts / first)));
        if weight(&points) <= all / 2.0 || points.len() < LEAST_PAIRS {
            return None;
        }
        let typical_use = median(points.iter().filter_map(|point| point.cpu_use));
        let mut fit = Self { typical_watts: middle(&points)?, typical_use, line: line(&points), spread: [1.0; 2] };

        let mut misses: Vec<_> = points.iter().map(|point| point.watts / fit.on_line(point.cpu_use)).collect();
        misses.sort_by(f64::total_cmp);
        let count = misses.len();
        let left_out = ((TAIL * (count + 1) as f64) as usize).saturating_sub(1);
        // Few jobs show less than the whole spread.
        let [low, high] = [left_out, count - 1 - left_out].map(|end| misses[end].powf(1.0 + 3.0 / count as f64));
        fit.spread = [low.min(1.0 / LEAST_SPREAD), high.max(LEAST_SPREAD)];
        Some(fit)
    }

    pub fn rises(&self) -> bool {
        self.line.is_some_and(|(_, slope)| slope > 0.0)
    }

    /// The low end, the best figure and the high end.
    pub fn at(&self, cpu_use: Option<f64>) -> [f64; 3] {
        let parts = match cpu_use.zip(self.typical_use).filter(|_| self.line.is_none()) {
            // No peer was this idle. Slurm also misses CPU time, so the high end stays theirs.
            Some((own, theirs)) if own < theirs / 2.0 && theirs - own >= LEAST_STEP => {
                let [low, best] = IDLE_PARTS.map(|idle| idle + (1.0 - idle) * 2.0 * own / theirs);
                [low, best, 1.0]
            }
            Some((own, theirs)) if own > theirs * 2.0 && own - theirs >= LEAST_STEP => [1.0, 1.0, WILD],
            _ => [1.0; 3],
        };
        let watts = self.on_line(cpu_use);
        [watts * parts[0] * self.spread[0], watts * parts[1], watts * parts[2] * self.spread[1]]
    }

    fn on_line(&self, cpu_use: Option<f64>) -> f64 {
        let watts = self.line.zip(cpu_use).map_or(self.typical_watts, |((base, slope), used)| base + slope * used);
        watts.clamp(self.typical_watts / WILD, self.typical_watts * WILD)
    }
}

/// Theil's incomplete method: each job of the idler half is paired with one of the busier half.
fn line(points: &[PeerPoint]) -> Option<(f64, f64)> {
    let mut known: Vec<_> = points.iter().filter_map(|point| Some((point.cpu_use?, point))).collect();
    known.sort_by(|one, other| one.0.total_cmp(&other.0));
    let pairs = known.iter().zip(&known[known.len().div_ceil(2)..]);
    let slopes: Vec<_> = pairs
        .filter(|(idler, busier)| busier.0 - idler.0 >= LEAST_STEP)
        .map(|((low, idler), (high, busier))| {
            ((busier.watts - idler.watts) / (high - low), idler.weight.min(busier.weight) * (high - low))
        })
        .collect();
    let slope = (slopes.len() >= LEAST_PAIRS).then(|| weighted_median(slopes.into_iter()))??.max(0.0);
    Some((weighted_median(known.iter().map(|(used, point)| (point.watts - slope * used, point.weight)))?, slope))
}

/// Of values with their weights.
fn weighted_median(values: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(|one, other| one.0.total_cmp(&other.0));
    let half = values.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let passes_half = |below: &mut f64, &(value, weight): &(f64, f64)| {
        *below += weight;
        Some((*below >= half).then_some(value))
    };
    let from_below = values.iter().scan(0.0, passes_half).flatten().next()?;
    Some(from_below.midpoint(values.iter().rev().scan(0.0, passes_half).flatten().next()?))
}
