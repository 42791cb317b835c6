//! What an app's own runs prove about a move to another partition.

use super::forecast::MAX_MARGIN;
use super::place::Estimate;
use super::stats::real_among;
use super::{Assessment, Bar, Forecast, Objective};

/// What a real difference between two partitions does to a job: the low end, the best figure and the high end of each factor.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub energy: [f64; 3],
    pub(super) time: [f64; 3],
    pub(super) cost: f64,
}

impl Move {
    pub(super) const STAY: Self = Self { energy: [1.0; 3], time: [1.0; 3], cost: 1.0 };

    /// None unless the difference is real. The more partitions and `apps` are tried, the more of them are lucky.
    pub fn between(assessment: &Assessment<'_>, partition: &str, apps: usize) -> Option<Self> {
        let (here, there) = (assessment.here()?, assessment.forecast_for(partition)?);
        let (gap, others) = (assessment.goal.gap(here, there), assessment.forecasts.len() as f64 - 1.0);
        // How the app scales where it has not had the job's size is a guess, in energy and in time.
        let guess = here.energy.unseen_size + there.energy.unseen_size;
        let gap = gap.less(if assessment.goal.objective == Objective::Cr { 2.0 * guess } else { guess });
        let factors = |here: Estimate, there: Estimate| {
            let margin = here.gap_to(there).margin().hypot(guess / 2.0).min(MAX_MARGIN);
            [-margin, 0.0, margin].map(|shift| there.value / here.value * shift.exp())
        };
        let is_real = is_measured(assessment, there) && gap.exceeds(real_among(others * apps as f64));
        (is_real && gap.gain != 0.0).then(|| Self {
            energy: factors(here.energy, there.energy),
            time: factors(here.time, there.time),
            cost: there.cost / here.cost,
        })
    }

    /// Whether any other partition has runs enough to show a difference.
    pub fn can_be_judged(assessment: &Assessment<'_>) -> bool {
        assessment.forecasts.iter().skip(1).any(|there| is_measured(assessment, there))
    }
}

pub(super) fn is_comparable(there: &Forecast<'_>) -> bool {
    !matches!(there.doubt, Some(Bar::Boundary | Bar::NoCarbonFactor))
}

fn is_measured(assessment: &Assessment<'_>, there: &Forecast<'_>) -> bool {
    let gap = assessment.here().map(|here| assessment.goal.gap(here, there));
    is_comparable(there) && gap.is_some_and(|gap| gap.is_measured || gap.is_exact)
}
