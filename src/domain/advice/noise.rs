//! How runs scatter about their fit, and whether a difference between two places is more than that. All in logarithms.

use serde::{Deserialize, Serialize};

use super::ENOUGH;
use super::stats::{LEAST_NOISE, MAD_TO_SIGMA, PRIOR_SPREAD, median_or_zero, student, student_95};

/// A run is a stray when it is this many deviations off, and also this far.
const STRAY: (f64, f64) = (4.0, 0.3);
/// With fewer degrees of freedom, a place is compared by the spread of all the app's runs.
const OWN_FREEDOM: u16 = 8;
/// With fewer, the runs say next to nothing of their spread.
const LEAST_FREEDOM: u16 = ENOUGH as u16 - 1;
/// In deviations.
pub const CLEAR: f64 = 1.96;
const LEAN_STEP: f64 = 1e-3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    /// The standard deviation from run to run, and its degrees of freedom.
    spread: f32,
    freedom: u16,
    /// Half the width of the 90% range, if the level were known exactly.
    reach: f32,
    /// The runs behind one fitted value.
    support: u16,
    /// Their mean above their median, in steps. A mean settles a comparison in a third fewer runs.
    /// None where they are of several accuracies or sizes.
    lean: Option<i16>,
    strays: Option<Strays>,
}

/// Runs far from the rest are left out of the spread, unless they could explain a gap: they may be a second kind of
/// run, such as a short test, of which one partition happens to have had more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Strays {
    nearest: f32,
    /// With them.
    spread: f32,
    lean: Option<i16>,
}

impl Noise {
    /// `residuals` are about a fit of medians: `levels` of them by accuracy, and `parameters` in all.
    pub fn of(residuals: &[f64], levels: usize, parameters: usize) -> Self {
        let mut sorted = residuals.to_vec();
        sorted.sort_by(|left, right| left.abs().total_cmp(&right.abs()));
        // A median leaves a residual of zero for each value that it fits.
        let free = &sorted[parameters.min(sorted.len()).saturating_sub(1)..];
        let limit = (STRAY.0 * MAD_TO_SIGMA * median_or_zero(free.iter().map(|each| each.abs()))).max(STRAY.1);
        let most = if free.len() > ENOUGH as usize { free.len() / 3 } else { 0 };
        let strays = free.iter().filter(|each| each.abs() > limit).count().min(most);
        let scatter = |runs: &[f64]| {
            let mean = (parameters == 1).then(|| runs.iter().sum::<f64>() / runs.len() as f64);
            let squares: f64 = runs.iter().map(|each| (each - mean.unwrap_or(0.0)).powi(2)).sum();
            let spread = (squares / runs.len().saturating_sub(parameters).max(1) as f64).sqrt();
            (spread as f32, mean.map(|mean| (mean / LEAN_STEP).round() as i16))
        };
        let (kept, far) = sorted.split_at(sorted.len() - strays);
        let ((spread, lean), with_all) = (scatter(kept), scatter(&sorted));
        let mut noise = Self {
            spread,
            freedom: kept.len().saturating_sub(parameters) as u16,
            reach: 0.0,
            support: (sorted.len() / levels).max(1) as u16,
            lean,
            strays: far.first().map(|first| Strays {
                nearest: first.abs() as f32,
                spread: with_all.0,
                lean: with_all.1,
            }),
        };
        // Where more than one run in ten is far off, the range must hold them.
        let seen = if strays * 10 > free.len() { free[(free.len() * 9).div_ceil(10) - 1] } else { 0.0 };
        noise.reach = noise.usual_reach().max(seen.abs()) as f32;
        noise
    }

