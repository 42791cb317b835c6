//! The node's accounts, half-hour by half-hour.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::domain::attribution::deal;
use crate::domain::energy::{Microjoules, Sourced};
use crate::domain::receipt::Accounts;
use crate::domain::time::{HalfHour, Timestamp};

/// Enough for a refund, and for a clock that is set back by a time zone's mistake.
const PERIODS_KEPT: usize = 6;
/// A gap of over a month is booked to its last month.
const MAX_PERIODS_IN_A_SPAN: i64 = 1500;

/// The half-hours that an interval touches, each with its microseconds of it.
pub struct Span(Vec<(HalfHour, u64)>);

impl Span {
    fn new(start: Timestamp, end: Timestamp) -> Self {
        let last = end.half_hour().0;
        let periods = (start.half_hour().0.max(last - MAX_PERIODS_IN_A_SPAN).min(last)..=last).map(HalfHour);
        let micros = |period: HalfHour| (period.next().start().min(end).0 - period.start().max(start).0).max(1);
        Self(periods.map(|period| (period, micros(period).unsigned_abs())).collect())
    }

    pub fn spread(&self, energy: Microjoules, give: impl FnMut(HalfHour, Microjoules)) {
        deal(energy, self.0.iter().map(|&(period, _)| period), self.0.iter().map(|&(_, micros)| micros), 0, give);
    }
}

/// Energy enters through the meter into `system`, and only moves between accounts from there,
/// so `jobs + idle + system = meter` holds by construction.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Books {
    pub(crate) periods: BTreeMap<HalfHour, Accounts>,
    pub(crate) changed: BTreeSet<HalfHour>,
    /// Half-hours before this one were sent and forgotten; to reopen one would replace its sums.
    pub(crate) sealed_until: Option<HalfHour>,
    pub meter_total: Microjoules,
}

impl Books {
    /// Time that a clock set back puts before the open half-hours goes into the first of them.
    pub fn span(&self, start: Timestamp, end: Timestamp) -> Span {
        let earliest = self.sealed_until.map_or(start, HalfHour::start);
        Span::new(start.max(earliest), end.max(earliest))
    }

    pub fn meter(&mut self, span: &Span, energy: Sourced) {
        self.meter_total += energy.total();
        let mut enter = |amount, source: fn(&mut Sourced) -> &mut Microjoules| {
            span.spread(amount, |period, part| {
                let accounts = self.open(period);
                *source(&mut accounts.meter) += part;
                accounts.system += part;
            });
        };
        enter(energy.metered, |meter| &mut meter.metered);
        enter(energy.inferred, |meter| &mut meter.inferred);
        enter(energy.assigned, |meter| &mut meter.assigned);
    }

    pub fn move_to_idle(&mut self, period: HalfHour, energy: Microjoules) {
        let accounts = self.open(period);
        accounts.system -= energy;
        accounts.idle += energy;
    }

    pub fn move_to_jobs(&mut self, period: HalfHour, energy: Microjoules) {
        let accounts = self.open(period);
        accounts.system -= energy;
        accounts.jobs += energy;
    }

    pub fn take_changed(&mut self) -> BTreeMap<HalfHour, Accounts> {
        let changed = std::mem::take(&mut self.changed);
        let taken = self.periods.iter().filter(|(period, _)| changed.contains(period)).map(|(&p, &a)| (p, a)).collect();
        while self.periods.len() > PERIODS_KEPT {
            self.sealed_until = self.periods.pop_first().map(|(period, _)| period.next());
        }
        taken
    }

    fn open(&mut self, period: HalfHour) -> &mut Accounts {
        self.changed.insert(period);
        self.periods.entry(period).or_default()
    }
}
