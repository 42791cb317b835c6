//! Adds jobs and the nodes' books up, each split at the edges of periods and charged when its energy was used.

use std::collections::BTreeMap;

use super::names::Names;
use super::ratios::Ratios;
use super::rows::{self, Cells, Position, Rows};
use super::sums::{JobSums, NodeSums};
use super::{Calendar, Spread, Totals, Usage};
use crate::domain::factors::{Factor, Factors, Footprint, Rates};
use crate::domain::receipt::Accounts;
use crate::domain::time::{HalfHour, Timestamp};

/// Begins the key of a job that is in no row. Unicode keeps this code out of all text.
const OTHERS: char = '\u{fdd0}';

pub struct Tally<'a> {
    factors: &'a Factors,
    calendar: Calendar,
    cells: Cells,
    keys: Names,
    boundaries: Names,
    ratios: Ratios,
    total: JobSums,
    nodes: BTreeMap<Timestamp, NodeSums>,
    /// Kept between jobs to spare allocations.
    shares: Vec<(Timestamp, Footprint)>,
    /// All the cluster's jobs by month or day, among which the idle energy of each is spread.
    spreader: Option<Box<Tally<'a>>>,
}

impl<'a> Tally<'a> {
    pub fn new(factors: &'a Factors, calendar: Calendar) -> Self {
        let (cells, keys, boundaries, ratios, total, nodes, shares) = Default::default();
        Self { factors, calendar, cells, keys, boundaries, ratios, total, nodes, shares, spreader: None }
    }

    /// Makes a row's part of idle the same, whatever the report's periods and whichever other rows it has.
    pub(crate) fn spread_apart(&mut self, factors: &'a Factors) {
        self.spreader = Some(Box::new(Self::new(factors, self.calendar.for_spreading())));
    }

    pub fn add_job(&mut self, job: &Usage<'_>) {
        self.add_split(job, &[(job.key, 1.0)]);
    }

    /// For a job that is in no row, but bears its part of idle.
    pub(crate) fn add_other(&mut self, job: &Usage<'_>, keys: &[(&str, f64)]) {
        let Some(spreader) = &mut self.spreader else { return };
        let apart: Vec<_> = keys.iter().map(|(key, _)| format!("{OTHERS}{key}")).collect();
        spreader.add_split(job, &Vec::from_iter(apart.iter().zip(keys).map(|(key, (_, part))| (key.as_str(), *part))));
    }

    /// Each of `keys` has a part of the job, and the parts add up to 1.
    pub(crate) fn add_split(&mut self, job: &Usage<'_>, keys: &[(&str, f64)]) {
        self.spreader.iter_mut().for_each(|spreader| spreader.add_split(job, keys));
        self.find_shares(job, self.factors.of(job.partition));
        if self.shares.is_empty() {
            return;
        }
        let (boundary, mut whole) = (self.boundaries.of(job.boundary), Footprint::default());
        for &(key, part) in keys {
            let key = self.keys.of(key);
            for (period, share) in &self.shares {
                let cell = self.cells.entry((key, *period));
                if let Some((cr, owner, unit)) = job.cr {
                    self.ratios.add(cell.index(), [owner, unit, job.boundary], cr);
                }
                cell.or_default().add(job, boundary, &share.times(part));
            }
        }
        self.shares.iter().for_each(|(_, share)| whole.add(share, 1.0));
        self.total.add(job, boundary, &whole);
    }

    /// What one of the job's joules comes to in each period.
    fn find_shares(&mut self, job: &Usage<'_>, rates: &Rates) {
        let shares = &mut self.shares;
        shares.clear();
        let Some(during) = job.during else {
            let mut share = Footprint::default();
            rates.charge_undated(1.0, &mut share);
            return shares.push((self.calendar.undated(), share));
        };
        for (stretch, part) in job.stretches(during) {
            self.calendar.split(stretch, |period, inside| {
                if shares.last().is_none_or(|(last, _)| *last != period) {
                    shares.push((period, Footprint::default()));
                }
                if let Some((_, share)) = shares.last_mut() {
                    rates.charge(part * stretch.part_within(inside), inside, share);
                }
            });
        }
    }

