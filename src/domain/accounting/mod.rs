//! Folds Slurm's accounting rows, from sacct or from slurmdbd, into jobs.

mod usage;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::energy::{Boundary, Rule, Sourced};
use super::hostlist;
use super::job::{Job, JobEnergy, Outcome};
use super::model::{Alone, Estimated, Hardware, Load, Model};
use super::time::{Interval, Timestamp};
use super::utilisation::Utilisation;

/// Well above the 15 kW of the largest GPU servers.
const MAX_NODE_WATTS: f64 = 25e3;
const MAX_NODES: u32 = 20_000;
/// A slow meter charges even the shortest job with one whole polling interval. This is Slurm's default.
const METER_INTERVAL_SECONDS: f64 = 30.0;
/// Slurm's 32-bit NO_VAL and INFINITE, which older releases left in this 64-bit field.
const SENTINELS: [f64; 2] = [4_294_967_294.0, 4_294_967_295.0];

/// One allocation row of `sacct --duplicates`, for an attempt that has started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// The raw id; 0 for an array task in a dump without JobIDRaw.
    pub id: u32,
    pub label: String,
    pub name: String,
    pub user: String,
    pub account: String,
    pub partition: String,
    pub comment: String,
    pub outcome: Outcome,
    /// The row was closed because the job changed size. The row that follows has the energy of both.
    pub resized: bool,
    pub submit: Option<Timestamp>,
    pub start: Timestamp,
    pub end: Timestamp,
    pub suspended_seconds: f64,
    pub node_list: String,
    /// Over all nodes; 0 where unknown.
    pub nodes: u32,
    pub cores: u32,
    pub gpus: u32,
    pub memory_mb: f64,
    /// Of all steps together.
    pub cpu_seconds: Option<f64>,
    /// As Slurm has them, sentinels and all. No step but the extern one is needed: the others overlap it.
    pub joules: Option<f64>,
    pub extern_joules: Option<f64>,
    /// Known to have had its nodes to itself.
    pub exclusive: bool,
    #[serde(skip)]
    pub hardware: Hardware,
    /// Its part of its nodes' CPUs, where a dump tells it.
    #[serde(skip)]
    pub node_share: Option<f64>,
}

/// The most that a node is believed to draw, given the site's own limit.
pub(crate) fn ceiling(max_watts: Option<f64>) -> f64 {
    max_watts.unwrap_or(MAX_NODE_WATTS)
}

/// The most that so many nodes are believed to use in a run.
pub(crate) fn most_joules(nodes: u32, seconds: f64, max_watts: Option<f64>) -> f64 {
    f64::from(nodes) * ceiling(max_watts) * (seconds + METER_INTERVAL_SECONDS)
}

impl Attempt {
    pub fn seconds(&self) -> f64 {
        (self.end.seconds_since(self.start) - self.suspended_seconds).max(0.0)
    }

    /// Slurm's figure, if a believable one. Slurm writes 0 where nothing was measured.
    pub fn measured_joules(&self) -> Option<f64> {
        self.figures().find(|&joules| self.is_possible(joules))
    }

    /// Whether a sentinel, an impossible figure or an impossible estimate had to be left out.
    pub fn has_impossible_energy(&self) -> bool {
        match self.figures().next() {
            Some(joules) => !self.is_possible(joules),
            None => Load::of(self).is_some_and(|load| !self.could_hold(&load)),
        }
    }

    /// `sacct -X` prints a CPU time of 0 for every job.
    pub(crate) fn used_cpu_seconds(&self) -> Option<f64> {
        self.cpu_seconds.filter(|&used| used > 0.0)
    }

    /// Whether this row, with the same id, belongs to the job of `earlier`, and not to one that reuses the id.
    pub fn continues(&self, earlier: &Self) -> bool {
        // A requeue counts as a new submission, and a finished job can be requeued only while slurmctld remembers it.
        let pause_hours = self.submit.unwrap_or(self.start).seconds_since(earlier.end) / 3600.0;
        self.user == earlier.user
            && self.has_account_of(earlier)
            && match earlier.outcome {
                Outcome::Requeued => true,
                Outcome::Completed => pause_hours < 1.0,
                _ => pause_hours < if self.submit.is_some() { 1.0 } else { 7.0 * 24.0 },
            }
    }

    /// The owner of a requeued job can give it another account, which does not pay for the attempts before.
    pub(crate) fn has_account_of(&self, earlier: &Self) -> bool {
        self.account == earlier.account || self.account.is_empty() || earlier.account.is_empty()
    }

