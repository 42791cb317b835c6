//! Follows one energy counter through wraps, resets, stalls and slow refreshes.

use serde::{Deserialize, Serialize};

use super::outcome::{Outcome, Tick};
use super::sensor::Sensor;
use super::trouble::Incident;
use crate::domain::energy::Microjoules;

/// A counter that stands still for less is only between ticks, or on a busy machine.
const STUCK_SECONDS: f64 = 10.0;
/// Two pauses of this length in a row make a counter slow.
pub(super) const SLOW_SECONDS: f64 = 2.0;
/// A rate taken over less would show the ticks rather than the draw.
pub(super) const RATE_SECONDS: f64 = 0.9;
/// No real counter wraps twice within this time.
const SAFE_SECONDS: f64 = 30.0;

/// What a counter has gained since it last moved.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rise {
    pub joules: f64,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Counter {
    pub value: u64,
    epoch: u64,
    /// When it last moved, and when it was last read.
    pub moved_at: f64,
    read_at: f64,
    /// The time up to which its energy has been handed out, and how much of that it has yet to show.
    booked_to: f64,
    advanced: Microjoules,
    /// `advanced` holds guesses that were booked as such, rather than a moment's lag.
    guessed: bool,
    /// All of `advanced` went into the node's figure, so that a correction is due.
    pub on_the_books: bool,
    /// How long it stood still before each of its last two moves, the latest first.
    pauses: [f64; 2],
    /// One that is seldom asked is slow, however often it moves.
    poll_seconds: f64,
    /// Energy and start time for the next rate. None until its first move.
    stretch: Option<(Microjoules, f64)>,
    pub watts: Option<f64>,
    /// The rate before that one.
    earlier_watts: Option<f64>,
}

impl Counter {
    pub fn starting(poll_seconds: f64, (value, epoch): (u64, u64), at: f64, now: f64) -> Self {
        Self {
            value,
            epoch,
            moved_at: at,
            read_at: at,
            booked_to: now,
            advanced: Microjoules::ZERO,
            guessed: false,
            on_the_books: true,
            pauses: [0.0; 2],
            poll_seconds,
            stretch: None,
            watts: None,
            earlier_watts: None,
        }
    }

    /// Seconds between refreshes, if it is slow.
    pub fn slow_period(&self) -> Option<f64> {
        let [last, before] = self.pauses;
        let is_slow = last >= STUCK_SECONDS || last.min(before) >= SLOW_SECONDS || self.poll_seconds > SLOW_SECONDS;
        is_slow.then_some(last.max(self.poll_seconds))
    }

    pub fn is_stuck(&self) -> bool {
        self.is_stuck_at(self.read_at)
    }

    pub fn is_stuck_at(&self, at: f64) -> bool {
        at - self.moved_at > STUCK_SECONDS.max(3.0 * self.slow_period().unwrap_or(0.0))
    }

    pub fn has_moved(&self) -> bool {
        self.stretch.is_some()
    }

    /// Whether it has stood for longer than a prompt counter does.
    pub fn is_still(&self, at: f64) -> bool {
        at - self.moved_at >= SLOW_SECONDS
    }

    /// It stands because nothing is drawn, so no energy of the time so far is still to come.
    pub fn rest(&mut self, interval: Tick) {
        self.booked_to = interval.end;
    }

    /// For how long it has stood while something was drawn.
    pub fn seconds_overdue(&self, at: f64) -> f64 {
        at - if self.guessed { self.moved_at } else { self.moved_at.max(self.booked_to) }
    }

    /// None if it stands, or if the reading does not follow from the one before.
    pub fn peek(&self, sensor: &Sensor, (value, epoch): (u64, u64), at: f64) -> Option<Rise> {
        let at = at.max(self.read_at);
        let rise = (value != self.value && epoch == self.epoch).then(|| self.step(sensor, value, at).ok())??;
        Some(Rise { joules: rise.joules(), seconds: at - self.moved_at })
    }

