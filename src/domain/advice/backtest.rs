//! Replays the history: what each job would have been told, knowing only the jobs that had ended before it began.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{AdviceSettings, Bar, Catalogue, Cluster, Digest, Entry, Evidence, Forecast, MAX_RUNS, Objective, Owner};
use super::{Question, Request, Run, Runs};
use crate::domain::energy::Boundary;
use crate::domain::job::Job;
use crate::domain::metric::{History, MetricSettings, Reference};
use crate::domain::tags::{Tags, Work};
use crate::domain::time::Timestamp;

/// In a long history the replayed advisor learns in batches of this part of it, which can only make it worse.
const BATCHES: usize = 1024;
/// Hindsight takes this many runs a partition from around a job's time, and is renewed every so many jobs.
const HINDSIGHT_RUNS: usize = 15;
const HINDSIGHT_JOBS: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub joules: f64,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub objective: Objective,
    /// Completed jobs of an app, with whole energy.
    pub jobs: u64,
    pub moved: u64,
    /// Moves that hindsight shows to be wrong.
    pub moved_for_worse: u64,
    /// Moves to where the app never ran. Their outcome is unknown, so they count as staying.
    pub unverified: u64,
    pub ran: Totals,
    pub advised: Totals,
    pub best: Totals,
    /// The part of the `predicted` jobs whose energy lay in the range given for where they ran.
    pub range_held: Option<f64>,
    pub predicted: u64,
    /// The boundaries that the totals add up.
    pub boundaries: BTreeSet<Boundary>,
}

#[derive(Debug)]
struct Past {
    history: usize,
    uid: u32,
    partition: String,
    start: Option<Timestamp>,
    run: Run,
    good: bool,
}

#[derive(Debug)]
pub struct Backtest<'a> {
    metric: &'a MetricSettings,
    advice: &'a AdviceSettings,
    jobs: Vec<Past>,
    uids: HashMap<String, u32>,
    numbers: HashMap<History, usize>,
    /// Each history, and the indices of its jobs.
    histories: Vec<(History, Vec<usize>)>,
    /// Hindsight hears no similar apps.
    nobody_else: Catalogue,
}

impl<'a> Backtest<'a> {
    pub fn new(metric: &'a MetricSettings, advice: &'a AdviceSettings) -> Self {
        Self {
            metric,
            advice,
            jobs: Vec::new(),
            uids: HashMap::new(),
            numbers: HashMap::new(),
            histories: Vec::new(),
            nobody_else: Catalogue::default(),
        }
    }

    /// Jobs come in the order of their ends, the undated ones first.
    pub fn add(&mut self, job: &Job) {
        let Some((run, score)) = Run::of(job).zip(job.score.as_ref()) else { return };
        let Some(history) = &score.history else { return };
        let history = *self.numbers.entry(history.clone()).or_insert_with(|| {
            self.histories.push((history.clone(), Vec::new()));
            self.histories.len() - 1
        });
        self.histories[history].1.push(self.jobs.len());
        let next_uid = self.uids.len() as u32;
        let uid = *self.uids.entry(job.user.clone()).or_insert(next_uid);
        let start = job.end.map(|end| job.start.unwrap_or(end.plus_seconds(-job.seconds)));
        self.jobs.push(Past { history, uid, partition: job.partition.clone(), start, run, good: score.is_good() });
    }

    pub fn partitions(&self) -> BTreeSet<&str> {
        self.jobs.iter().map(|job| job.partition.as_str()).collect()
    }

    pub fn run(&self, cluster: &Cluster) -> Outcome {
        let mut outcome = Outcome { objective: self.advice.objective, ..Outcome::default() };
        let (advised, held) = self.replay(cluster);
        outcome.predicted = held.len() as u64;
        outcome.range_held =
            (!held.is_empty()).then(|| held.iter().filter(|&&held| held).count() as f64 / held.len() as f64);
        for (number, (_, indices)) in self.histories.iter().enumerate() {
            let all = self.evidence(number);
            let undated = indices.partition_point(|&index| self.jobs[index].start.is_none());
            for spell in [&indices[..undated]].into_iter().chain(indices[undated..].chunks(HINDSIGHT_JOBS)) {
                let Some(&middle) = spell.get(spell.len() / 2) else { continue };
                let hindsight = [self.entry(number, &around(&all, self.jobs[middle].run.end))];
                for &index in spell {
                    self.judge(&self.jobs[index], advised[index].as_deref(), &hindsight, cluster, &mut outcome);
                }
            }
        }
        outcome
    }

    /// Where each job would have been sent; and, for those that had a prediction, whether its range held.
    fn replay(&self, cluster: &Cluster) -> (Vec<Option<String>>, Vec<bool>) {
        let mut by_start: Vec<usize> = (0..self.jobs.len()).collect();
        by_start.sort_by_key(|&index| self.jobs[index].start);
        let (mut advised, mut held) = (vec![None; self.jobs.len()], Vec::new());
        let (mut catalogue, mut learned) = (Catalogue::default(), 0);
        let mut known = vec![Evidence::default(); self.histories.len()];
        for index in by_start {
            let job = &self.jobs[index];
            let ended = match job.start {
                Some(start) => self.jobs.partition_point(|other| other.run.end <= Some(start)).min(index),
                None => index,
            };
            if ended > learned + learned / BATCHES {
                let mut changed = BTreeSet::new();
                for index in learned..ended {
                    self.learn(index, &mut known[self.jobs[index].history]);
                    changed.insert(self.jobs[index].history);
                }
                let mut update = catalogue.update();
                for number in changed {
                    update.put_entry(&self.entry(number, &known[number]));
                }
                (catalogue, learned) = (update.finish(), ended);
            }
            let request = self.request(job);
            let question = self.question(&request, &catalogue, cluster);
            let histories = question.histories();
            let Some(assessment) = question.assess(&histories) else { continue };
            advised[index] = assessment.best(|_| true).map(|best| best.partition.into());
            if let Some(here) = assessment
                .here()
                .filter(|here| here.runs >= super::ENOUGH && *assessment.boundary(here) == job.run.boundary)
            {
                let [low, high] = here.joules_range();
                held.push((low..=high).contains(&job.run.joules));
            }
        }
        (advised, held)
    }

