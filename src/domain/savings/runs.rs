//! Sorts an app's runs into those that were tuned or moved, and the controls that are comparable with them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::controls::{Fit, stretches};
use super::sample::{CONTROL, RunSample};
use super::{Case, Comparison, Lever};
use crate::domain::advice::ENOUGH;
use crate::domain::factors::{Factors, Footprint, Rates};
use crate::domain::metric::{History, Size};
use crate::domain::time::{Interval, Timestamp};
use crate::domain::tuning::Setting;

/// Nothing is compared across a longer pause, since no run shows how the app drifted in it.
const PAUSE_SECONDS: f64 = 35.0 * 86_400.0;
/// Runs are compared only if one did at most this many times the work of the other.
const WORK_FACTOR: f64 = 2.0;

/// A place in a list of names, since there may be a million runs.
pub type Name = u32;

/// Runs that differ in this are never compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Likeness {
    pub boundary: Name,
    /// With no cores for a run on whole nodes, whose cores differ by partition.
    pub size: Size,
    pub ra: Option<f64>,
}

/// A completed and metered run, which had its setting throughout or had none.
#[derive(Clone, Copy, Debug, Default)]
pub struct MeteredRun {
    pub end: Option<Timestamp>,
    pub joules: f64,
    pub seconds: f64,
    pub work: f64,
    pub likeness: Likeness,
    pub user: Name,
    pub partition: Name,
    pub setting: Option<Setting>,
    pub moved_from: Option<Name>,
    /// The tasks of an array with no `work` tag are one piece of evidence.
    pub array: Option<u32>,
    pub is_below_ra: bool,
    /// The part of it that is in the period and the filter. Any run may be a control.
    pub share: f64,
}

impl MeteredRun {
    /// Adds `joules` to `sum`, as if they were used in this run's part of the `window`.
    pub fn charge(&self, joules: f64, rates: &Rates, window: Interval, sum: &mut Footprint) {
        let Some(end) = self.end else { return rates.charge_undated(joules, sum) };
        let during = Interval::new(end.plus_seconds(-self.seconds), end);
        rates.charge(joules, during.overlap(window).unwrap_or(during), sum);
    }

    fn follows(&self, earlier: &Self) -> bool {
        match (earlier.end, self.end) {
            (Some(earlier), Some(end)) => end.seconds_since(earlier) - self.seconds <= PAUSE_SECONDS,
            (earlier, end) => earlier == end,
        }
    }
}

/// How many of some runs gave no result.
#[derive(Clone, Copy, Debug, Default)]
pub struct Misses {
    missed: u64,
    runs: u64,
}

impl Misses {
    pub fn count(&mut self, has_missed: bool) {
        self.missed += u64::from(has_missed);
        self.runs += 1;
    }

    /// One bad control must not excuse a setting under which most runs miss.
    pub fn are_usual(self, controls: Self) -> bool {
        self.missed == 0 || controls.missed > 0 && 2 * controls.missed * self.runs >= self.missed * controls.runs
    }
}

/// Each method takes the runs of one app, oldest first, and gives a comparison for each partition of the controls.
pub struct Judge<'a> {
    pub factors: &'a Factors,
    pub names: &'a [String],
    pub window: Interval,
}

