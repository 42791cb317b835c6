//! Adds jobs and the nodes' books up, each split at the edges of periods and charged when its energy was used.

use std::collections::{BTreeMap, HashMap};

use super::sums::{JobSums, NodeSums};
use super::{Calendar, Row, Spread, Totals};
use crate::domain::energy::Sourced;
use crate::domain::factors::{Factor, Factors, Footprint, Rates};
use crate::domain::receipt::Accounts;
use crate::domain::time::{HalfHour, Interval, Timestamp};

/// What a report needs of one job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage<'a> {
    /// Of its row.
    pub key: &'a str,
    pub partition: &'a str,
    /// None for a run with no date.
    pub during: Option<Interval>,
    pub joules: Option<Sourced<f64>>,
    pub boundary: &'a str,
    /// Empty means evenly.
    pub by_half_hour: &'a [(HalfHour, f64)],
    pub booked_joules: f64,
    pub overkill_joules: f64,
    pub core_hours: f64,
    pub failed: bool,
    pub partial: bool,
    pub maybe_shared: bool,
    /// With the owner and the unit within which it compares.
    pub cr: Option<(f64, &'a str, &'a str)>,
}

impl Usage<'_> {
    /// Stretches of even power, each with its part of the job's energy.
    pub fn stretches(&self, during: Interval) -> impl Iterator<Item = (Interval, f64)> {
        let whole: f64 = self.by_half_hour.iter().map(|(_, joules)| joules).sum();
        let known = self.by_half_hour.iter().filter(move |(_, joules)| whole > 0.0 && *joules != 0.0);
        let known =
            known.map(move |(at, joules)| (at.interval().overlap(during).unwrap_or(at.interval()), joules / whole));
        known.chain((whole <= 0.0).then_some((during, 1.0)))
    }
}

pub struct Tally<'a> {
    factors: &'a Factors,
    calendar: Calendar,
    /// For each key, its periods in order.
    groups: HashMap<String, Vec<(Timestamp, JobSums)>>,
    total: JobSums,
    nodes: BTreeMap<Timestamp, NodeSums>,
    /// Kept between jobs to spare allocations.
    shares: Vec<(Timestamp, Footprint)>,
    history: String,
}

impl<'a> Tally<'a> {
    pub fn new(factors: &'a Factors, calendar: Calendar) -> Self {
        let (groups, total, nodes, shares, history) = Default::default();
        Self { factors, calendar, groups, total, nodes, shares, history }
    }

    pub fn add_job(&mut self, job: &Usage<'_>) {
        self.find_shares(job, self.factors.of(job.partition));
        if self.shares.is_empty() {
            return;
        }
        let periods = match self.groups.get_mut(job.key) {
            Some(periods) => periods,
            None => self.groups.entry(job.key.into()).or_insert_with(|| Vec::with_capacity(1)),
        };
        let mut whole = Footprint::default();
        for (period, share) in &self.shares {
            let place = periods.binary_search_by_key(period, |(period, _)| *period).unwrap_or_else(|place| {
                periods.insert(place, (*period, JobSums::default()));
                place
            });
            periods[place].1.add(job, share);
            whole.add(share, 1.0);
            if let Some((cr, owner, unit)) = job.cr {
                self.history.clear();
                self.history.extend([owner, "\0", unit, "\0", job.boundary]);
                periods[place].1.add_ratio(&self.history, cr);
            }
        }
        self.total.add(job, &whole);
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
        self.calendar.split(half_hour.interval(), |period, inside| {
            let mut share = Footprint::default();
            self.factors.site().charge(half_hour.interval().part_within(inside), inside, &mut share);
            let sums = self.nodes.entry(period).or_default();
            sums.sources += accounts.meter.map(|energy| energy.joules() * share.joules);
            sums.meter.add(&share, accounts.meter.total().joules());
            sums.jobs += accounts.jobs.joules() * share.joules;
            sums.idle.add(&share, accounts.idle.joules());
            sums.system.add(&share, accounts.system.joules());
        });
    }

    /// Rows come by period, and then largest first. Past the `top` largest keys, the rest are summed as one.
    pub fn finish(mut self, spread: Option<Spread>, top: usize) -> Totals {
        let joules =
            |periods: &[(Timestamp, JobSums)]| periods.iter().map(|(_, sums)| sums.footprint.joules).sum::<f64>();
        let mut groups: Vec<_> = self.groups.drain().map(|(key, periods)| (joules(&periods), key, periods)).collect();
        groups.sort_by(|one, other| other.0.total_cmp(&one.0).then_with(|| one.1.cmp(&other.1)));
        let mut periods = BTreeMap::<Timestamp, Vec<(usize, String, JobSums)>>::new();
        for (rank, (_, key, sums)) in groups.into_iter().enumerate() {
            sums.into_iter()
                .for_each(|(period, sums)| periods.entry(period).or_default().push((rank, key.clone(), sums)));
        }

        let mut all_nodes = NodeSums::default();
        let mut cluster_periods = Vec::new();
        for (&period, nodes) in &self.nodes {
            let rows = periods.get_mut(&period).map_or(&mut [][..], Vec::as_mut_slice);
            let sum = |of: fn(&JobSums) -> f64| rows.iter().map(|(.., sums)| of(sums)).sum();
            let name = self.calendar.name(period);
            cluster_periods.extend(
                name.map(|name| nodes.books(Some(name), sum(|sums| sums.footprint.joules), sum(|sums| sums.booked))),
            );
            all_nodes.merge(nodes);
            if let Some(spread) = spread {
                spread_idle(spread, nodes, rows, &mut self.total);
            }
        }
        let cluster =
            (!self.nodes.is_empty()).then(|| all_nodes.books(None, self.total.footprint.joules, self.total.booked));

        let factors = self.factors.used();
        let currency = Factor::currencies(&factors).pop_first().map(String::from);
        let rows =
            periods.into_iter().flat_map(|(period, rows)| finish_rows(rows, self.calendar.name(period), top)).collect();
        Totals { rows, total: self.total.into_row("total".into(), None), cluster, cluster_periods, factors, currency }
    }
}

fn spread_idle(spread: Spread, nodes: &NodeSums, rows: &mut [(usize, String, JobSums)], total: &mut JobSums) {
    let weight = |sums: &JobSums| match spread {
        Spread::Energy => sums.footprint.joules,
        Spread::CoreHours => sums.core_hours,
        Spread::Equal => 1.0,
    };
    let whole: f64 = rows.iter().map(|(.., sums)| weight(sums)).sum();
    for (.., sums) in rows.iter_mut().filter(|_| whole > 0.0) {
        let part = weight(sums) / whole;
        for sums in [sums, &mut *total] {
            sums.spread.get_or_insert_default().add(&nodes.idle, part);
            sums.spread.get_or_insert_default().add(&nodes.system, part);
        }
    }
}

fn finish_rows(rows: Vec<(usize, String, JobSums)>, period: Option<String>, top: usize) -> Vec<Row> {
    let mut others: Option<JobSums> = None;
    let mut finished = Vec::new();
    for (rank, key, sums) in rows {
        if rank < top {
            finished.push(sums.into_row(key, period.clone()));
        } else {
            others.get_or_insert_default().merge(&sums);
        }
    }
    finished.extend(others.map(|sums| sums.into_row("(others)".into(), period)));
    finished
}