    /// Scales what the job really took by how the partitions compare in hindsight.
    fn judge(&self, job: &Past, advised: Option<&str>, hindsight: &[Entry], cluster: &Cluster, outcome: &mut Outcome) {
        let request = self.request(job);
        let assessment = self.question(&request, &self.nobody_else, cluster).assess(hindsight);
        let (mut to_advised, mut to_best) = ((1.0, 1.0), (1.0, 1.0));
        let mut verified = false;
        if let Some((assessment, here)) =
            assessment.as_ref().and_then(|assessment| Some((assessment, assessment.here()?)))
        {
            let change = |there: &Forecast<'_>| (there.joules() / here.joules(), there.seconds() / here.seconds());
            let comparable = || {
                assessment
                    .forecasts
                    .iter()
                    .filter(|there| !matches!(there.doubt, Some(Bar::Boundary | Bar::NoCarbonFactor)))
            };
            if let Some(there) = comparable().find(|there| Some(there.partition) == advised) {
                (to_advised, verified) = (change(there), true);
                outcome.moved_for_worse += u64::from(there.cost > here.cost && assessment.unfit_here().is_none());
            }
            let in_time = |there: &Forecast<'_>| self.advice.max_slowdown.is_none_or(|cap| change(there).1 <= cap);
            let possible = comparable().filter(|there| assessment.is_open(there) && in_time(there));
            to_best = possible.min_by(|left, right| left.cost.total_cmp(&right.cost)).map_or(to_best, change);
        }
        outcome.jobs += 1;
        outcome.moved += u64::from(advised.is_some());
        outcome.unverified += u64::from(advised.is_some() && !verified);
        outcome.boundaries.insert(job.run.boundary.clone());
        for (totals, (energy, time)) in
            [(&mut outcome.ran, (1.0, 1.0)), (&mut outcome.advised, to_advised), (&mut outcome.best, to_best)]
        {
            totals.joules += job.run.joules * energy;
            totals.seconds += job.run.seconds * time;
        }
    }

    fn evidence(&self, number: usize) -> Evidence {
        let mut evidence = Evidence::default();
        self.histories[number].1.iter().for_each(|&index| self.learn(index, &mut evidence));
        evidence
    }

    fn learn(&self, index: usize, evidence: &mut Evidence) {
        let Past { history, partition, run, good, .. } = &self.jobs[index];
        let (work, seconds, latency_seconds) = (run.amount(), run.seconds, run.latency_seconds);
        let own = || good.then(|| Reference { work, seconds, latency_seconds, size: run.size, ..Reference::default() });
        let named = || self.metric.reference(&self.histories[*history].0);
        evidence.reference = evidence.reference.take().or_else(named).or_else(own);
        evidence.latest = index as i64;
        let runs = evidence.partitions.entry(partition.clone()).or_default();
        runs.first = runs.first.take().or_else(own);
        runs.oldest_first.push(run.clone());
    }

    fn entry(&self, number: usize, evidence: &Evidence) -> Entry {
        let History { owner, app, unit } = self.histories[number].0.clone();
        let owner = self.uids.get(&owner).filter(|_| !owner.is_empty()).map_or(Owner::Site, |&uid| Owner::User(uid));
        Entry { id: number as u32, owner, app, unit, digest: Digest::of(evidence) }
    }

    fn request(&self, job: &Past) -> Request {
        let History { app, unit, .. } = self.histories[job.history].0.clone();
        let work = Some(Work { amount: job.run.amount(), unit });
        let tags = Tags { app: Some(app), work, ra: job.run.ra, ..Tags::default() };
        Request { uid: job.uid, partition: job.partition.clone(), tags, ..Request::of_size(job.run.size) }
    }

    fn question<'q>(&'q self, request: &'q Request, catalogue: &'q Catalogue, cluster: &'q Cluster) -> Question<'q> {
        Question { request, catalogue, cluster, metric: self.metric, advice: self.advice }
    }
}

/// The runs on each partition from before and after `time`, without their dates; all of them if there is no time.
fn around(all: &Evidence, time: Option<Timestamp>) -> Evidence {
    let near = |runs: &Runs| {
        let (count, all) = (if time.is_some() { HINDSIGHT_RUNS } else { MAX_RUNS }, &runs.oldest_first);
        let start =
            all.partition_point(|run| run.end < time).saturating_sub(count / 2).min(all.len().saturating_sub(count));
        let oldest_first = all[start..].iter().take(count).map(|run| Run { end: None, ..run.clone() }).collect();
        Runs { first: runs.first.clone(), oldest_first }
    };
    let partitions: BTreeMap<_, _> = all.partitions.iter().map(|(name, runs)| (name.clone(), near(runs))).collect();
    Evidence { reference: all.reference.clone(), partitions, latest: all.latest }
}
