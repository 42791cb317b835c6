//! Turns a sensor's counter into energy, as far as it is believed. Where it is not, the sensor's own watts serve.

use super::Track;
use crate::domain::energy::Microjoules;
use crate::domain::measurement::LONGEST_HOLD_SECONDS;
use crate::domain::meter::counter::{Counter, RATE_SECONDS, Rise, SLOW_SECONDS};
use crate::domain::meter::doubt::Doubt;
use crate::domain::meter::history::{Context, HEADROOM, LASTING_SECONDS, Standing};
use crate::domain::meter::outcome::{Outcome, Tick};
use crate::domain::meter::trouble::{Incident, Trouble};

/// A leap happens once. A counter that goes on as fast for this long is counting a real load.
const PROOF_SECONDS: f64 = 1.9;
/// The parts' recent high says little about a longer time.
const WITNESSED_SECONDS: f64 = 10.0;

impl Track {
    pub(super) fn count(
        &mut self,
        reading: (u64, u64),
        watts: Option<f64>,
        stood_to: f64,
        interval: Tick,
        context: &Context,
    ) -> Result<Outcome, Trouble> {
        let standing = watts.filter(|&watts| watts != 0.0).map(|watts| (watts, self.weigh(watts, context).0));
        let own = standing.filter(|&(_, standing)| standing <= Standing::Unusual).map(|(watts, _)| watts);
        let Some(counter) = &self.counter else {
            self.counter = Some(Counter::starting(self.sensor.period, reading, self.read_at, interval.end));
            (self.trouble, self.doubt, self.on_watts) = (None, None, false);
            self.keep_beside(standing);
            return Ok(Outcome::missing(interval.seconds()));
        };
        let rise = counter.peek(&self.sensor, reading, self.read_at);
        let is_unbroken = reading.0 == counter.value || (rise.is_some() && !counter.is_stuck());
        let is_back = counter.has_moved() && rise.is_some_and(|rise| rise.seconds <= LONGEST_HOLD_SECONDS);
        let shortfall = self.compare(own, rise, is_unbroken, interval);
        let prefers_watts = own.is_some() && self.agreement.is_some_and(|agreement| agreement.prefers_watts);
        let is_suspect = self.agreement.is_some_and(|agreement| agreement.is_suspect);
        let stays = self.on_watts && !is_back;
        if !(stays || prefers_watts || (own.is_some() && !is_back && self.counter_is_no_use())) {
            if std::mem::take(&mut self.on_watts) {
                (self.doubt, self.drift) = (None, 0.0);
            }
            let least =
                self.crawls_under(rise, context).map(|watts| Microjoules::from_joules(watts * interval.seconds()));
            let outcome = self.read_counter(reading, rise, own, interval, context);
            let outcome =
                least.map_or(outcome, |least| Outcome::inferred(least.max(outcome.metered + outcome.inferred)));
            if watts == Some(0.0) && rise.is_none() {
                self.counter
                    .iter_mut()
                    .filter(|counter| !counter.has_moved())
                    .for_each(|counter| counter.rest(interval));
            }
            self.keep_beside(standing);
            return Ok(if is_suspect { outcome.doubted() } else { outcome });
        }
        if !std::mem::replace(&mut self.on_watts, true) {
            self.doubt = None;
        }
        let unbooked =
            self.counter.as_mut().map_or(0.0, |counter| counter.pass(&self.sensor, reading, self.read_at, interval));
        let interval = Tick { start: interval.start - unbooked, ..interval };
        let outcome = self.integrate(watts.ok_or(Trouble::Stuck)?, stood_to, interval, context)?;
        Ok(if is_suspect { outcome.doubted().making_up(shortfall) } else { outcome })
    }

    /// The counter's rise over what the sensor's own watts add up to, while the two disagree.
    pub(in crate::domain::meter) fn disagreement(&self) -> Option<f64> {
        self.agreement?.ratio
    }

