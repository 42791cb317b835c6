//! One sensor over time: its health, its draw, and what to put in its place when it fails.

mod counting;
mod gauge;

use serde::{Deserialize, Serialize};

use super::agreement::Agreement;
use super::counter::Counter;
use super::doubt::Doubt;
use super::history::{Context, History};
use super::outcome::{Outcome, Tick};
use super::pace::Pace;
use super::sensor::{Observation, Reading, Sensor};
use super::tree::Role;
use super::trouble::{Incident, Trouble};
use crate::domain::energy::Microjoules;
use crate::domain::measurement::LONGEST_HOLD_SECONDS;

/// A sensor that fails is filled in for this long. After that the node does without it.
const GRACE_SECONDS: f64 = 600.0;

/// The first release knows the fields up to `comparison`, and no other variant of any enum in them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Track {
    pub sensor: Sensor,
    pub role: Role,
    pub counter: Option<Counter>,
    /// The latest watts that were believed, and since when.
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
    #[serde(default)]
    history: History,
    pub doubt: Option<Doubt>,
    /// The latest that ended with nothing proven.
    last_doubt: Option<Doubt>,
    /// The latest watts that proved false, and when.
    pub disbelieved: Option<(f64, f64)>,
    pace: Option<Pace>,
    agreement: Option<Agreement>,
    /// It has a counter, but its watts are what counts.
    #[serde(default)]
    pub on_watts: bool,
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

    /// By how long a meter may trail a `swing` of its parts' watts.
    const LATE_SECONDS: f64 = 20.0;

    pub fn add(&mut self, own_watts: f64, parts_watts: f64, swing: f64, seconds: f64, evidence_seconds: f64) {
        let seconds = seconds.min(LONGEST_HOLD_SECONDS);
        let kept = (-seconds / Self::MEMORY_SECONDS).exp();
        self.own = self.own * kept + own_watts * seconds;
        self.parts = self.parts * kept + parts_watts * seconds;
        self.seconds += seconds;
        // Two thresholds, so that a meter near the line does not come and go.
        let least = if self.too_small { 0.9 * self.parts } else { 0.8 * (self.parts - swing * Self::LATE_SECONDS) };
        self.too_small = self.seconds >= evidence_seconds && self.own < least;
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
            history: History::default(),
            doubt: None,
            last_doubt: None,
            disbelieved: None,
            pace: None,
            agreement: None,
            on_watts: false,
        }
    }

    /// Its counter, if that is what counts.
    pub fn counting(&self) -> Option<&Counter> {
        self.counter.as_ref().filter(|_| !self.on_watts)
    }

    /// Its latest known draw.
    pub fn watts(&self) -> Option<f64> {
        self.counting().and_then(|counter| counter.watts).or(self.shown.map(|(watts, _)| watts))
    }

    /// The last known draw, moved by what other sensors have seen since.
    pub fn likely_watts(&self) -> f64 {
        self.watts().map_or(0.0, |watts| (watts + self.drift).max(0.0))
    }

    /// A card's own watts show a step before its counter's rate does.
    pub fn highest_watts(&self) -> f64 {
        self.watts().into_iter().chain(self.shown.map(|(watts, _)| watts)).fold(0.0, f64::max)
    }

    /// Seconds between refreshes, if it is slow.
    pub fn slow_period(&self) -> Option<f64> {
        self.counting().map_or_else(|| self.pace?.slow_period(&self.sensor), Counter::slow_period)
    }

    pub fn stands_since(&self, time: f64) -> bool {
        let moved_at = self.counting().map(|counter| counter.moved_at).or(self.shown.map(|(_, since)| since));
        moved_at.is_some_and(|moved_at| moved_at <= time - self.sensor.period)
    }

    /// Whether `seen` tells nothing that it has not told before.
    pub fn repeats(&self, seen: &Observation) -> bool {
        seen.reading.as_ref().is_ok_and(|reading| match self.counting() {
            Some(counter) => reading.microjoules == Some(counter.value),
            None => {
                let is_due = self.pace.is_none_or(|pace| pace.is_due(&self.sensor, seen.at.as_secs_f64()));
                reading.watts == self.watts() && !is_due
            }
        })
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
    pub fn observe(&mut self, seen: Option<&Observation>, interval: Tick, context: &Context) -> (Outcome, bool) {
        let before = (self.counter.as_ref().map(|counter| counter.value), self.shown);
        let outcome = self.judge(seen, interval, context).unwrap_or_else(|trouble| {
            self.fail(trouble, interval);
            let counter = self.counter.as_mut().map(|counter| counter.missing(interval));
            counter.filter(|_| !self.on_watts).unwrap_or(Outcome::missing(interval.seconds()))
        });
        let changed = self.counting().map_or(self.shown != before.1, |counter| Some(counter.value) != before.0);
        let news = changed && outcome.missing.is_none() && self.doubt.is_none();
        if news {
            self.drift = 0.0;
        }
        (outcome, news)
    }

    /// Takes in a `change` of its draw that other sensors saw.
    pub fn follow(&mut self, change: f64, had_news: bool) {
        let pace = self.pace.as_mut().filter(|_| self.on_watts || self.counter.is_none());
        let change = pace.map_or(change, |pace| pace.not_yet_shown(change, had_news));
        if !had_news {
            self.drift += change;
        }
    }

    pub fn fill(&mut self, seconds: f64) -> Microjoules {
        let energy = Microjoules::from_joules(self.likely_watts() * seconds);
        if let Some(counter) = &mut self.counter {
            counter.filled(energy);
        }
        energy
    }

    fn fail(&mut self, trouble: Trouble, interval: Tick) {
        let since = self.trouble.as_ref().map_or(interval.end, |(_, since)| *since);
        self.trouble = Some((trouble, since));
    }

    fn judge(&mut self, seen: Option<&Observation>, interval: Tick, context: &Context) -> Result<Outcome, Trouble> {
        let seen = seen.ok_or(Trouble::Silent)?;
        let reading = seen.reading.as_ref().map_err(|cause| Trouble::Unreadable(cause.clone()))?;
        let at = seen.at.as_secs_f64();
        // A reading from the future was left by an earlier boot.
        if (interval.end - at).abs() > self.sensor.shelf_life() {
            return Err(Trouble::Silent);
        }
        let stood_to = std::mem::replace(&mut self.read_at, at.min(interval.end));
        let Reading { microjoules, watts, epoch } = *reading;
        if let Some(value) = microjoules {
            return self.count((value, epoch), watts, stood_to, interval, context);
        }
        let outcome = self.integrate(watts.ok_or(Trouble::Silent)?, stood_to, interval, context)?;
        // A sensor that has lost its counter starts a new one when it has it back.
        (self.counter, self.agreement, self.on_watts) = (None, None, false);
        Ok(outcome)
    }
}