    /// Follows it while something else is booked. Gives the seconds before `interval` that it had left open.
    pub fn pass(&mut self, sensor: &Sensor, reading: (u64, u64), at: f64, interval: Tick) -> f64 {
        let open = (interval.start - self.booked_to).max(0.0);
        self.read(sensor, reading, at, interval, true);
        // Its next rise also holds the time that was booked meanwhile.
        (self.booked_to, self.advanced, self.guessed, self.on_the_books) =
            (interval.end, Microjoules::ZERO, true, false);
        open
    }

    /// A rise that is not believed leaves its watts as they were, and so fills no later gap.
    pub fn read(
        &mut self,
        sensor: &Sensor,
        (value, epoch): (u64, u64),
        at: f64,
        interval: Tick,
        is_believed: bool,
    ) -> (Outcome, Option<Incident>) {
        let at = at.max(self.read_at);
        self.poll_seconds = sensor.period;
        if value == self.value && epoch == self.epoch {
            self.read_at = at;
            // It may have stopped part of the way through its last rate.
            if at - self.moved_at > STUCK_SECONDS.max(1.5 * self.slow_period().unwrap_or(0.0)) {
                self.watts = self.watts.into_iter().chain(self.earlier_watts.take()).reduce(f64::max);
            }
            let overdue = self.guessed || self.slow_period().is_some() || self.is_stuck();
            return (if overdue { self.missing(interval) } else { self.carry(Microjoules::ZERO, interval) }, None);
        }
        let step = if epoch == self.epoch { self.step(sensor, value, at) } else { Err(Incident::Reset) };
        match step {
            // A frozen counter that goes on from where it stopped says nothing of the time between.
            Ok(rise) if self.is_stuck() && rise < self.advanced.portion(1, 4) => {
                (self.start_anew(value, epoch, at, interval), None)
            }
            Ok(rise) => (self.rose(rise, value, at, interval, is_believed), None),
            Err(incident @ Incident::Unwatched { .. }) => {
                let energy = self.likeliest_rise(sensor, value, at) - self.advanced;
                self.start_anew(value, epoch, at, interval);
                (Outcome::inferred(energy.max(Microjoules::ZERO)), Some(incident))
            }
            Err(incident) => (self.start_anew(value, epoch, at, interval), Some(incident)),
        }
    }

    pub fn missing(&mut self, interval: Tick) -> Outcome {
        let seconds = interval.end - std::mem::replace(&mut self.booked_to, interval.end);
        self.guessed = true;
        Outcome::missing(seconds.max(0.0))
    }

    /// Notes what a missing time was filled with, to be settled when the counter next moves.
    pub fn filled(&mut self, energy: Microjoules) {
        if self.guessed {
            self.advanced += energy;
        }
    }

    fn step(&self, sensor: &Sensor, value: u64, at: f64) -> Result<Microjoules, Incident> {
        let seconds = at - self.moved_at;
        let rise = self.rise_to(sensor, value).ok_or(Incident::Reset)?;
        if let Some(range) = sensor.range {
            let watts = if seconds > SAFE_SECONDS { sensor.zone.most_watts() } else { self.watts.unwrap_or(0.0) };
            if watts * seconds * 1e6 >= range as f64 {
                return Err(Incident::Unwatched { seconds });
            }
        }
        // The extra second allows for a tick that falls just inside a very short interval.
        if rise.joules() <= sensor.zone.absurd_watts() * (seconds + 1.0) {
            Ok(rise)
        } else if value < self.value {
            Err(Incident::Reset)
        } else {
            Err(Incident::Leap { joules: rise.joules() })
        }
    }

    /// Supposes at most one wrap. None where a counter that cannot wrap has fallen.
    fn rise_to(&self, sensor: &Sensor, value: u64) -> Option<Microjoules> {
        let wrapped = || sensor.range?.checked_sub(self.value)?.checked_add(value);
        let rise = value.checked_sub(self.value).or_else(wrapped)?;
        Some(Microjoules(i64::try_from(rise).unwrap_or(i64::MAX)))
    }