    /// `accounts` are those of all nodes together.
    pub fn add_books(&mut self, half_hour: HalfHour, accounts: &Accounts) {
        self.add_books_to_spread(half_hour, accounts);
        self.calendar.split(half_hour.interval(), |period, inside| {
            let mut share = Footprint::default();
            self.factors.site().charge(half_hour.interval().part_within(inside), inside, &mut share);
            let sums = self.nodes.entry(period).or_default();
            sums.sources += accounts.meter.map(|energy| energy.joules() * share.joules);
            sums.meter.add(&share, accounts.meter.total().joules());
            sums.jobs.add(&share, accounts.jobs.joules());
            sums.idle.add(&share, accounts.idle.joules());
            sums.system.add(&share, accounts.system.joules());
        });
    }

    /// For a report on only some jobs, which shows no books.
    pub(crate) fn add_books_to_spread(&mut self, half_hour: HalfHour, accounts: &Accounts) {
        self.spreader.iter_mut().for_each(|spreader| spreader.add_books(half_hour, accounts));
    }

    fn spread(&mut self, spread: Spread) {
        let order = rows::order(&self.cells, &self.keys);
        for (&period, nodes) in &self.nodes {
            spread_idle(spread, nodes, rows_of(&order, period), &mut self.cells, &mut self.total);
        }
    }

    fn take_spread(&mut self, spreader: &Self) {
        for (&(key, period), sums) in &spreader.cells {
            let key = spreader.keys.text(key);
            let Some(part) = sums.spread.as_deref().filter(|_| !key.starts_with(OTHERS)) else { continue };
            let cell = self.cells.entry((self.keys.of(key), self.calendar.period_of(period))).or_default();
            for sums in [cell, &mut self.total] {
                sums.spread.get_or_insert_default().add(part, 1.0);
            }
        }
    }

    /// Rows come by period, and then largest first. Past the `top` largest keys, the rest are summed as one.
    pub fn finish(self, spread: Option<Spread>, top: usize) -> Totals {
        self.finish_with(spread, top, Vec::from)
    }

    /// [`Tally::finish`], with the rows in whatever shape `keep` gives them.
    pub(crate) fn finish_with<R>(
        mut self,
        spread: Option<Spread>,
        top: usize,
        keep: impl FnOnce(Rows) -> R,
    ) -> Totals<R> {
        match (spread, self.spreader.take()) {
            (Some(spread), Some(mut spreader)) => {
                spreader.spread(spread);
                self.take_spread(&spreader);
            }
            (Some(spread), None) => self.spread(spread),
            (None, _) => {}
        }
        let order = rows::order(&self.cells, &self.keys);
        let mut all_nodes = NodeSums::default();
        let mut cluster_periods = Vec::new();
        for (&period, nodes) in &self.nodes {
            let (mut footprint, mut booked) = (Footprint::default(), 0.0);
            for sums in rows_of(&order, period).iter().map(|at| &self.cells[at.cell]) {
                footprint.add(&sums.footprint, 1.0);
                booked += sums.booked;
            }
            cluster_periods.extend(self.calendar.name(period).map(|name| nodes.books(Some(name), &footprint, booked)));
            all_nodes.merge(nodes);
        }
        let cluster = (!self.nodes.is_empty()).then(|| all_nodes.books(None, &self.total.footprint, self.total.booked));

        let factors = self.factors.used();
        let currency = Factor::currencies(&factors).pop_first().map(String::from);
        let Self { cells, keys, boundaries, ratios, calendar, total, .. } = self;
        let total = total.row("total", None, &boundaries);
        let rows =
            Rows { cells, order, keys, boundaries, ratios: ratios.sorted(), calendar, top, has_only_periods: false };
        Totals { rows: keep(rows), total, cluster, cluster_periods, factors, currency }
    }
}

fn rows_of(order: &[Position], period: Timestamp) -> &[Position] {
    &order[order.partition_point(|at| at.period < period)..order.partition_point(|at| at.period <= period)]
}

fn spread_idle(spread: Spread, nodes: &NodeSums, rows: &[Position], cells: &mut Cells, total: &mut JobSums) {
    let weight = |sums: &JobSums| match spread {
        Spread::Energy => sums.footprint.joules,
        Spread::CoreHours => sums.core_hours,
        Spread::Equal => 1.0,
    };
    let whole: f64 = rows.iter().map(|at| weight(&cells[at.cell])).sum();
    for at in rows.iter().filter(|_| whole > 0.0) {
        let sums = &mut cells[at.cell];
        let part = weight(sums) / whole;
        for sums in [sums, &mut *total] {
            sums.spread.get_or_insert_default().add(&nodes.idle, part);
            sums.spread.get_or_insert_default().add(&nodes.system, part);
        }
    }
}
