//! The years, quarters, months or days into which a report cuts its time.

use jiff::ToSpan;
use jiff::tz::TimeZone;

use crate::domain::time::{Interval, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Month,
    Day,
    Quarter,
    Year,
}

/// A period is known by its start. Without a step there is one, and a run with no date is in a last one of its own.
pub struct Calendar {
    pub window: Interval,
    step: Option<Step>,
    zone: TimeZone,
    /// Jobs come nearly in order, so most fall into the period of the one before.
    latest: Interval,
}

impl Calendar {
    pub fn new(window: Interval, step: Option<Step>, zone: TimeZone) -> Self {
        let latest =
            if step.is_some() { Interval { start: Timestamp(0), end: Timestamp(0) } } else { Interval::ALWAYS };
        Self { window, step, zone, latest }
    }

    /// The same time by day if this one is, and else by month.
    pub(super) fn for_spreading(&self) -> Self {
        Self::new(self.window, Some(self.step.filter(|&it| it == Step::Day).unwrap_or(Step::Month)), self.zone.clone())
    }

    /// The period that holds one of a finer calendar.
    pub(super) fn period_of(&mut self, finer: Timestamp) -> Timestamp {
        self.period_at(finer).start
    }

    pub fn undated(&self) -> Timestamp {
        if self.step.is_some() { Interval::ALWAYS.end } else { Interval::ALWAYS.start }
    }

    /// Calls `visit` with each period that `during` touches inside the window, and the time that they share.
    pub fn split(&mut self, during: Interval, mut visit: impl FnMut(Timestamp, Interval)) {
        let mut rest = during.overlap(self.window);
        while let Some(Interval { start, end }) = rest {
            let period = self.period_at(start);
            visit(period.start, Interval { start, end: end.min(period.end) });
            rest = (period.end < end).then_some(Interval { start: period.end, end });
        }
    }

    pub fn name(&self, period: Timestamp) -> Option<String> {
        let (step, start) = (self.step?, period.in_zone(&self.zone));
        Some(match step {
            _ if period == self.undated() => "undated".into(),
            Step::Year => start.year().to_string(),
            Step::Quarter => format!("{}-Q{}", start.year(), (start.month() + 2) / 3),
            Step::Month => start.strftime("%Y-%m").to_string(),
            Step::Day => start.strftime("%F").to_string(),
        })
    }

    fn period_at(&mut self, at: Timestamp) -> Interval {
        if !(self.latest.start..self.latest.end).contains(&at) {
            let day = at.in_zone(&self.zone).date();
            let (first, length) = match self.step {
                Some(Step::Year) => (day.first_of_year(), 1.year()),
                Some(Step::Quarter) => {
                    (day.first_of_month().saturating_sub(((day.month() - 1) % 3).months()), 3.months())
                }
                Some(Step::Month) => (day.first_of_month(), 1.month()),
                Some(Step::Day) | None => (day, 1.day()),
            };
            let midnight = |day: jiff::civil::Date| day.to_zoned_datetime(self.zone.clone()).ok().map(Timestamp::from);
            let end = midnight(first.saturating_add(length)).filter(|&end| end > at);
            self.latest = Interval::between(midnight(first), end);
        }
        self.latest
    }
}