    /// Lets the places of one app that have few runs share what all of them show.
    pub fn pool<'a>(places: impl Iterator<Item = &'a mut Self>) {
        let places: Vec<_> = places.collect();
        let freedom: f64 = places.iter().map(|place| f64::from(place.freedom)).sum();
        let pooled = |of: fn(Self) -> Self| {
            let squares: f64 = places.iter().map(|place| of(**place).spread().powi(2) * f64::from(place.freedom)).sum();
            (squares / freedom.max(1.0)).sqrt() as f32
        };
        let (spread, with_strays) = (pooled(|place| place), pooled(Self::with_strays));
        let nearest = places.iter().filter_map(|place| Some(place.strays?.nearest)).reduce(f32::min);
        for place in places.into_iter().filter(|place| place.freedom < OWN_FREEDOM) {
            let (had_none, lean) = (place.freedom < LEAST_FREEDOM, place.with_strays().lean);
            place.strays = nearest.map(|nearest| Strays { nearest, spread: with_strays, lean });
            (place.spread, place.freedom) = (spread, freedom as u16);
            if had_none && place.freedom >= LEAST_FREEDOM {
                place.reach = place.usual_reach() as f32;
            }
        }
    }

    fn with_strays(self) -> Self {
        self.strays.map_or(self, |Strays { spread, lean, .. }| Self { spread, lean, ..self })
    }

    pub fn spread(self) -> f64 {
        self.spread.into()
    }

    /// At a size that only so many `runs` have had.
    pub fn among(self, runs: u16) -> Self {
        Self { support: self.support.min(runs), ..self }
    }

    /// Of this cost times `other` to a `power`. Energy and time err together, so their spreads add.
    pub fn times(self, other: Self, power: f64) -> Self {
        let sum = |one: Self, other: Self| {
            let lean = one.lean.zip(other.lean).map(|(one, other)| (f64::from(one) + f64::from(other) * power) as i16);
            (one.spread + other.spread * power as f32, lean)
        };
        let ((spread, lean), with_all) = (sum(self, other), sum(self.with_strays(), other.with_strays()));
        let strays =
            self.strays.or(other.strays).map(|strays| Strays { spread: with_all.0, lean: with_all.1, ..strays });
        let (freedom, support) = (self.freedom.min(other.freedom), self.support.min(other.support));
        Self { spread, freedom, support, lean, strays, ..self }
    }

    /// Half the width of the range that holds nine in ten further runs.
    pub fn margin(self) -> f64 {
        f64::from(self.reach) * (1.0 + self.variance_of_median()).sqrt()
    }

    /// As a part of one run's. From three runs on it is half as much again as that of a mean.
    fn variance_of_median(self) -> f64 {
        f64::min(1.5 / f64::from(self.support), if self.support > 1 { 0.5 } else { 1.0 })
    }

    fn usual_reach(self) -> f64 {
        let (variance, freedom) = self.variance(self.freedom < LEAST_FREEDOM);
        student_95(freedom) * variance.sqrt().max(LEAST_NOISE)
    }

    /// With its degrees of freedom. The prior only keeps a few runs from looking steadier than runs usually are.
    fn variance(self, with_prior: bool) -> (f64, f64) {
        let (own, freedom) = (self.spread().powi(2), f64::from(self.freedom));
        if with_prior && self.spread() < PRIOR_SPREAD {
            ((own * freedom + PRIOR_SPREAD.powi(2)) / (freedom + 1.0), freedom + 1.0)
        } else {
            (own, freedom.max(1.0))
        }
    }
}

/// How much less something costs at one place than at another.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub gain: f64,
    /// The standard error of `gain`.
    pub error: f64,
    /// The wider of the two spreads.
    pub spread: f64,
    /// The runs themselves show their spread.
    pub is_measured: bool,
    /// A run has been repeated, and cost just the same.
    pub is_exact: bool,
    freedom: f64,
    runs: f64,
}

impl Gap {
    /// Each side is a cost and its noise.
    pub fn between((from, here): (f64, Noise), (to, there): (f64, Noise)) -> Self {
        let by_medians = (from / to).ln();
        let explains =
            |noise: Noise| noise.strays.is_some_and(|strays| by_medians.abs() >= f64::from(strays.nearest) / 2.0);
        let [here, there] =
            if explains(here) || explains(there) { [here, there].map(Noise::with_strays) } else { [here, there] };
        let lean = |noise: Noise| f64::from(noise.lean.unwrap_or(0)) * LEAN_STEP;
        let is_measured = here.freedom.min(there.freedom) >= LEAST_FREEDOM;
        let are_few = !is_measured || u32::from(here.support.min(there.support)) < ENOUGH;
        let [(one, its_freedom), (other, others_freedom)] = [here, there].map(|noise| {
            let (variance, freedom) = noise.variance(are_few);
            let part = if noise.lean.is_some() { f64::from(noise.support).recip() } else { noise.variance_of_median() };
            (variance * part, freedom)
        });
        // After Welch, but the two may have their spread from the same runs.
        let welch = (one + other).powi(2) / (one * one / its_freedom + other * other / others_freedom);
        Self {
            gain: by_medians + lean(here) - lean(there),
            error: (one + other).sqrt(),
            spread: here.spread().max(there.spread()),
            is_measured,
            is_exact: here.freedom.min(there.freedom) > 0 && here.spread().max(there.spread()) < LEAST_NOISE,
            freedom: welch.min(its_freedom.max(others_freedom)),
            runs: f64::from(here.support) + f64::from(there.support),
        }
    }

    /// Whether chance seldom gives such a gain: one time in forty for the first four runs. The question is asked
    /// again after each run, so the bar rises with their number, to about one in a thousand for fifty.
    pub fn is_clear(self) -> bool {
        self.exceeds((CLEAR * CLEAR + 2.0 * (self.runs / 4.0).max(1.0).ln()).sqrt())
    }

    /// What is left of it if a `guess` in it is wrong.
    pub fn less(self, guess: f64) -> Self {
        Self { gain: (self.gain.abs() - guess).max(0.0).copysign(self.gain), ..self }
    }

    /// Whether it is as rare by chance as `z` deviations of a normal distribution are.
    pub fn exceeds(self, z: f64) -> bool {
        self.gain.abs() >= student(z, self.freedom) * self.error
    }

    /// Half the width of the gain's 90% range.
    pub fn margin(self) -> f64 {
        student_95(self.freedom) * self.error
    }
}
