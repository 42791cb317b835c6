//! An app's recent runs on one partition, boiled down to what each setting costs.

mod curve;
mod learner;
mod scatter;

use std::collections::BTreeSet;
use std::ptr;

use serde::{Deserialize, Serialize};

pub use self::curve::{SettingCurve, SettingPoint};
pub(super) use self::learner::{Learned, Needs, Plan, Unready};
use self::scatter::{STRAY, Series};
use super::Run;
use super::fair_share::{keep_a_fair_share_a_user, keep_one_task_an_array};
use crate::domain::energy::Boundary;
use crate::domain::metric::Size;
use crate::domain::tuning::Setting;

/// Older runs are forgotten, so every verdict on a setting is put to the test again in time.
pub(crate) const WINDOW: usize = 120;
/// Of an app's kinds of run on a partition, only the latest are studied.
const MAX_STUDIES: usize = 4;
/// A setting whose only run failed is left alone for so many runs.
const REST: usize = 10;
/// Every comparison shares the error of the controls' mean time, so above this they come more often.
const MAX_CONTROL_ERROR: f64 = 0.035;

/// How one job fared.
#[derive(Clone, Debug)]
pub struct Observation {
    /// Rises with each job that is stored.
    pub key: i64,
    /// None is the hardware's own.
    pub setting: Option<Setting>,
    pub ending: Ending,
}

#[derive(Clone, Debug)]
pub enum Ending {
    Completed(Run),
    Failed,
    TimedOut,
}

/// Why a setting is ruled out, whatever it saves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    BelowRa,
    Failed,
    TimedOut,
}

/// The logarithms of the seconds and joules that a unit of work takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LogCost {
    pub time: f64,
    pub energy: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SettingRuns {
    pub setting: Option<Setting>,
    /// Those behind `cost`, which means nothing without any.
    pub runs: u32,
    /// With those that failed, and those beyond one user's share.
    pub tries: u32,
    pub cost: LogCost,
    pub least_accuracy: Option<f64>,
    pub fault: Option<Fault>,
}

/// Of runs that compare: those of one size, boundary and required accuracy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Study {
    pub partition: String,
    pub boundary: Boundary,
    pub size: Size,
    pub ra: Option<f64>,
    pub(super) own: SettingRuns,
    /// Highest first.
    pub(super) points: Vec<SettingRuns>,
    /// The standard deviations from run to run.
    pub(super) noise: LogCost,
    /// How much longer than usual a run may take, as a logarithm.
    pub(super) overrun: f64,
    pub(super) most_work: f64,
    pub(super) since_control: u32,
    /// The controls so far may not show what the app takes now.
    pub(super) needs_control: bool,
    pub(super) latest: i64,
}

type Completed<'a> = (Option<Setting>, &'a Run);

impl Observation {
    fn run(&self) -> Option<&Run> {
        if let Ending::Completed(run) = &self.ending { Some(run) } else { None }
    }
}

impl Study {
    /// One for each kind of run, the latest first.
    pub fn all(partition: &str, newest_first: &[Observation]) -> Vec<Self> {
        let mut pieces = newest_first.iter().filter_map(Observation::run).collect();
        keep_one_task_an_array(&mut pieces);
        let counts = |seen: &&Observation| seen.run().is_none_or(|run| run.array.is_none() || is_among(run, &pieces));
        let recent: Vec<&Observation> = newest_first.iter().filter(counts).take(WINDOW).collect();
        let mut kinds: Vec<Vec<Completed<'_>>> = Vec::new();
        for (setting, run) in recent.iter().filter_map(|seen| Some((seen.setting, seen.run()?))) {
            let is_alike = |other: &Run| (other.size, &other.boundary, other.ra) == (run.size, &run.boundary, run.ra);
            match kinds.iter_mut().find(|kind| is_alike(kind[0].1)) {
                Some(kind) => kind.push((setting, run)),
                None => kinds.push(vec![(setting, run)]),
            }
        }
        kinds.into_iter().take(MAX_STUDIES).map(|runs| Self::of(partition, runs, &recent)).collect()
    }

