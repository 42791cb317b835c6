//! Turns a sensor's watts into energy, as far as they are believed and up to date.

use super::Track;
use crate::domain::energy::Microjoules;
use crate::domain::measurement::LONGEST_HOLD_SECONDS;
use crate::domain::meter::doubt::Doubt;
use crate::domain::meter::history::{Context, LASTING_SECONDS, Standing, is_sentinel};
use crate::domain::meter::outcome::{Outcome, Tick};
use crate::domain::meter::pace::SKEW_SECONDS;
use crate::domain::meter::trouble::Trouble;

/// Watts are stuck when they stand for this long while other sensors see the draw change by this part.
const STUCK_WATTS: (f64, f64) = (120.0, 0.25);
/// For this long, a step may show in a meter and not yet in the rates of its parts.
const EARLY_SECONDS: f64 = 1.5;
/// The parts' rates are means, so they hide dips that a meter's glimpses catch. Such a reading is metered for the first
/// of these seconds, and counts up to the second.
const DIP_SECONDS: (f64, f64) = (5.0, 30.0);

impl Track {
    /// `stood_to` is when it was read before.
    pub(super) fn integrate(
        &mut self,
        watts: f64,
        stood_to: f64,
        interval: Tick,
        context: &Context,
    ) -> Result<Outcome, Trouble> {
        if watts == 0.0 {
            return Err(Trouble::Zero);
        }
        let proven = self.doubt.take_if(|doubt| has_lasted(doubt, self.sensor.period));
        proven.inspect(|doubt| self.history.accept(doubt.level, context));
        let (standing, is_fall) = self.weigh(watts, context);
        if standing != Standing::Usual {
            return self.distrust(watts, standing, is_fall, interval, context);
        }
        let ended = self.doubt.take();
        let borne_out = ended.filter(|doubt| doubt.is_borne_out_by(watts));
        if let Some(doubt) = ended {
            self.last_doubt =
                Some(Doubt { owed: if borne_out.is_some() { Microjoules::ZERO } else { doubt.owed }, ..doubt });
            if borne_out.is_none() && doubt.standing > Standing::Unusual && self.trouble.is_some() {
                self.disbelieved = Some((doubt.first, interval.end));
            }
        }
        let outcome = self.believe(watts, stood_to, interval, context)?;
        Ok(outcome.making_up(proven.or(borne_out).map(|doubt| doubt.owed).unwrap_or_default()))
    }

    /// Also says whether the reading is judged for being low.
    pub(super) fn weigh(&self, watts: f64, context: &Context) -> (Standing, bool) {
        let zone = self.sensor.zone;
        let believed = self.shown.map_or(0.0, |(watts, _)| watts);
        if watts.is_nan() || watts < 0.0 || watts > context.ceiling.unwrap_or(f64::INFINITY) {
            (Standing::Impossible, false)
        } else if watts > believed {
            let standing = self.history.weigh_rise(zone, watts, context);
            let is_backed = context.parts.is_some() && standing == Standing::Usual;
            let is_new = self.history.weigh_rise(zone, watts, &Context::default()) != Standing::Usual;
            // A real load near such a number shows it now and then.
            let is_near = |doubt: Doubt| doubt.standing != Standing::Impossible && watts < 1.1 * doubt.level;
            let is_code = is_sentinel(watts)
                && !is_backed
                && (is_new || standing != Standing::Usual)
                && !self.doubt.is_some_and(is_near);
            (if is_code { Standing::Impossible } else { standing }, false)
        } else if watts < 0.7 * believed && zone.is_whole() && !context.has_siblings {
            (self.history.weigh_fall(watts, context), true)
        } else {
            (Standing::Usual, false)
        }
    }

    /// Nothing of such a reading is kept as the sensor's draw, so it fills no later gap.
    fn distrust(
        &mut self,
        watts: f64,
        standing: Standing,
        is_fall: bool,
        interval: Tick,
        context: &Context,
    ) -> Result<Outcome, Trouble> {
        // One reading after a long silence has not lasted.
        let seconds = interval.seconds().min(LASTING_SECONDS / 2.0);
        let earlier = self.doubt.or_else(|| self.last_doubt.take()?.resumed(standing, interval.start));
        let mut doubt = Doubt::after(earlier, watts, is_fall, standing, self.read_at, seconds);
        let energy = Microjoules::from_joules(watts * interval.seconds());
        let filled = Microjoules::from_joules(self.likely_watts() * interval.seconds());
        doubt.owed = if standing == Standing::Unlikely { doubt.owed + energy - filled } else { Microjoules::ZERO };
        self.doubt = Some(doubt);
        self.pace.iter_mut().for_each(|pace| pace.changed_at = None);

        let by_itself = || self.history.weigh_rise(self.sensor.zone, watts, &Context { parts: None, ..*context });
        let is_early = context.parts.is_some_and(|parts| {
            let step = if is_fall { -parts.change } else { parts.change };
            let follow = step > 0.1 * (parts.watts - parts.change) && by_itself() <= Standing::Unusual;
            follow && watts > 0.0 && doubt.seconds < EARLY_SECONDS && interval.seconds() < SKEW_SECONDS
        });
        let is_dip = is_fall
            && doubt.seconds <= DIP_SECONDS.1
            && context.parts.is_some_and(|parts| self.history.could_dip_to(watts, &parts));
        if !is_early && !is_dip && standing != Standing::Unusual {
            return Err(Trouble::Absurd);
        }
        let is_metered = is_early || (is_dip && doubt.seconds + interval.seconds() <= DIP_SECONDS.0);
        self.trouble = None;
        Ok(if is_metered { Outcome::metered(energy) } else { Outcome::inferred(energy) })
    }