    pub(super) fn node_seconds(&self) -> Option<f64> {
        let nodes = Some(f64::from(self.nodes)).filter(|&nodes| nodes > 0.0)?;
        let is_described = self.hardware.is_exact && self.hardware.cpus > 0 && self.cores > 0;
        let by_size = is_described.then(|| f64::from(self.cores) / nodes / f64::from(self.hardware.cpus));
        Some(nodes * self.seconds() * self.node_share.or(by_size)?.min(1.0))
    }

    fn figures(&self) -> impl Iterator<Item = f64> {
        [self.joules, self.extern_joules].into_iter().flatten().filter(|&joules| joules != 0.0)
    }

    pub(crate) fn most_believed_joules(&self) -> f64 {
        self.most_joules(self.hardware.max_watts)
    }

    fn is_possible(&self, joules: f64) -> bool {
        (0.0..=self.most_believed_joules()).contains(&joules) && !SENTINELS.contains(&joules)
    }

    fn most_joules(&self, max_watts: Option<f64>) -> f64 {
        let at_most = if self.cores > 0 { self.cores.min(MAX_NODES) } else { MAX_NODES };
        let nodes = if self.nodes > 0 { self.nodes.min(hostlist::MAX_HOSTS as u32) } else { at_most };
        most_joules(nodes, self.end.seconds_since(self.start), max_watts)
    }

    /// A site's lower ceiling caps an estimate. It does not show that the row is wrong.
    fn could_hold(&self, load: &Load) -> bool {
        load.default_joules() <= self.most_joules(self.hardware.max_watts.filter(|&watts| watts > MAX_NODE_WATTS))
    }

    /// Slurm's figure, else the model's. None where the row does not say what the job held, or says what cannot be.
    fn energy(&self, model_for: &mut impl FnMut(&Self) -> Model) -> Option<JobEnergy> {
        if let Some(metered) = self.measured_joules() {
            let joules = Sourced { metered, ..Sourced::default() };
            return Some(JobEnergy {
                joules,
                rule: Rule::Slurm,
                maybe_shared: !self.exclusive,
                ..JobEnergy::default()
            });
        }
        let estimated = Estimated::new(Load::of(self).filter(|load| self.could_hold(load))?, &model_for(self));
        Some(JobEnergy {
            joules: estimated.figure.joules,
            boundary: Boundary::MODEL,
            rule: Rule::Model,
            estimated: Some(estimated),
            ..JobEnergy::default()
        })
    }
}

/// One job from its attempts, oldest first. Its origin and tags are left to the caller.
pub fn fold(attempts: &[Attempt], model_for: impl FnMut(&Attempt) -> Model) -> Option<Job> {
    let (first, last) = (attempts.first()?, attempts.last()?);
    Some(Job {
        id: last.id,
        label: last.label.clone(),
        name: last.name.clone(),
        user: last.user.clone(),
        account: last.account.clone(),
        partition: last.partition.clone(),
        comment: last.comment.clone(),
        outcome: last.outcome,
        start: Some(first.start),
        end: Some(last.end),
        seconds: attempts.iter().map(Attempt::seconds).sum(),
        queued_seconds: first.submit.map(|submit| first.start.seconds_since(submit).max(0.0)),
        tries: attempts.iter().filter(|attempt| !attempt.resized).count().max(1) as u32,
        nodes: last.nodes,
        cores: last.cores,
        gpus: last.gpus,
        energy: energy(attempts, model_for),
        utilisation: Utilisation::of_attempts(attempts),
        node_list: node_list(attempts),
        node_seconds: attempts.iter().map(Attempt::node_seconds).sum(),
        ..Job::default()
    })
}

fn node_list(attempts: &[Attempt]) -> String {
    let lists = attempts.iter().map(|attempt| attempt.node_list.as_str()).filter(|list| !list.is_empty());
    Vec::from_iter(BTreeSet::from_iter(lists)).join(",")
}