    /// Both lists have the newest first.
    fn of(partition: &str, mut runs: Vec<Completed<'_>>, recent: &[&Observation]) -> Self {
        let (newest, all) = (runs[0].1, runs.clone());
        let [times, energies] = keep_since_last_change(&mut runs);
        let noise = LogCost { time: times.noise(), energy: energies.noise() };
        let point = |setting: Option<Setting>| {
            let there = || all.iter().filter(move |run| run.0 == setting).map(|run| run.1);
            let failed = recent.iter().filter(|seen| seen.setting == setting && seen.run().is_none()).count();
            let missed_ra = there().any(|run| run.accuracy.zip(run.ra).is_some_and(|(reached, ra)| reached < ra));
            SettingRuns {
                setting,
                runs: times.at(setting).count() as u32,
                tries: (runs.iter().filter(|run| run.0 == setting).count() + failed) as u32,
                cost: LogCost { time: times.level(setting, noise.time), energy: energies.level(setting, noise.energy) },
                least_accuracy: there().filter_map(|run| run.accuracy).reduce(f64::min),
                fault: missed_ra.then_some(Fault::BelowRa).or_else(|| fault(setting, recent)),
            }
        };
        let settings: BTreeSet<Setting> = recent.iter().filter_map(|seen| seen.setting).collect();
        let points: Vec<SettingRuns> = settings.into_iter().rev().map(|setting| point(Some(setting))).collect();
        let own = SettingRuns { fault: None, ..point(None) };
        let excesses = points.iter().chain([&own]).flat_map(|it| times.at(it.setting).map(|time| time - it.cost.time));
        let since_control = runs.iter().take_while(|(setting, _)| setting.is_some()).count() as u32;
        Self {
            partition: partition.into(),
            boundary: newest.boundary.clone(),
            size: newest.size,
            ra: newest.ra,
            noise,
            overrun: excesses.fold(STRAY * noise.time, f64::max),
            most_work: runs.iter().map(|(_, run)| run.amount()).fold(0.0, f64::max),
            since_control,
            needs_control: needs_control([&times, &energies], &own, noise, since_control),
            latest: recent.iter().map(|seen| seen.key).max().unwrap_or(0),
            own,
            points,
        }
    }

    pub(super) fn point(&self, setting: Setting) -> Option<&SettingRuns> {
        self.points.iter().find(|point| point.setting == Some(setting))
    }
}

impl SettingRuns {
    /// For a job that requires the accuracy `ra`.
    pub fn fault_at(&self, ra: Option<f64>) -> Option<Fault> {
        let falls_short = self.least_accuracy.zip(ra).is_some_and(|(reached, required)| reached < required);
        self.fault.or((falls_short && self.setting.is_some()).then_some(Fault::BelowRa))
    }
}

/// Gives the times and energies of the runs that are left and are heard.
fn keep_since_last_change(runs: &mut Vec<Completed<'_>>) -> [Series; 2] {
    loop {
        let heard = fair_share(runs);
        let series = [|run: &Run| run.seconds, |run: &Run| run.joules].map(|cost| {
            Series(heard.iter().rev().map(|&(setting, run)| (setting, (cost(run) / run.amount()).ln())).collect())
        });
        let Some(first) = series.iter().filter_map(Series::change).max() else { break series };
        let last_of_old = heard[heard.len() - first].1;
        runs.truncate(runs.iter().take_while(|(_, run)| !ptr::eq(*run, last_of_old)).count());
    }
}

fn needs_control([times, energies]: [&Series; 2], own: &SettingRuns, noise: LogCost, since_control: u32) -> bool {
    let is_surprise = |series: &Series, usual: f64, noise: f64| {
        series.0.last().is_some_and(|&(setting, cost)| setting.is_none() && (cost - usual).abs() > STRAY * noise)
    };
    // A cap does not speed a run up, so the app may have changed since its controls.
    let is_too_quick = times.0.last().is_some_and(|&(setting, time)| {
        times.at(setting).count() == 1 && own.cost.time - time > (STRAY + 1.0) * noise.time
    });
    is_surprise(times, own.cost.time, noise.time)
        || is_surprise(energies, own.cost.energy, noise.energy)
        || is_too_quick
        || since_control > 1 && noise.time / f64::from(own.runs).sqrt() > MAX_CONTROL_ERROR
}

fn is_among(run: &Run, runs: &[&Run]) -> bool {
    runs.iter().any(|other| ptr::eq(*other, run))
}

/// In a shared history, nobody outvotes the others on what a setting costs.
fn fair_share<'a>(runs: &[Completed<'a>]) -> Vec<Completed<'a>> {
    let mut heard = runs.to_vec();
    if runs.iter().any(|(_, run)| run.user != runs[0].1.user) {
        for setting in runs.iter().map(|run| run.0).collect::<BTreeSet<_>>() {
            let mut there = runs.iter().filter(|run| run.0 == setting).map(|run| run.1).collect();
            keep_a_fair_share_a_user(&mut there);
            heard.retain(|&(other, run)| other != setting || is_among(run, &there));
        }
    }
    heard
}

/// Apps also fail for reasons of their own, so one failure among good runs rules nothing out.
fn fault(setting: Option<Setting>, newest_first: &[&Observation]) -> Option<Fault> {
    let there = || newest_first.iter().filter(|seen| seen.setting == setting);
    let (tries, failures) = (there().count(), there().filter(|seen| seen.run().is_none()).count());
    let lately = || there().take_while(|seen| seen.run().is_none());
    let is_resting = failures == tries && newest_first.iter().take(REST).any(|seen| seen.setting == setting);
    if lately().any(|seen| matches!(seen.ending, Ending::TimedOut)) {
        return Some(Fault::TimedOut);
    }
    (is_resting || lately().count() > 1 || failures > 1 && failures * 4 > tries).then_some(Fault::Failed)
}