    fn believe(&mut self, watts: f64, stood_to: f64, interval: Tick, context: &Context) -> Result<Outcome, Trouble> {
        let (likely, before) = (self.likely_watts(), self.shown.map(|(watts, _)| watts));
        let (sensor, pace) = (&self.sensor, self.pace.get_or_insert_default());
        let parts_change = context.parts.map_or(0.0, |parts| parts.change);
        let (mut is_fresh, mut owed) = (true, 0.0);
        if let Some((_, since)) = self.shown.filter(|_| before == Some(watts)) {
            let (patience, part) = STUCK_WATTS;
            let has_moved_away = if context.parts.is_some() && !context.has_siblings {
                pace.lag.is_some_and(|(lag, _)| lag > patience)
            } else {
                self.drift.abs() > part * watts
            };
            if self.read_at - since > patience.max(3.0 * sensor.window) && has_moved_away {
                return Err(Trouble::Stuck);
            }
            is_fresh = pace.is_due(sensor, self.read_at);
            if is_fresh {
                pace.renew(self.read_at);
            }
        } else {
            let step = watts - before.unwrap_or(watts);
            // The parts do not see the fans and the supplies' losses, which rose when they did.
            let lag = pace.lag.take().filter(|&(lag, _)| lag > patience(sensor.period, sensor.window));
            if let Some((lag, _)) = lag.filter(|_| pace.gain.is_none()) {
                owed = (watts - likely).min(self.drift / 2.0).max(0.0) * lag.min(LONGEST_HOLD_SECONDS);
                pace.gain = Some(step / self.drift).filter(|gain| (1.0..=1.5).contains(gain));
                self.drift *= pace.gain.unwrap_or(1.0);
            }
            pace.change(sensor, self.read_at, stood_to, !pace.would_show(step, watts));
            if before.is_none() || self.trouble.is_some() {
                pace.changed_at = None;
            } else if parts_change / step > 0.5
                && pace.would_show(parts_change, watts)
                && interval.seconds() < SKEW_SECONDS
            {
                pace.kept_up();
            }
            pace.stepped(step, self.drift);
            self.shown = Some((watts, self.read_at));
        }
        self.trouble = None;
        self.history.note(watts, interval.seconds(), context);

        let energy = |watts: f64| Microjoules::from_joules(watts * interval.seconds());
        let is_slow = pace.slow_period(sensor).is_some();
        let was_guessed = std::mem::replace(&mut pace.guessed, is_slow && !is_fresh);
        let held = interval.end - interval.start.min(self.read_at);
        let outcome = if pace.guessed {
            Outcome::missing(interval.seconds())
        } else if is_slow && was_guessed {
            // The reading may be a mean over the whole period, of which this is only the end.
            Outcome::inferred(energy(if pace.would_show(parts_change.max(0.0), watts) {
                watts.max(likely + parts_change)
            } else {
                watts
            }))
        } else if held <= LONGEST_HOLD_SECONDS && !sensor.is_blurred() {
            Outcome::metered(energy(watts))
        } else {
            Outcome::inferred(energy(watts))
        };
        Ok(outcome.making_up(Microjoules::from_joules(owed)))
    }

    /// Watts that stand while the node's parts have moved away are out of date, and the parts' change is added.
    pub(in crate::domain::meter) fn catch_up(&mut self, outcome: &mut Outcome, interval: Tick) {
        let is_gauge = self.counting().is_none() && self.doubt.is_none() && self.is_healthy();
        let Some(((watts, _), pace)) = self.shown.zip(self.pace.as_mut()).filter(|_| is_gauge) else { return };
        if !pace.would_show(self.drift, watts) {
            pace.lag = None;
            return;
        }
        let patience = patience(pace.slow_period(&self.sensor).unwrap_or(self.sensor.period), self.sensor.window);
        let (seconds, owed) = pace.lag.get_or_insert_default();
        *seconds += interval.seconds();
        if outcome.missing.is_some() {
            return;
        }
        pace.is_late |= *seconds > patience;
        if !pace.is_late {
            *owed += Microjoules::from_joules(self.drift * interval.seconds());
        } else {
            *outcome = Outcome::missing(interval.seconds()).making_up(std::mem::take(owed));
        }
    }

    /// Its watts have stood for longer than a slow BMC's do, while the parts have moved.
    pub(in crate::domain::meter) fn is_behind(&self) -> bool {
        self.pace.and_then(|pace| pace.lag).is_some_and(|(lag, _)| lag > LONGEST_HOLD_SECONDS + self.sensor.window)
    }
}

fn has_lasted(doubt: &Doubt, period: f64) -> bool {
    let probation = match doubt.standing {
        Standing::Usual | Standing::Unusual => LASTING_SECONDS,
        Standing::Unlikely => 3.0 * LASTING_SECONDS,
        Standing::Impossible => return false,
    };
    // However seldom it is polled, it takes several readings.
    doubt.seconds >= probation.max(2.5 * period)
}

/// The time within which a sensor that is read every `period` shows a change.
fn patience(period: f64, window: f64) -> f64 {
    period + window + EARLY_SECONDS
}
