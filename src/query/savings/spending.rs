//! Where the period's energy went, by app, partition and setting: one pass over the jobs.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::domain::factors::{Factors, Footprint};
use crate::domain::metric::History;
use crate::domain::report::Usage;
use crate::domain::savings::{Case, Comparison, Lever, Misses, Potential};
use crate::domain::time::Interval;
use crate::domain::tuning::Setting;
use crate::domain::waste::Waste;
use crate::store::Treatment;

/// Between the parts of a key. Unicode keeps this code out of all text.
const BETWEEN: char = '\u{fdd0}';

#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub owner: &'a str,
    pub app: &'a str,
    pub unit: &'a str,
    pub partition: &'a str,
    /// As in the record, or empty.
    pub tune: &'a str,
}

impl<'a> Place<'a> {
    fn of(key: &'a str) -> Self {
        let mut parts = key.splitn(5, BETWEEN);
        let [tune, partition, unit, owner, app] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        Self { owner, app, unit, partition, tune }
    }

    fn write(&self, key: &mut String) {
        key.clear();
        for part in [self.tune, self.partition, self.unit, self.owner] {
            key.push_str(part);
            key.push(BETWEEN);
        }
        key.push_str(self.app);
    }
}

#[derive(Default)]
pub struct Spent {
    pub waste: Waste,
    /// What was not wasted. Only this is offered to the other levers.
    pub rest: Footprint,
    /// The better partition or setting, and the joules that it would have saved.
    pub moving: Option<(String, f64)>,
    pub tuning: Option<(Setting, f64)>,
    /// The app's own runs tell how other partitions compare.
    pub knows_others: bool,
    time_outs: Misses,
}

#[derive(Default)]
pub struct Breakdown {
    places: IndexMap<String, Spent, RandomState>,
    key: String,
    pub all: Footprint,
    /// In the order of [`Waste::kinds`].
    pub waste: [Potential; 4],
    pub jobs: u64,
    pub unknown: u64,
    pub maybe_shared_j: f64,
    pub tuned: u64,
    /// By `part:auto`, and not tuned.
    pub placed: u64,
    /// Tuned or placed jobs, and what those that ran out of time used, by the key of their controls.
    touched: BTreeMap<(Lever, String), (Misses, Footprint)>,
}

impl Breakdown {
    pub fn add(&mut self, job: &Usage<'_>, treatment: &Treatment<'_>, factors: &Factors, window: Interval) {
        let Some(share) = one_joule(job, factors, window) else { return };
        let Treatment { owner, app, unit, tune, moved_from, timed_out } = *treatment;
        let place = Place { owner, app, unit, partition: job.partition, tune };
        let touched = match moved_from {
            _ if !tune.is_empty() => Some((Lever::Tuning, job.partition)),
            home if !home.is_empty() && home != job.partition => Some((Lever::AutomaticMoves, home)),
            _ => None,
        };
        self.jobs += 1;
        self.tuned += u64::from(matches!(touched, Some((Lever::Tuning, _))));
        self.placed += u64::from(matches!(touched, Some((Lever::AutomaticMoves, _))));
        let Some((joules, waste)) = job.joules.map(|joules| joules.total()).zip(job.waste()) else {
            self.unknown += 1;
            return;
        };
        self.all.add(&share, joules);
        self.maybe_shared_j += if job.maybe_shared { share.joules * joules } else { 0.0 };
        self.waste.iter_mut().zip(waste.kinds()).for_each(|(sum, wasted)| sum.add(&share, wasted));
        if let Some((lever, partition)) = touched {
            Place { partition, tune: "", ..place }.write(&mut self.key);
            let (misses, lost) = self.touched.entry((lever, self.key.clone())).or_default();
            misses.count(timed_out);
            if timed_out {
                lost.add(&share, joules);
            }
        }
        place.write(&mut self.key);
        let at = self.places.get_index_of(&self.key);
        let at = at.unwrap_or_else(|| self.places.insert_full(self.key.clone(), Spent::default()).0);
        let spent = &mut self.places[at];
        spent.waste = spent.waste.plus(waste.times(share.joules));
        spent.rest.add(&share, (joules - waste.total()).max(0.0));
        spent.time_outs.count(timed_out);
    }

    pub fn places(&self) -> impl Iterator<Item = (Place<'_>, &Spent)> {
        self.places.iter().map(|(key, spent)| (Place::of(key), spent))
    }

    pub fn places_mut(&mut self) -> impl Iterator<Item = (Place<'_>, &mut Spent)> {
        self.places.iter_mut().map(|(key, spent)| (Place::of(key), spent))
    }

    /// A slower setting or partition may be why a job ran out of time, unless the app does that as often untouched.
    pub fn forfeits(&self) -> impl Iterator<Item = Case> {
        let untouched = |key: &String| self.places.get(key).map(|spent| spent.time_outs).unwrap_or_default();
        let unusual = self.touched.iter().filter(move |((_, key), (misses, _))| !misses.are_usual(untouched(key)));
        unusual.map(|((lever, key), &(_, forfeited))| {
            let Place { owner, app, unit, partition, .. } = Place::of(key);
            Case {
                lever: *lever,
                history: History { owner: owner.into(), app: app.into(), unit: unit.into() },
                partition: partition.into(),
                comparison: Comparison { forfeited, ..Comparison::default() },
            }
        })
    }
}

/// What one of the job's joules comes to within the window. None for a job that is outside it.
fn one_joule(job: &Usage<'_>, factors: &Factors, window: Interval) -> Option<Footprint> {
    let (rates, mut share) = (factors.of(job.partition), Footprint::default());
    let Some(during) = job.during else {
        rates.charge_undated(1.0, &mut share);
        return Some(share);
    };
    for (stretch, part) in job.stretches(during) {
        if let Some(inside) = stretch.overlap(window) {
            rates.charge(part * stretch.part_within(inside), inside, &mut share);
        }
    }
    (share.joules != 0.0).then_some(share)
}