    fn compare(&mut self, own: Option<f64>, rise: Option<Rise>, is_unbroken: bool, interval: Tick) -> Microjoules {
        let Some(watts) = own.filter(|_| is_unbroken && interval.seconds() <= LONGEST_HOLD_SECONDS) else {
            self.agreement.iter_mut().for_each(|agreement| agreement.interrupt());
            return Microjoules::ZERO;
        };
        let (rise, rate) = (rise.map(|rise| rise.joules), self.counter.as_ref().and_then(|counter| counter.watts));
        self.agreement.get_or_insert_default().note(watts, interval.seconds(), rise, rate, self.read_at)
    }

    /// It has never run, its steps are too coarse to tell jobs apart, or it has stopped while the watts go on.
    fn counter_is_no_use(&self) -> bool {
        self.counter.as_ref().is_some_and(|counter| {
            let watts_go_on = self.shown.is_some_and(|(_, since)| since > counter.moved_at + SLOW_SECONDS);
            let is_polled_often = self.sensor.period <= LONGEST_HOLD_SECONDS;
            (counter.watts.is_none()
                && counter.seconds_overdue(self.read_at) >= SLOW_SECONDS.max(2.0 * self.sensor.period))
                || (is_polled_often
                    && counter.slow_period() > Some(LONGEST_HOLD_SECONDS)
                    && counter.is_still(self.read_at))
                || (counter.is_stuck_at(self.read_at) && watts_go_on)
        })
    }

    /// The watts of the parts, if a prompt counter around them has shown under half of that twice in a row.
    fn crawls_under(&self, rise: Option<Rise>, context: &Context) -> Option<f64> {
        let (rise, parts, rate) = (rise?, context.parts?, self.counter.as_ref()?.watts?);
        let half = parts.watts.min(parts.watts - parts.change) / 2.0;
        let is_prompt = rise.seconds <= SLOW_SECONDS.max(2.0 * self.sensor.period) && self.slow_period().is_none();
        (is_prompt && !context.has_siblings && rate < half && rise.joules < half * rise.seconds).then_some(parts.watts)
    }

    /// Notes the watts that came with a counter, if they are believed.
    fn keep_beside(&mut self, watts: Option<(f64, Standing)>) {
        if let Some((watts, Standing::Usual)) = watts {
            self.shown = self.shown.filter(|&(shown, _)| shown == watts).or(Some((watts, self.read_at)));
        }
    }