impl Judge<'_> {
    pub fn cases(&self, history: &History, runs: &[MeteredRun]) -> Vec<Case> {
        let levers = [
            (Lever::Tuning, self.tuning(runs)),
            (Lever::AutomaticMoves, self.automatic_moves(runs)),
            (Lever::ManualMoves, self.manual_moves(runs)),
        ];
        let cases = levers.into_iter().flat_map(|(lever, found)| {
            found.into_iter().map(move |(home, comparison)| Case {
                lever,
                history: history.clone(),
                partition: self.names[home as usize].clone(),
                comparison,
            })
        });
        cases.collect()
    }

    fn tuning(&self, runs: &[MeteredRun]) -> BTreeMap<Name, Comparison> {
        let tuned: BTreeSet<_> = runs.iter().filter(|run| run.setting.is_some()).map(|run| run.partition).collect();
        let compare = |home| (home, self.compare(runs.iter().filter(|run| run.partition == home), home));
        tuned.into_iter().map(compare).collect()
    }

    /// Of each setting by itself, over all its runs.
    pub(super) fn settings(&self, runs: &[MeteredRun], partition: Name) -> BTreeMap<Setting, Comparison> {
        let here = runs.iter().filter(|run| run.partition == partition);
        let here: Vec<_> = here.map(|&run| MeteredRun { share: 1.0, ..run }).collect();
        let settings: BTreeSet<_> = here.iter().filter_map(|run| run.setting).collect();
        let with = |setting| here.iter().filter(move |run| run.setting.is_none_or(|its| its == setting));
        settings.into_iter().map(|setting| (setting, self.compare(with(setting), partition))).collect()
    }

    /// Of the untuned runs on `other`, whoever put them there.
    pub(super) fn partitions(&self, runs: &[MeteredRun], home: Name, other: Name) -> Comparison {
        let both = runs.iter().filter(|run| run.setting.is_none() && [home, other].contains(&run.partition));
        let both: Vec<_> = both.map(|&run| MeteredRun { share: 1.0, ..run }).collect();
        self.compare(both.iter(), home)
    }

    /// A run that was also tuned counts only there.
    fn automatic_moves(&self, runs: &[MeteredRun]) -> BTreeMap<Name, Comparison> {
        let untuned = || runs.iter().filter(|run| run.setting.is_none());
        let homes: BTreeSet<_> = untuned().filter_map(|run| run.moved_from).collect();
        let around = |home| untuned().filter(move |run| run.partition == home || run.moved_from == Some(home));
        homes.into_iter().map(|home| (home, self.compare(around(home), home))).collect()
    }

    /// Home is where a user's first runs all were. Runs with no date show no move.
    fn manual_moves(&self, runs: &[MeteredRun]) -> BTreeMap<Name, Comparison> {
        let is_own_choice = |run: &&MeteredRun| run.setting.is_none() && run.moved_from.is_none() && run.end.is_some();
        let mut runs: Vec<_> = runs.iter().filter(is_own_choice).collect();
        runs.sort_by_key(|run| run.user);
        let mut found = BTreeMap::new();
        for spell in runs.chunk_by(|one, next| one.user == next.user && next.follows(one)) {
            let home = spell[0].partition;
            if spell.iter().position(|run| run.partition != home) >= Some(ENOUGH as usize) {
                self.add(spell.into(), home, found.entry(home).or_default());
            }
        }
        found
    }

    fn compare<'r>(&self, runs: impl Iterator<Item = &'r MeteredRun>, home: Name) -> Comparison {
        let mut sum = Comparison::default();
        self.add(runs.collect(), home, &mut sum);
        sum
    }

    /// The controls are the runs at `home` with no setting.
    fn add(&self, mut runs: Vec<&MeteredRun>, home: Name, sum: &mut Comparison) {
        let is_control = |run: &MeteredRun| run.partition == home && run.setting.is_none();
        let [mut controls, mut others] = [Misses::default(); 2];
        for run in &runs {
            let misses = if is_control(run) { &mut controls } else { &mut others };
            misses.count(run.is_below_ra);
        }
        if !others.are_usual(controls) {
            for run in runs.extract_if(.., |run| run.is_below_ra && !is_control(run)).filter(|run| run.share > 0.0) {
                self.charge(run.joules * run.share, run.partition, run, &mut sum.forfeited);
            }
        }
        let mut order: Vec<_> = (0..runs.len()).collect();
        let kind = |at: usize| (runs[at].likeness, runs[at].work);
        order.sort_by(|&one, &other| kind(one).partial_cmp(&kind(other)).unwrap_or(std::cmp::Ordering::Equal));
        let mut rest = order.as_mut_slice();
        while let Some((likeness, least)) = rest.first().map(|&first| kind(first)) {
            let is_alike = |&at: &usize| runs[at].likeness == likeness && runs[at].work < least * WORK_FACTOR;
            let alike;
            (alike, rest) = rest.split_at_mut(rest.partition_point(is_alike).max(1));
            alike.sort_unstable();
            let alike: Vec<_> = alike.iter().map(|&at| runs[at]).collect();
            for series in alike.chunk_by(|one, next| next.follows(one)) {
                self.add_series(&with_arrays_as_one(series), home, sum);
            }
        }
    }

    fn add_series(&self, runs: &[(MeteredRun, u64)], home: Name, sum: &mut Comparison) {
        let mut arms = vec![(home, None)];
        let mut sample = |(run, _): &(MeteredRun, u64)| {
            let arm = arms.iter().position(|&arm| arm == (run.partition, run.setting)).unwrap_or_else(|| {
                arms.push((run.partition, run.setting));
                arms.len() - 1
            });
            RunSample { end: run.end, arm, work: run.work, weight: if arm == CONTROL { 0.0 } else { run.share } }
        };
        let series: Vec<_> = runs.iter().map(&mut sample).collect();
        let stretches = stretches(&series);
        if stretches.is_empty() {
            return;
        }
        let costs: [fn(&MeteredRun) -> f64; 2] = [|run| run.joules, |run| run.seconds];
        let [energy, time] = costs.map(|cost| {
            Fit::of(&series, &stretches, &Vec::from_iter(runs.iter().map(|(run, _)| cost(run) / run.work)))
        });
        sum.energy.add_error(&energy);
        sum.time.add_error(&time);
        sum.controls += BTreeSet::from_iter(stretches.iter().flat_map(|stretch| &stretch.controls)).len() as u64;
        for &at in stretches.iter().flat_map(|stretch| &stretch.runs).filter(|&&at| series[at].weight > 0.0) {
            let (run, count) = &runs[at];
            sum.runs += count;
            sum.energy.untouched += energy.untouched[at] * run.share;
            sum.energy.used += run.joules * run.share;
            sum.time.untouched += time.untouched[at] * run.share;
            sum.time.used += run.seconds * run.share;
            self.charge(energy.untouched[at] * run.share, home, run, &mut sum.footprint);
            self.charge(-run.joules * run.share, run.partition, run, &mut sum.footprint);
        }
    }

    fn charge(&self, joules: f64, partition: Name, run: &MeteredRun, sum: &mut Footprint) {
        run.charge(joules, self.factors.of(&self.names[partition as usize]), self.window, sum);
    }
}

/// An array's tasks at one setting and partition become their mean. Each run comes with the jobs that it counts for.
fn with_arrays_as_one(series: &[&MeteredRun]) -> Vec<(MeteredRun, u64)> {
    let (mut runs, mut arrays) = (Vec::<(MeteredRun, u64)>::with_capacity(series.len()), HashMap::new());
    for &&task in series {
        let counted = u64::from(task.share > 0.0);
        let array = task.array.map(|array| (array, task.partition, task.setting));
        match array.map(|array| arrays.entry(array).or_insert((runs.len(), 0.0))) {
            Some((at, others)) if *at < runs.len() => {
                let (mean, count) = &mut runs[*at];
                *others += 1.0;
                mean.joules += (task.joules - mean.joules) / (*others + 1.0);
                mean.seconds += (task.seconds - mean.seconds) / (*others + 1.0);
                mean.share += task.share;
                *count += counted;
            }
            _ => runs.push((task, counted)),
        }
    }
    runs
}
