//! The little statistics that advice needs. Costs vary by factors, so callers pass logarithms.

use crate::domain::median::median;

/// Makes a median absolute deviation comparable with a standard deviation.
pub const MAD_TO_SIGMA: f64 = 1.4826;
/// No two runs are taken to repeat more closely than this.
pub const LEAST_NOISE: f64 = 0.01;
/// The spread assumed before any is seen. It counts as one observation.
pub const PRIOR_SPREAD: f64 = 0.1;
/// The 95th percentile of the normal distribution, and so the edge of a 90% range.
const Z_95: f64 = 1.645;
/// A difference is real when it is as rare by chance as so many deviations: about one time in a thousand.
const REAL: f64 = 3.0;
/// The fewest recent runs from which a change is believed; most of them must show it.
pub const RECENT: usize = 5;

/// A positive amount as digests keep it, never rounded to zero or infinity.
pub fn compact(amount: f64) -> f32 {
    (amount as f32).clamp(f32::MIN_POSITIVE, f32::MAX)
}

/// The median, and 0 for no values.
pub fn median_or_zero(values: impl IntoIterator<Item = f64>) -> f64 {
    median(values).unwrap_or(0.0)
}

/// The square of half the width of the interval that holds nine in ten further observations, from the sum of the
/// `squares` of the residuals.
pub fn squared_margin(squares: f64, freedom: f64) -> f64 {
    let each = (freedom + 1.0).recip();
    student_95(freedom + 1.0).powi(2) * (squares + PRIOR_SPREAD * PRIOR_SPREAD) * each * (1.0 + each)
}

/// The 95th percentile of Student's t: within 3% from two degrees of freedom, and two's value below that.
pub fn student_95(freedom: f64) -> f64 {
    let part = freedom.max(2.0).recip();
    Z_95 + 1.524 * part + 2.0 * part * part
}

/// The percentile of Student's t that `z` is of the normal distribution, by Fisher's series. Below two degrees of
/// freedom it gives two's value.
pub fn student(z: f64, freedom: f64) -> f64 {
    let (square, part) = (z * z, freedom.max(2.0).recip());
    let third = (((3.0 * square + 19.0) * square + 17.0) * square - 15.0) / 384.0;
    let second = ((5.0 * square + 16.0) * square + 3.0) / 96.0;
    z * (1.0 + ((third * part + second) * part + (square + 1.0) / 4.0) * part)
}

/// The deviations at which the luckiest of so many `tries` is real.
pub fn real_among(tries: f64) -> f64 {
    (REAL * REAL + 2.0 * tries.max(1.0).ln()).sqrt()
}

/// How many of `values`, newest first, describe the present: the window doubles for as long as its median
/// agrees with that of every shorter one.
pub fn steady(values: &[f64]) -> usize {
    // Differences of neighbours measure the noise whether or not the level drifts.
    let steps = values.windows(2).map(|pair| (pair[0] - pair[1]).abs());
    let noise = (MAD_TO_SIGMA * median_or_zero(steps) / 2f64.sqrt()).max(LEAST_NOISE);
    let (mut low, mut high) = (f64::MIN, f64::MAX);
    let (mut accepted, mut window) = (0, RECENT.min(values.len()));
    while window > accepted {
        let level = median_or_zero(values[..window].iter().copied());
        if !(low..=high).contains(&level) {
            break;
        }
        let allowance = 3.5 * noise / (window as f64).sqrt();
        (low, high) = (low.max(level - allowance), high.min(level + allowance));
        (accepted, window) = (window, (window * 2).min(values.len()));
    }
    accepted
}

/// Whether y rises with x by more than chance would give, in value or in rank.
pub fn rises(points: &[(f64, f64)]) -> bool {
    let (xs, ys): (Vec<f64>, Vec<f64>) = points.iter().copied().unzip();
    let needed = (2.5 / (points.len() as f64 - 1.0).sqrt()).min(0.8);
    points.len() >= 3 && (correlation(&xs, &ys) >= needed || correlation(&ranks(&xs), &ranks(&ys)) >= needed)
}

/// 0 where either side is constant.
fn correlation(xs: &[f64], ys: &[f64]) -> f64 {
    let centred = |values: &[f64]| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        values.iter().map(|value| value - mean).collect::<Vec<_>>()
    };
    let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(left, right)| left * right).sum::<f64>();
    let (xs, ys) = (centred(xs), centred(ys));
    let (x_square, y_square) = (dot(&xs, &xs), dot(&ys, &ys));
    if x_square.min(y_square) < 1e-12 { 0.0 } else { dot(&xs, &ys) / (x_square * y_square).sqrt() }
}

/// Ties share their mean rank.
fn ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = |&value: &f64| sorted.partition_point(|&v| v < value) + sorted.partition_point(|&v| v <= value);
    values.iter().map(|value| rank(value) as f64).collect()
}

/// Each group's median, pooled with its neighbours' wherever the medians would otherwise fall.
pub fn rising_medians(groups: Vec<Vec<f64>>) -> Vec<f64> {
    let mut pools: Vec<(f64, usize, Vec<f64>)> = Vec::new();
    for mut values in groups {
        let (mut level, mut width) = (median_or_zero(values.iter().copied()), 1);
        while let Some((_, earlier_width, earlier)) = pools.pop_if(|(earlier, ..)| *earlier > level) {
            values.extend(earlier);
            (level, width) = (median_or_zero(values.iter().copied()), width + earlier_width);
        }
        pools.push((level, width, values));
    }
    pools.into_iter().flat_map(|(level, width, _)| std::iter::repeat_n(level, width)).collect()
}

/// The median slope between the medians of y at each x (after Theil and Sen). None with a single x.
pub fn slope(mut points: Vec<(f64, f64)>) -> Option<f64> {
    const MAX_LEVELS: usize = 32;
    points.sort_by(|left, right| left.0.total_cmp(&right.0));
    let level = |same: &[(f64, f64)]| (same[0].0, median_or_zero(same.iter().map(|point| point.1)));
    let levels: Vec<_> = points.chunk_by(|left, right| left.0 == right.0).map(level).collect();
    let levels: Vec<_> = levels.iter().step_by(levels.len().div_ceil(MAX_LEVELS).max(1)).collect();
    let from = |index: usize| {
        let (x, y) = *levels[index];
        levels[..index].iter().map(move |earlier| (y - earlier.1) / (x - earlier.0))
    };
    median((0..levels.len()).flat_map(from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_is_as_in_the_tables() {
        for (z, freedom, table) in [(Z_95, 2.0, 2.920), (Z_95, 10.0, 1.812), (1.96, 4.0, 2.776), (3.09, 8.0, 4.501)] {
            assert!((student(z, freedom) / table - 1.0).abs() < 0.02, "{z} {freedom}");
        }
    }
}