    fn read_counter(
        &mut self,
        reading: (u64, u64),
        rise: Option<Rise>,
        own_watts: Option<f64>,
        interval: Tick,
        context: &Context,
    ) -> Outcome {
        let believed = self.watts().unwrap_or(0.0);
        // A tick may fall just inside a very short interval.
        let rate = rise.map_or(0.0, |rise| rise.joules / (rise.seconds + (self.sensor.period / 2.0).max(0.5)));
        let seconds = rise.map_or(0.0, |rise| rise.seconds);
        let weigh = |rate| self.weigh_rate(rate, believed.max(own_watts.unwrap_or(0.0)), seconds, context);
        let standing = match (weigh(rate), rise) {
            (Standing::Unusual, Some(rise)) if seconds >= RATE_SECONDS => weigh(rise.joules / seconds),
            (standing, _) => standing,
        };
        let earlier = self.doubt.filter(|earlier| rate >= earlier.level / 2.0);
        let doubt =
            (standing != Standing::Usual).then(|| Doubt::after(earlier, rate, false, standing, self.read_at, seconds));
        let doubt = doubt.filter(|doubt| !is_proven(doubt));

        let Some(counter) = &mut self.counter else { return Outcome::missing(interval.seconds()) };
        // Where it stood within its step before its first move is unknown.
        let is_first = !counter.has_moved();
        let (mut outcome, incident) = counter.read(&self.sensor, reading, self.read_at, interval, doubt.is_none());
        self.incident = incident.map(|incident| (incident, interval.end)).or(self.incident);
        let (is_stuck, rate_now) = (counter.is_stuck(), counter.watts);

        let has_passed = rise.is_some() && self.doubt.is_some_and(|doubt| self.read_at - doubt.at >= RATE_SECONDS);
        // With `earlier`, the level has held. Without, the counter has fallen back or leapt anew.
        let ended = match (earlier, doubt) {
            (Some(_), Some(_)) => None,
            (None, None) if !has_passed => None,
            _ => self.doubt.take(),
        };
        if let Some(mut doubt) = doubt {
            outcome = outcome.doubted();
            // A slow counter's next word would come too late for the job.
            let is_slow = standing == Standing::Unusual && seconds > SLOW_SECONDS;
            if is_slow || (standing == Standing::Unlikely && doubt.seconds >= PROOF_SECONDS) {
                outcome.inferred += std::mem::take(&mut doubt.owed);
            } else {
                doubt.owed += withhold(&mut outcome, Microjoules::from_joules(believed * interval.seconds()));
            }
            self.doubt = Some(doubt).filter(|_| !(is_first && standing == Standing::Impossible));
        } else if let Some(watts) = rate_now.filter(|_| rise.is_some()) {
            self.history.note(watts, seconds, context);
        }
        match ended {
            Some(ended) if earlier.is_some() && ended.standing == Standing::Unusual => outcome.metered += ended.owed,
            Some(ended)
                if (earlier.is_some() && ended.standing == Standing::Unlikely)
                    || ended.standing == Standing::Unusual =>
            {
                outcome.inferred += ended.owed;
            }
            Some(ended) if ended.owed > Microjoules::ZERO => {
                self.incident = Some((Incident::Leap { joules: ended.owed.joules() }, interval.end));
            }
            _ => {}
        }
        match (is_stuck, reading.0) {
            (true, 0) => self.fail(Trouble::Zero, interval),
            (true, _) => self.fail(Trouble::Stuck, interval),
            _ if self
                .doubt
                .is_some_and(|doubt| doubt.standing == Standing::Impossible && doubt.seconds >= PROOF_SECONDS) =>
            {
                self.fail(Trouble::Absurd, interval)
            }
            _ => self.trouble = None,
        }
        outcome
    }

    /// `backing` is the most that its latest rate and its own watts speak for.
    fn weigh_rate(&self, rate: f64, backing: f64, seconds: f64, context: &Context) -> Standing {
        if rate <= (HEADROOM * backing).min(context.ceiling.unwrap_or(f64::INFINITY)) {
            return Standing::Usual;
        }
        let weigh = |parts| self.history.weigh_rise(self.sensor.zone, rate, &Context { parts, ..*context });
        // Unlike watts, a counter seldom lies, so only parts that are all there and at rest speak against it.
        match context.parts {
            Some(parts) if parts.are_complete && seconds <= WITNESSED_SECONDS && parts.change < 0.1 * parts.watts => {
                weigh(Some(parts))
            }
            parts => weigh(parts).min(weigh(None)),
        }
    }
}

fn is_proven(doubt: &Doubt) -> bool {
    match doubt.standing {
        Standing::Usual | Standing::Unusual => doubt.seconds >= PROOF_SECONDS,
        Standing::Unlikely => doubt.seconds >= LASTING_SECONDS,
        Standing::Impossible => false,
    }
}

/// Cuts a doubted rise down to the energy that is `believed`, and gives what that leaves out.
fn withhold(outcome: &mut Outcome, believed: Microjoules) -> Microjoules {
    let kept = outcome.inferred.min(believed);
    let correction = outcome.correction.min(Microjoules::ZERO);
    let withheld = (outcome.inferred - kept) + (outcome.correction - correction);
    (outcome.inferred, outcome.correction) = (kept, correction);
    withheld
}
