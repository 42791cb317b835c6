//! One sensor over time: its health, its draw, and what to put in its place when it fails.

use serde::{Deserialize, Serialize};

use super::counter::{Counter, Interval, Outcome};
use super::sensor::{Observation, Reading, Sensor};
use super::tree::Role;
use super::trouble::{Incident, Trouble};
use crate::domain::energy::Microjoules;

/// A sensor that fails is filled in for this long. After that the node does without it.
const GRACE_SECONDS: f64 = 600.0;
/// One reading in watts speaks for an interval of at most this length.
pub(super) const LONGEST_HOLD_SECONDS: f64 = 65.0;
/// Watts are stuck when they stand for this long while other sensors see the draw change by this part.
const STUCK_WATTS: (f64, f64) = (120.0, 0.25);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Track {
    pub sensor: Sensor,
    pub role: Role,
    pub counter: Option<Counter>,
    /// The watts that it last showed, and since when.
    shown: Option<(f64, f64)>,
    /// When its latest good reading was taken.
    read_at: f64,
    /// By how much other sensors have seen its draw change since it last had news.
    pub drift: f64,
    /// Each with the time when it was first seen.
    pub trouble: Option<(Trouble, f64)>,
    pub incident: Option<(Incident, f64)>,
    /// Above zero while its counter keeps step with its twin's.
    pub likeness: i8,
    pub comparison: Comparison,
}

/// A wide meter beside the sum of its parts, as fading sums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Comparison {
    own: f64,
    parts: f64,
    seconds: f64,
    pub too_small: bool,
}

impl Comparison {
    /// Long enough that a meter which lags its parts by seconds is not blamed for it.
    const MEMORY_SECONDS: f64 = 300.0;

    pub fn add(&mut self, own_watts: f64, parts_watts: f64, seconds: f64, evidence_seconds: f64) {
        let seconds = seconds.min(LONGEST_HOLD_SECONDS);
        let kept = (-seconds / Self::MEMORY_SECONDS).exp();
        self.own = self.own * kept + own_watts * seconds;
        self.parts = self.parts * kept + parts_watts * seconds;
        self.seconds += seconds;
        // Two thresholds, so that a meter near the line does not come and go.
        let least = if self.too_small { 0.9 } else { 0.8 };
        self.too_small = self.seconds >= evidence_seconds && self.own < least * self.parts;
    }
}

impl Track {
    pub fn new(sensor: Sensor) -> Self {
        Self {
            sensor,
            role: Role::Spare,
            counter: None,
            shown: None,
            read_at: 0.0,
            drift: 0.0,
            trouble: None,
            incident: None,
            likeness: 0,
            comparison: Comparison::default(),
        }
    }

    /// Its latest known draw.
    pub fn watts(&self) -> Option<f64> {
        self.counter.as_ref().and_then(|counter| counter.watts).or(self.shown.map(|(watts, _)| watts))
    }

    pub fn is_healthy(&self) -> bool {
        self.trouble.is_none()
    }

    /// A counter that is read afresh for each sample, and has never moved.
    pub fn is_frozen(&self) -> bool {
        self.sensor.period == 0.0 && self.counter.as_ref().is_some_and(|counter| !counter.has_moved())
    }

    pub fn is_mirror(&self) -> bool {
        self.likeness > 0
    }

    /// Healthy, or failing for so short a time that it can be filled in for.
    pub fn is_usable(&self, now: f64) -> bool {
        self.trouble.as_ref().is_none_or(|(_, since)| self.watts().is_some() && now - since <= GRACE_SECONDS)
    }

    /// Also says whether the sensor had anything new to tell.
    pub fn observe(&mut self, seen: Option<&Observation>, interval: Interval) -> (Outcome, bool) {
        let before = (self.counter.as_ref().map(|counter| counter.value), self.shown);
        let outcome = match self.judge(seen, interval) {
            Ok(outcome) => outcome,
            Err(trouble) => {
                self.fail(trouble, interval);
                let whole = Outcome::Missing { seconds: interval.seconds() };
                self.counter.as_mut().map_or(whole, |counter| counter.missing(interval))
            }
        };
        let news = self.counter.as_ref().map_or(self.shown != before.1, |counter| Some(counter.value) != before.0);
        if news && matches!(outcome, Outcome::Metered { .. }) {
            self.drift = 0.0;
        }
        (outcome, news && !matches!(outcome, Outcome::Missing { .. }))
    }

