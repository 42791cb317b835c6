//! Turns a ledger's rising sums into watts.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Draw, Progress, Pulse};
use crate::domain::energy::{Boundary, Microjoules, Sourced};
use crate::domain::ledger::Ledger;
use crate::domain::settlement::boundary_of;
use crate::domain::time::{HalfHour, Timestamp};

/// Watts are the mean over this time, or as much of it as has been seen.
const WINDOW: Duration = Duration::from_secs(10);
const BETWEEN_MARKS: Duration = Duration::from_millis(1500);
/// Less would show the steps of a counter as power.
const LEAST_SECONDS: f64 = 1.0;

/// The sums of the last few samples.
#[derive(Debug, Default)]
pub struct Gauge {
    marks: VecDeque<Mark>,
    /// Sums from another ledger, or under another boundary, cannot be compared.
    basis: (Timestamp, Boundary),
}

#[derive(Debug)]
struct Mark {
    uptime: Duration,
    /// The last half-hour in the books, and its sum.
    period: (HalfHour, Sourced),
    meter_total: Microjoules,
    modelled_gpus: Microjoules,
    /// By id.
    jobs: Vec<(u32, Timestamp, Microjoules)>,
}

impl Gauge {
    /// After each sample.
    pub fn note(&mut self, ledger: &Ledger) {
        let uptime = ledger.now.uptime;
        let is_set_back = self.marks.back().is_some_and(|last| last.uptime > uptime);
        if is_set_back || self.basis.0 != ledger.begun || self.basis.1 != ledger.boundary {
            *self = Self { marks: VecDeque::new(), basis: (ledger.begun, ledger.boundary.clone()) };
        }
        if self.marks.back().is_none_or(|last| uptime >= last.uptime + BETWEEN_MARKS) {
            let period = ledger.books.periods.last_key_value().map(|(&period, accounts)| (period, accounts.meter));
            self.marks.push_back(Mark {
                uptime,
                period: period.unwrap_or_default(),
                meter_total: ledger.meter_total(),
                modelled_gpus: ledger.modelled_gpus,
                jobs: ledger.jobs().map(|(job, entry)| (job, entry.opened, entry.share.tally.energy.total())).collect(),
            });
        }
        while self.marks.get(1).is_some_and(|next| next.uptime + WINDOW <= uptime) {
            self.marks.pop_front();
        }
    }

    /// None until there is something to compare with.
    pub fn pulse(&self, node: &str, ledger: &Ledger) -> Option<Pulse> {
        let (mark, seconds) = self.window(ledger).filter(|&(_, seconds)| seconds >= LEAST_SECONDS)?;
        let jobs: Vec<_> = ledger.jobs().filter_map(|(job, _)| self.progress(job, ledger)).collect();
        let draw = (!ledger.is_modelled() || !jobs.is_empty()).then(|| mark.draw_until(ledger, seconds));
        Some(Pulse { node: node.into(), draw, jobs, ..Pulse::default() })
    }

    pub fn progress(&self, job: u32, ledger: &Ledger) -> Option<Progress> {
        let progress = Progress::of_entry(job, ledger.job(job)?)?;
        let watts = self.window(ledger).and_then(|(mark, seconds)| mark.watts_until(&progress, seconds));
        Some(Progress { watts, ..progress })
    }

    /// Its start, and its length in seconds.
    fn window(&self, ledger: &Ledger) -> Option<(&Mark, f64)> {
        let mark = self.marks.front().filter(|_| self.basis.0 == ledger.begun)?;
        Some((mark, ledger.now.uptime.saturating_sub(mark.uptime).as_secs_f64()))
    }
}

impl Mark {
    fn watts_until(&self, progress: &Progress, seconds: f64) -> Option<f64> {
        let place = self.jobs.binary_search_by_key(&(progress.job, progress.opened), |&(job, opened, _)| (job, opened));
        let before = place.map_or(Microjoules::ZERO, |index| self.jobs[index].2);
        let since_start = progress.seconds + progress.curve.as_ref().map_or(0.0, |curve| curve.paused_seconds);
        let seconds = if before == Microjoules::ZERO { seconds.min(since_start) } else { seconds };
        (seconds >= LEAST_SECONDS).then(|| (progress.energy.total() - before).joules() / seconds)
    }

    fn draw_until(&self, ledger: &Ledger, seconds: f64) -> Draw {
        let (first, before) = self.period;
        let mut by_source = before.map(|energy| -energy.joules());
        ledger.books.periods.range(first..).for_each(|(_, books)| by_source += books.meter.map(Microjoules::joules));
        let energy = (ledger.meter_total() - self.meter_total).max(Microjoules::ZERO);
        Draw {
            watts: energy.joules() / seconds,
            boundary: boundary_of(&ledger.boundary, ledger.modelled_gpus - self.modelled_gpus, energy),
            src: by_source.source(),
        }
    }
}