fn energy(attempts: &[Attempt], mut model_for: impl FnMut(&Attempt) -> Model) -> Option<JobEnergy> {
    let mut sum: Option<JobEnergy> = None;
    let mut by_half_hour = BTreeMap::new();
    let mut partial = false;
    let runs = attempts.split_inclusive(|attempt| !attempt.resized);
    for (rows, (first, last)) in runs.filter_map(|rows| Some((rows, rows.first().zip(rows.last())?))) {
        let found = if first.start == last.start {
            last.energy(&mut model_for)
        } else {
            let suspended_seconds = rows.iter().map(|row| row.suspended_seconds).sum();
            Attempt { start: first.start, suspended_seconds, ..last.clone() }.energy(&mut model_for)
        };
        let Some(mut part) = found else {
            partial |= last.seconds() > 0.0;
            continue;
        };
        // Nothing is used while a job waits for its next attempt.
        if attempts.len() > 1 {
            for (half_hour, share) in Interval::new(first.start, last.end).half_hours() {
                *by_half_hour.entry(half_hour).or_default() += share * part.joules.total();
                if let Some(estimated) = &mut part.estimated {
                    estimated.by_half_hour.insert(half_hour, share * part.joules.total());
                }
            }
        }
        match &mut sum {
            None => sum = Some(part),
            Some(sum) => {
                sum.joules += part.joules;
                sum.boundary = sum.boundary.merge(&part.boundary);
                sum.rule = sum.rule.merge(part.rule);
                sum.maybe_shared |= part.maybe_shared;
                sum.estimated = sum.estimated.take().into_iter().chain(part.estimated).reduce(Estimated::add);
            }
        }
    }
    let mut sum = JobEnergy { partial, by_half_hour, ..sum? };
    sum.tidy_estimate();
    if let [attempt] = attempts {
        sum.alone = (attempt.exclusive && sum.rule == Rule::Slurm).then(|| Alone::of(attempt));
    }
    Some(sum)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::energy::Source;
    use crate::domain::time::HalfHour;

    fn attempt(start: i64, end: i64, joules: Option<f64>) -> Attempt {
        let [start, end] = [start, end].map(Timestamp::from_seconds);
        Attempt { id: 7, start, end, nodes: 1, joules, ..Attempt::default() }
    }

    fn energy_of(attempts: &[Attempt]) -> Option<JobEnergy> {
        fold(attempts, |_| Model::default()).unwrap().energy
    }

    #[test]
    fn a_requeued_attempt_counts_from_its_extern_step_and_in_its_own_half_hour() {
        let requeued = Attempt { extern_joules: Some(30_000.0), ..attempt(0, 100, Some(0.0)) };
        let last = Attempt { extern_joules: Some(15_000.0), ..attempt(7200, 7250, Some(15_000.0)) };
        let job = fold(&[requeued, last], |_| Model::default()).unwrap();
        let energy = job.energy.unwrap();
        assert_eq!((job.tries, job.seconds, energy.joules.metered), (2, 150.0, 45_000.0));
        assert_eq!(energy.by_half_hour, [(HalfHour(0), 30_000.0), (HalfHour(4), 15_000.0)].into());
    }

    #[test]
    fn sentinels_and_impossible_figures_are_unknown() {
        for joules in [18_446_744_073_709_551_614.0, 4_294_967_294.0, -2.0, 1e12, f64::NAN] {
            let row = attempt(0, 86_400, Some(joules));
            assert!(row.has_impossible_energy(), "{joules}");
            assert_eq!(energy_of(&[row]), None);
        }
    }

    #[test]
    fn the_model_is_inferred_from_cpu_time_and_assigned_without() {
        let hardware = Hardware { cpus: 4, is_exact: true, threads_per_core: Some(1), max_watts: None };
        let held = Attempt { cores: 2, hardware, ..attempt(0, 100, None) };
        // Half of the node's 40 W, and 3.8 W for each busy core.
        for (cpu_seconds, joules, source) in [
            (None, 2760.0, Source::Assigned),
            (Some(50.0), 2190.0, Source::Inferred),
            (Some(999.0), 2760.0, Source::Inferred),
        ] {
            let energy = energy_of(&[Attempt { cpu_seconds, ..held.clone() }]).unwrap();
            assert_eq!((energy.joules.total(), energy.joules.source()), (joules, source));
            assert_eq!(energy.boundary, Boundary::MODEL);
        }
    }

    #[test]
    fn an_attempt_with_no_figure_makes_the_sum_partial() {
        assert!(energy_of(&[attempt(0, 100, None), attempt(200, 300, Some(5.0))]).unwrap().partial);
    }

    #[test]
    fn a_busy_attempts_second_threads_do_not_cover_for_an_idle_attempt() {
        let using = |start, used| Attempt { cores: 1, cpu_seconds: Some(used), ..attempt(start, start + 100, None) };
        let job = fold(&[using(0, 200.0), using(200, 1.0)], |_| Model::default()).unwrap();
        assert_eq!(job.utilisation.unwrap().cpu_use(), 0.505);
    }

    #[test]
    fn a_resized_job_is_one_attempt() {
        let before = Attempt { resized: true, cores: 8, ..attempt(0, 100, None) };
        let job = fold(&[before, attempt(100, 300, Some(900.0))], |_| Model::default()).unwrap();
        assert_eq!((job.tries, job.seconds, job.energy.unwrap().joules.total()), (1, 300.0, 900.0));
    }
}
