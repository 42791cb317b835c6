//! Instants as plain integers, so that they store and compare exactly.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Microseconds since the Unix epoch. The wall clock can step, so durations come from [`Clock::uptime`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(MICROS_PER_SECOND))
    }

    pub const fn seconds(self) -> i64 {
        self.0.div_euclid(MICROS_PER_SECOND)
    }

    /// Negative when `earlier` is in fact later.
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.saturating_sub(earlier.0) as f64 / MICROS_PER_SECOND as f64
    }

    pub fn plus_seconds(self, seconds: f64) -> Self {
        Self(self.0.saturating_add((seconds * MICROS_PER_SECOND as f64) as i64))
    }

    pub const fn half_hour(self) -> HalfHour {
        HalfHour(self.seconds().div_euclid(HalfHour::SECONDS))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let micros = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        Self(i64::try_from(micros).unwrap_or(i64::MAX))
    }
}

/// A UTC half-hour, counted from the epoch: the grain of carbon factors, tariffs and month ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HalfHour(pub i64);

impl HalfHour {
    pub const SECONDS: i64 = 1800;

    pub const fn start(self) -> Timestamp {
        Timestamp::from_seconds(self.0.saturating_mul(Self::SECONDS))
    }

    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// One instant on a node, by both of its clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    pub wall: Timestamp,
    /// Since boot, suspension included. It never steps, and all processes of a node share it.
    pub uptime: Duration,
}

/// The half-hours from `start` to `end`, each with its part of that time. An instant lies wholly in its own.
pub fn half_hours(start: Timestamp, end: Timestamp) -> impl Iterator<Item = (HalfHour, f64)> {
    let end = end.max(Timestamp(start.0.saturating_add(1)));
    (start.half_hour().0..=Timestamp(end.0 - 1).half_hour().0).map(HalfHour).map(move |half_hour| {
        let inside = end.min(half_hour.next().start()).seconds_since(start.max(half_hour.start()));
        (half_hour, inside / end.seconds_since(start))
    })
}
