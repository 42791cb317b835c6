//! Instants as plain integers, so that they store and compare exactly.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;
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

    /// Held within the years that a calendar has.
    pub fn in_zone(self, zone: &TimeZone) -> ZonedDateTime {
        let [earliest, latest] = [jiff::Timestamp::MIN, jiff::Timestamp::MAX].map(|bound| bound.as_microsecond());
        jiff::Timestamp::from_microsecond(self.0.clamp(earliest, latest))
            .unwrap_or_default()
            .to_zoned_datetime(zone.clone())
    }

    /// As in `2025-01-31T14:30:00Z`.
    pub fn utc(self) -> String {
        self.in_zone(&TimeZone::UTC).strftime("%FT%TZ").to_string()
    }

    /// As in `2025-01-31T15:30:00+01:00`.
    pub(crate) fn local(self, zone: &TimeZone) -> String {
        self.in_zone(zone).strftime("%FT%T%:z").to_string()
    }

    pub const fn half_hour(self) -> HalfHour {
        HalfHour(self.seconds().div_euclid(HalfHour::SECONDS))
    }
}

impl From<ZonedDateTime> for Timestamp {
    fn from(time: ZonedDateTime) -> Self {
        Self(time.timestamp().as_microsecond())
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

    pub const fn interval(self) -> Interval {
        Interval { start: self.start(), end: self.next().start() }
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

/// From `start` up to but not including `end`. Never empty: an instant lasts a microsecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Interval {
    pub const ALWAYS: Self = Self { start: Timestamp(i64::MIN), end: Timestamp(i64::MAX) };

    pub fn new(start: Timestamp, end: Timestamp) -> Self {
        Self { start, end: end.max(Timestamp(start.0.saturating_add(1))) }
    }

    /// Open where a bound is not given.
    pub fn between(start: Option<Timestamp>, end: Option<Timestamp>) -> Self {
        Self::new(start.unwrap_or(Self::ALWAYS.start), end.unwrap_or(Self::ALWAYS.end))
    }

    /// A node's clock, and its epilog, may put some of a job's energy a little outside Slurm's start and end.
    pub fn with_margin(self) -> Self {
        Self { start: self.start.plus_seconds(-3600.0), end: self.end.plus_seconds(3600.0) }
    }

    /// From the earlier start to the later end.
    pub(crate) fn with(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        Some(Self { start: self.start.max(other.start), end: self.end.min(other.end) })
            .filter(|both| both.start < both.end)
    }

    /// From 0 to 1.
    pub fn part_within(self, other: Self) -> f64 {
        match self.overlap(other) {
            Some(both) if both == self => 1.0,
            Some(both) => both.end.seconds_since(both.start) / self.end.seconds_since(self.start),
            None => 0.0,
        }
    }

    /// The half-hours that it touches, each with its part of the whole.
    pub fn half_hours(self) -> impl Iterator<Item = (HalfHour, f64)> {
        let touched = self.start.half_hour().0..=Timestamp(self.end.0 - 1).half_hour().0;
        touched.map(HalfHour).map(move |half_hour| (half_hour, self.part_within(half_hour.interval())))
    }
}
