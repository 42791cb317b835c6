//! The least and the most of some watts.

use serde::{Deserialize, Serialize};

/// A meter that is late, or shows a mean, may still speak of a draw that ended this long ago.
const LATELY_SECONDS: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct WattSpan {
    pub low: f64,
    pub high: f64,
}

impl WattSpan {
    pub fn at(watts: f64) -> Self {
        Self { low: watts, high: watts }
    }

    pub fn is_within(self, factor: f64) -> bool {
        self.high <= factor * self.low
    }

    pub fn with(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

/// The span of the last 30 to 60 s.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lately {
    earlier: WattSpan,
    latest: WattSpan,
    /// When `latest` began.
    since: f64,
}

impl Lately {
    pub fn after(before: Option<Self>, span: WattSpan, now: f64) -> Self {
        match before {
            Some(it) if now - it.since < LATELY_SECONDS => Self { latest: it.latest.with(span), ..it },
            _ => Self { earlier: before.map_or(span, |it| it.latest), latest: span, since: now },
        }
    }

    pub fn span(self) -> WattSpan {
        self.earlier.with(self.latest)
    }
}
