//! A counter beside the watts that the same sensor gives.

use serde::{Deserialize, Serialize};

use super::span::WattSpan;
use crate::domain::energy::Microjoules;

/// Enough to see that they agree.
const GLANCE_SECONDS: f64 = 5.0;
/// The seconds and the readings that are needed to suspect that they do not, which only changes the label.
const SUSPICION: (f64, u32) = (15.0, 12);
/// To say so: longer than a BMC takes to refresh its watts, and enough to catch a card's bursts.
const EVIDENCE: (f64, u32) = (90.0, 80);
const TOLERANCE: f64 = 0.08;
/// Only a steady draw can tell. Watts that vary by more may be a long average on its way to the counter's rate.
const STEADY_WATTS: f64 = 1.25;
const STEADY_RATES: f64 = 1.6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Agreement {
    /// From one move of the counter to a later one.
    window: Option<Window>,
    has_agreed: bool,
    pub is_suspect: bool,
    /// While they disagree: the counter's rise over what the watts add up to, as it was first found.
    pub ratio: Option<f64>,
    pub prefers_watts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Window {
    since: f64,
    readings: u32,
    counted: f64,
    summed: f64,
    watts: WattSpan,
    rates: Option<WattSpan>,
}

impl Agreement {
    pub fn interrupt(&mut self) {
        self.window = None;
        self.is_suspect = self.ratio.is_some();
    }

    /// `rise` is the counter's, if it has moved by `at`, and `rate` its latest watts. When the two are first found to
    /// disagree, it gives what the counter fell short of.
    pub fn note(&mut self, watts: f64, seconds: f64, rise: Option<f64>, rate: Option<f64>, at: f64) -> Microjoules {
        let fresh =
            Window { since: at, readings: 0, counted: 0.0, summed: 0.0, watts: WattSpan::at(watts), rates: None };
        let Some(window) = &mut self.window else {
            self.window = rise.map(|_| fresh);
            return Microjoules::ZERO;
        };
        window.watts = window.watts.with(WattSpan::at(watts));
        window.rates = window.rates.into_iter().chain(rate.map(WattSpan::at)).reduce(WattSpan::with);
        window.readings = window.readings.saturating_add(1);
        window.summed += watts * seconds;
        window.counted += rise.unwrap_or(0.0);
        let Window { since, readings, counted, summed, watts, rates } = *window;
        let length = at - since;
        let lacks = |(seconds, count)| length < seconds || readings < count;
        // Watts are only glimpses of a draw that varies. If it was ever at their level, they may have caught it there.
        let are_apart = rates.is_some_and(|rates| {
            rates.high < (1.0 - TOLERANCE) * watts.low || rates.low > (1.0 + TOLERANCE) * watts.high
        });
        let mut shortfall = 0.0;
        if rise.is_none() || length < if self.is_suspect { SUSPICION.0 } else { GLANCE_SECONDS } {
            return Microjoules::ZERO;
        } else if (counted - summed).abs() <= TOLERANCE * summed {
            *self = Self { has_agreed: true, ..Self::default() };
        } else if lacks(SUSPICION) {
            return Microjoules::ZERO;
        } else if self.ratio.is_none() {
            self.is_suspect = are_apart;
            if are_apart && lacks(EVIDENCE) {
                return Microjoules::ZERO;
            } else if are_apart && watts.is_within(STEADY_WATTS) && rates.is_some_and(|it| it.is_within(STEADY_RATES)) {
                (self.ratio, shortfall) = (Some(counted / summed), summed - counted);
                // Watts that were right once, and have not moved at all, are more likely the ones at fault.
                self.prefers_watts = !self.has_agreed || watts.low < watts.high;
            }
        }
        self.window = Some(fresh);
        Microjoules::from_joules(shortfall)
    }
}
