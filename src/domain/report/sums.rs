//! The running sums behind one row, and behind one period of the nodes' books.

use super::names::{Name, Names};
use super::{Amount, BETWEEN_KEYS, Books, BoundaryPart, Row, Usage, tidy};
use crate::domain::energy::Sourced;
use crate::domain::factors::{Footprint, Kind};

#[derive(Clone, Default)]
pub struct JobSums {
    jobs: u64,
    unknown: u64,
    partial: u64,
    pub footprint: Footprint,
    /// Few, so a list is the quickest map.
    boundaries: Vec<(Name, Sourced<f64>)>,
    failed: f64,
    overkill: f64,
    idle_cores: f64,
    idle_gpus: f64,
    embodied: f64,
    no_embodied: u64,
    maybe_shared: f64,
    calibrated: f64,
    pub booked: f64,
    pub core_hours: f64,
    pub spread: Option<Box<Footprint>>,
}

impl JobSums {
    /// Adds part of a job: `share` is what one of its joules comes to within this row.
    pub fn add(&mut self, job: &Usage<'_>, boundary: Name, share: &Footprint) {
        self.jobs += 1;
        self.core_hours += job.core_hours * share.joules;
        self.embodied += job.embodied_g.unwrap_or(0.0) * share.joules;
        self.no_embodied += u64::from(job.embodied_g.is_none());
        let Some(joules) = job.joules else {
            self.unknown += 1;
            return;
        };
        let part = joules.total() * share.joules;
        self.footprint.add(share, joules.total());
        *self.boundary(boundary) += joules.map(|joules| joules * share.joules);
        self.partial += u64::from(job.partial);
        self.failed += if job.failed { part } else { 0.0 };
        self.maybe_shared += if job.maybe_shared { part } else { 0.0 };
        self.calibrated += if job.calibrated { joules.inferred * share.joules } else { 0.0 };
        self.overkill += job.overkill_joules * share.joules;
        self.idle_cores += job.idle_core_joules * share.joules;
        self.idle_gpus += job.idle_gpu_joules * share.joules;
        self.booked += job.booked_joules * share.joules;
    }

    pub fn merge(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.unknown += other.unknown;
        self.partial += other.partial;
        self.footprint.add(&other.footprint, 1.0);
        other.boundaries.iter().for_each(|(name, joules)| *self.boundary(*name) += *joules);
        self.failed += other.failed;
        self.overkill += other.overkill;
        self.idle_cores += other.idle_cores;
        self.idle_gpus += other.idle_gpus;
        self.embodied += other.embodied;
        self.no_embodied += other.no_embodied;
        self.maybe_shared += other.maybe_shared;
        self.calibrated += other.calibrated;
        if let Some(spread) = &other.spread {
            self.spread.get_or_insert_default().add(spread, 1.0);
        }
    }

    pub fn row(&self, key: &str, period: Option<String>, names: &Names) -> Row {
        let mut boundaries: Vec<_> = self.boundaries.iter().map(|&(name, joules)| (names.text(name), joules)).collect();
        boundaries.sort_by_key(|&(name, _)| name);
        let mut sources = Sourced::default();
        boundaries.iter().for_each(|(_, joules)| sources += *joules);
        let is_known = self.jobs == 0 || self.unknown < self.jobs;
        let charged = self.spread.as_deref().copied().map(|mut charged| {
            charged.add(&self.footprint, 1.0);
            Amount::from(&charged)
        });
        let [no_carbon_j, no_price_j, no_pue_j] = Kind::ALL.map(|kind| tidy(self.footprint.uncovered_joules(kind)));
        let (key, subkey) = key.split_once(BETWEEN_KEYS).map_or((key, None), |(key, second)| (key, Some(second)));
        Row {
            key: key.into(),
            subkey: subkey.map(String::from),
            embodied_g: (self.no_embodied < self.jobs).then(|| tidy(self.embodied)),
            no_embodied: self.no_embodied,
            period,
            jobs: self.jobs,
            unknown: self.unknown,
            partial: self.partial,
            amount: if is_known { Amount::from(&self.footprint) } else { Amount::default() },
            sources: sources.into(),
            boundaries: boundaries
                .iter()
                .map(|&(name, joules)| BoundaryPart { boundary: name.into(), sources: joules.into() })
                .collect(),
            failed_j: tidy(self.failed),
            overkill_j: tidy(self.overkill),
            idle_cores_j: tidy(self.idle_cores),
            idle_gpus_j: tidy(self.idle_gpus),
            wasted_j: is_known.then(|| tidy(self.failed + self.overkill + self.idle_cores + self.idle_gpus)),
            maybe_shared_j: tidy(self.maybe_shared),
            calibrated_j: tidy(self.calibrated),
            no_carbon_j,
            no_price_j,
            no_pue_j,
            cr: Vec::new(),
            spread: self.spread.as_deref().map(Amount::from),
            charged,
        }
    }

    fn boundary(&mut self, name: Name) -> &mut Sourced<f64> {
        let place = self.boundaries.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            self.boundaries.reserve_exact(1);
            self.boundaries.push((name, Sourced::default()));
            self.boundaries.len() - 1
        });
        &mut self.boundaries[place].1
    }
}

#[derive(Clone, Default)]
pub struct NodeSums {
    pub sources: Sourced<f64>,
    pub meter: Footprint,
    pub jobs: Footprint,
    pub idle: Footprint,
    pub system: Footprint,
}

impl NodeSums {
    pub fn merge(&mut self, other: &Self) {
        self.sources += other.sources;
        self.meter.add(&other.meter, 1.0);
        self.jobs.add(&other.jobs, 1.0);
        self.idle.add(&other.idle, 1.0);
        self.system.add(&other.system, 1.0);
    }

    /// `rows` is the energy of the report's jobs over the same time, and `booked` their part of these books.
    pub fn books(&self, period: Option<String>, rows: &Footprint, booked: f64) -> Books {
        // What is left of a difference between two long sums, below the last digit of either, is noise.
        let difference =
            |one: f64, other: f64| Some(one - other).filter(|rest| rest.abs() > one.abs() * 1e-11).map_or(0.0, tidy);
        let (unsettled_j, mut unsettled, mut all) = (difference(self.jobs.joules, booked), Footprint::default(), *rows);
        // When it was used is not known, so it is priced as the mean of the nodes' jobs.
        unsettled.add(&self.jobs, if self.jobs.joules > 0.0 { unsettled_j / self.jobs.joules } else { 0.0 });
        [&unsettled, &self.idle, &self.system].into_iter().for_each(|part| all.add(part, 1.0));
        Books {
            period,
            unsettled: Amount::from(&unsettled),
            all: Amount::from(&all),
            meter_j: tidy(self.meter.joules),
            jobs_j: tidy(booked),
            unsettled_j,
            idle_j: tidy(self.idle.joules),
            system_j: tidy(self.system.joules),
            outside_j: difference(rows.joules, booked),
            meter: Amount::from(&self.meter),
            idle: Amount::from(&self.idle),
            system: Amount::from(&self.system),
            sources: self.sources.into(),
        }
    }
}