    /// The rise with the number of wraps that comes closest to the last known draw.
    fn likeliest_rise(&self, sensor: &Sensor, value: u64, at: f64) -> Microjoules {
        let least = self.rise_to(sensor, value).unwrap_or_default().joules();
        let range = sensor.range.unwrap_or(1) as f64 / 1e6;
        let seconds = at - self.moved_at;
        let wraps = ((self.watts.unwrap_or(0.0) * seconds - least) / range).round().max(0.0);
        Microjoules::from_joules((least + wraps * range).min(sensor.zone.absurd_watts() * seconds))
    }

    fn start_anew(&mut self, value: u64, epoch: u64, at: f64, interval: Tick) -> Outcome {
        let seconds = (interval.end - self.booked_to).max(0.0);
        let stretch = Some((Microjoules::ZERO, at));
        *self =
            Self { watts: self.watts, stretch, ..Self::starting(self.poll_seconds, (value, epoch), at, interval.end) };
        Outcome::missing(seconds)
    }

    fn rose(&mut self, rise: Microjoules, value: u64, at: f64, interval: Tick, is_believed: bool) -> Outcome {
        let seconds = at - self.moved_at;
        // The timer passes over a slow counter until it moves, so its pauses are not watched.
        let pause = if self.slow_period().is_some() { seconds } else { self.read_at - self.moved_at };
        if is_believed {
            self.update_rate(rise, at);
        } else {
            self.stretch = Some((Microjoules::ZERO, at));
        }
        self.pauses = [pause, self.pauses[0]];
        (self.value, self.moved_at, self.read_at) = (value, at, at);
        let outcome = if self.guessed { self.settle(rise, seconds, interval) } else { self.carry(rise, interval) };
        self.booked_to = interval.end;
        self.on_the_books = true;
        outcome
    }

    fn update_rate(&mut self, rise: Microjoules, at: f64) {
        let (energy, since) = match self.stretch {
            Some((energy, since)) => (energy + rise, since),
            // It was first read between two ticks, so its first rise began at an unknown time.
            None if self.read_at > self.moved_at => (Microjoules::ZERO, at),
            None => (rise, self.moved_at),
        };
        self.stretch = Some((energy, since));
        if at - since >= RATE_SECONDS {
            self.earlier_watts = self.watts.replace(energy.joules() / (at - since));
            self.stretch = Some((Microjoules::ZERO, at));
        }
    }

    /// What the counter has probably gained since it was read; nothing when it was read just now.
    fn lag(&self, interval: Tick) -> Microjoules {
        Microjoules::from_joules(self.watts.unwrap_or(0.0) * (interval.end - self.read_at).max(0.0))
    }

    /// A prompt counter: any error in the lag comes out of the next interval.
    fn carry(&mut self, rise: Microjoules, interval: Tick) -> Outcome {
        let energy = (rise + self.lag(interval) - self.advanced).max(Microjoules::ZERO);
        self.advanced += energy - rise;
        if energy > Microjoules::ZERO {
            self.booked_to = interval.end;
        }
        Outcome::metered(energy)
    }

    /// The first word after guesses: this interval gets its part, and the rest is set against them.
    fn settle(&mut self, rise: Microjoules, seconds: f64, interval: Tick) -> Outcome {
        let lag = self.lag(interval);
        let part = (interval.seconds() / (seconds + interval.end - self.read_at).max(1e-6)).clamp(0.0, 1.0);
        let energy = Microjoules::from_joules((rise + lag).joules() * part);
        let correction = if self.on_the_books { rise + lag - energy - self.advanced } else { Microjoules::ZERO };
        (self.advanced, self.guessed) = (lag, false);
        Outcome { correction, ..Outcome::metered(energy) }
    }
}
