//! A counter beside the watts that the same sensor gives.

use serde::{Deserialize, Serialize};

use crate::domain::energy::Microjoules;

/// Enough to see that they agree.
const GLANCE_SECONDS: f64 = 5.0;
/// Needed to say that they do not: longer than most BMCs take to refresh their watts.
const EVIDENCE_SECONDS: f64 = 15.0;
const TOLERANCE: f64 = 0.08;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Agreement {
    /// From one move of the counter to a later one.
    window: Option<Window>,
    /// The watts when the two last agreed.
    agreed_at: Option<f64>,
    /// While they disagree: the counter's rise over what the watts add up to, as it was first found.
    pub ratio: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Window {
    since: f64,
    counted: f64,
    summed: f64,
    least: f64,
    most: f64,
}

impl Agreement {
    /// Watts that have not moved at all while the counter went its own way are more likely the ones at fault.
    pub fn prefers(&self, watts: f64) -> bool {
        self.ratio.is_some() && self.agreed_at != Some(watts)
    }

    pub fn interrupt(&mut self) {
        self.window = None;
    }

    /// `rise` is the counter's, if it has moved by `at`, give or take `blur` seconds. When the two are first found to
    /// disagree, it gives what the counter fell short of.
    pub fn note(&mut self, watts: f64, seconds: f64, rise: Option<f64>, at: f64, blur: f64) -> Microjoules {
        let fresh = Window { since: at, counted: 0.0, summed: 0.0, least: watts, most: watts };
        let Some(window) = &mut self.window else {
            self.window = rise.map(|_| fresh);
            return Microjoules::ZERO;
        };
        (window.least, window.most) = (window.least.min(watts), window.most.max(watts));
        window.summed += watts * seconds;
        window.counted += rise.unwrap_or(0.0);
        let Window { since, counted, summed, least, most } = *window;
        let length = at - since;
        // Watts are only glimpses of a draw that varies, so anything between their extremes may be true.
        let is_outside = |blur: f64| {
            counted < (1.0 - TOLERANCE) * least * (length - blur)
                || counted > (1.0 + TOLERANCE) * most * (length + blur)
        };
        let enough = if self.ratio.is_some() { EVIDENCE_SECONDS } else { GLANCE_SECONDS };
        let mut shortfall = 0.0;
        if rise.is_none() || length < enough {
            return Microjoules::ZERO;
        } else if (counted - summed).abs() <= TOLERANCE * summed {
            (self.ratio, self.agreed_at) = (None, Some(watts));
        } else if length < EVIDENCE_SECONDS || (is_outside(0.0) && !is_outside(blur)) {
            return Microjoules::ZERO;
        } else if is_outside(blur) && self.ratio.is_none() {
            (self.ratio, shortfall) = (Some(counted / summed), summed - counted);
        }
        self.window = Some(fresh);
        Microjoules::from_joules(shortfall)
    }
}