    /// The last known draw, moved by what other sensors have seen since.
    pub fn fill(&mut self, seconds: f64) -> Microjoules {
        let watts = self.watts().map_or(0.0, |watts| (watts + self.drift).max(0.0));
        let energy = Microjoules::from_joules(watts * seconds);
        if let Some(counter) = &mut self.counter {
            counter.filled(energy);
        }
        energy
    }

    fn fail(&mut self, trouble: Trouble, interval: Interval) {
        let since = self.trouble.as_ref().map_or(interval.end, |(_, since)| *since);
        self.trouble = Some((trouble, since));
    }

    fn judge(&mut self, seen: Option<&Observation>, interval: Interval) -> Result<Outcome, Trouble> {
        let seen = seen.ok_or(Trouble::Silent)?;
        let reading = seen.reading.as_ref().map_err(|cause| Trouble::Unreadable(cause.clone()))?;
        let at = seen.at.as_secs_f64();
        // A reading from the future was left by an earlier boot.
        if (interval.end - at).abs() > self.sensor.shelf_life() {
            return Err(Trouble::Silent);
        }
        self.read_at = at.min(interval.end);
        match *reading {
            Reading { microjoules: Some(value), watts, epoch } => {
                if let Some(watts) = watts.filter(|&watts| self.vet(watts).is_ok()) {
                    self.shown = Some((watts, at));
                }
                Ok(self.count(value, epoch, interval))
            }
            Reading { watts, .. } => self.integrate(watts.ok_or(Trouble::Silent)?, interval),
        }
    }

    fn vet(&self, watts: f64) -> Result<(), Trouble> {
        match watts {
            0.0 => Err(Trouble::Zero),
            _ if (0.0..=self.sensor.zone.absurd_watts()).contains(&watts) => Ok(()),
            _ => Err(Trouble::Absurd),
        }
    }

    fn count(&mut self, value: u64, epoch: u64, interval: Interval) -> Outcome {
        let Some(counter) = &mut self.counter else {
            self.counter = Some(Counter::starting(self.sensor.period, value, epoch, self.read_at, interval.end));
            self.trouble = None;
            return Outcome::Missing { seconds: interval.seconds() };
        };
        let (outcome, incident) = counter.read(&self.sensor, (value, epoch), self.read_at, interval);
        self.incident = incident.map(|incident| (incident, interval.end)).or(self.incident);
        match (counter.is_stuck(), value) {
            (true, 0) => self.fail(Trouble::Zero, interval),
            (true, _) => self.fail(Trouble::Stuck, interval),
            (false, _) => self.trouble = None,
        }
        outcome
    }

    fn integrate(&mut self, watts: f64, interval: Interval) -> Result<Outcome, Trouble> {
        self.vet(watts)?;
        // A sensor that has lost its counter starts a new one when it has it back.
        self.counter = None;
        let since = self.shown.filter(|(shown, _)| *shown == watts).map_or(self.read_at, |(_, since)| since);
        let (patience, part) = STUCK_WATTS;
        let stood = self.shown.is_some_and(|(shown, _)| shown == watts);
        if stood && self.read_at - since > patience.max(3.0 * self.sensor.window) && self.drift.abs() > part * watts {
            return Err(Trouble::Stuck);
        }
        (self.shown, self.trouble) = (Some((watts, since)), None);
        let energy = Microjoules::from_joules(watts * interval.seconds());
        let held = interval.end - interval.start.min(self.read_at);
        let watched = held <= LONGEST_HOLD_SECONDS && !self.sensor.is_blurred();
        Ok(if watched { Outcome::metered(energy) } else { Outcome::Inferred(energy) })
    }
}
