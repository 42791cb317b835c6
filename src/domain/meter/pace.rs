//! How often a sensor renews its watts, and whether they keep up with the node's parts.

use serde::{Deserialize, Serialize};

use super::counter::SLOW_SECONDS;
use super::sensor::Sensor;
use crate::domain::energy::Microjoules;

/// Equal pauses that must follow a first one. A steady node's watts also stand for long, but not by the clock.
const SLOW_SCORE: i8 = 2;
/// One quick change outweighs this many equal pauses.
const PROMPT_SCORE: i8 = -8;
/// Watts lag when the node's own parts have changed by this part of them, and by this many watts.
const LAG: (f64, f64) = (0.08, 15.0);
/// The largest steps in which a BMC counts its watts.
const COARSEST_WATTS: f64 = 50.0;
/// Two sensors that see the same step show it within this time of each other.
pub(super) const SKEW_SECONDS: f64 = 2.5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Pace {
    /// None while it is not known exactly.
    pub changed_at: Option<f64>,
    pause: f64,
    score: i8,
    /// When it last changed, or was due to.
    renewed_at: f64,
    /// A sample has come since then.
    pub guessed: bool,
    /// The part of its latest change that the other sensors had not shown by then, and their change since.
    ahead: f64,
    moved: f64,
    /// It has been late before, so the parts' change is added as soon as it stands.
    pub is_late: bool,
    /// Its change over that of the parts, which do not see the fans and the supplies' losses.
    pub gain: Option<f64>,
    /// The smallest change that it has made.
    grain: Option<f64>,
    /// For how long it has stood while the parts have moved away, and the energy that this has left out.
    pub lag: Option<(f64, Microjoules)>,
}

impl Pace {
    /// Seconds between refreshes, if it is slow.
    pub fn slow_period(&self, sensor: &Sensor) -> Option<f64> {
        self.learned_period().or(Some(sensor.period).filter(|&period| period > SLOW_SECONDS))
    }

    fn learned_period(&self) -> Option<f64> {
        (self.score >= SLOW_SCORE).then_some(self.pause)
    }

    /// Whether a reading of the same watts, taken `at`, is a new one all the same.
    pub fn is_due(&self, sensor: &Sensor, at: f64) -> bool {
        at - self.renewed_at > self.learned_period().map_or(0.0, |period| period + blur(sensor))
    }

    pub fn renew(&mut self, at: f64) {
        // By the sensor's own beat, so that being late once does not make it late for good.
        let beats = |period: f64| period * ((at - self.renewed_at) / period).floor();
        self.renewed_at = self.learned_period().map_or(at, |period| self.renewed_at + beats(period));
    }

    /// The watts have changed `at`, and were last seen unchanged at `stood_to`. Only a ripple shows the sensor's own
    /// beat: a load can also step by the clock.
    pub fn change(&mut self, sensor: &Sensor, at: f64, stood_to: f64, is_ripple: bool) {
        self.renewed_at = at;
        let Some(since) = self.changed_at.replace(at) else { return };
        let pause = at - since;
        match self.learned_period() {
            _ if pause <= 2.0 * blur(sensor) + 0.5 => self.score = PROMPT_SCORE,
            Some(period) if pause < period / 2.0 => self.score = 0,
            // A longer pause is a refresh that gave the same watts.
            Some(_) => {}
            // Nobody looked meanwhile.
            None if stood_to - since < pause / 2.0 => {}
            None => {
                let repeats = (pause - self.pause).abs() <= blur(sensor);
                self.score = if repeats { self.score + i8::from(is_ripple) } else { self.score.min(0) };
                self.pause = pause;
            }
        }
    }

    /// It has moved together with the parts, so its pauses were the load's. A slow one does that by chance.
    pub fn kept_up(&mut self) {
        if self.learned_period().is_none() {
            self.score = self.score.min(0);
        }
    }

    /// The watts have changed by `step`, of which other sensors had already `seen` this much.
    pub fn stepped(&mut self, step: f64, seen: f64) {
        (self.ahead, self.moved) = (step - seen, 0.0);
        self.grain = self.grain.into_iter().chain(Some(step.abs()).filter(|&step| step > 0.0)).reduce(f64::min);
    }

    /// What is left of a `change` that others saw, after the part that this sensor showed before them. A change that
    /// is later undone leaves nothing.
    pub fn not_yet_shown(&mut self, change: f64, had_news: bool) -> f64 {
        let change = change * self.gain.unwrap_or(1.0);
        let beyond = |pace: &Self| pace.moved - pace.moved.max(pace.ahead.min(0.0)).min(pace.ahead.max(0.0));
        let before = beyond(self);
        *(if had_news { &mut self.ahead } else { &mut self.moved }) += if had_news { -change } else { change };
        beyond(self) - before
    }

    /// Whether a meter that shows `watts` should have moved when its parts changed by `change`.
    pub fn would_show(&self, change: f64, watts: f64) -> bool {
        let grain = self.grain.unwrap_or(COARSEST_WATTS).min(COARSEST_WATTS);
        change.abs() > (LAG.0 * watts).max(LAG.1).max(grain)
    }
}

/// By how much polling can move the time at which a change is seen.
fn blur(sensor: &Sensor) -> f64 {
    sensor.period.max(1.0) + 0.5
}
