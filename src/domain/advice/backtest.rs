//! Replays the history: what each job would have been told, knowing only the jobs that had ended before it began.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::moves::{Move, is_comparable};
use super::{AdviceSettings, Catalogue, Cluster, Digest, Entry, Evidence, Forecast, MAX_RUNS, Objective, Owner};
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
    /// Moves whose gain or loss hindsight cannot tell from chance. They count as staying too.
    #[serde(default)]
    pub unproven: u64,
    pub ran: Totals,
    pub advised: Totals,
    pub best: Totals,
    /// The totals with every difference at the low end of its 90% range, and at the high end.
    #[serde(default)]
    pub advised_range: Option<[Totals; 2]>,
    #[serde(default)]
    pub best_range: Option<[Totals; 2]>,
    /// The part of the `predicted` jobs whose energy lay in the range given for where they ran.
    pub range_held: Option<f64>,
    pub predicted: u64,
    /// The boundaries that the totals add up.
    pub boundaries: BTreeSet<Boundary>,
}

impl Move {
    fn add(self, run: &Run, totals: &mut Totals, range: &mut Option<[Totals; 2]>) {
        let [low, high] = range.get_or_insert_default();
        for (index, totals) in [low, totals, high].into_iter().enumerate() {
            totals.joules += run.joules * self.energy[index];
            totals.seconds += run.seconds * self.time[index];
        }
    }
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
        let Some((run, score)) = Run::of(job).filter(|_| job.tuned.is_none()).zip(job.score.as_ref()) else { return };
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
            let is_long = all.partitions.len() > 1
                && all.partitions.values().any(|runs| runs.oldest_first.len() > HINDSIGHT_RUNS);
            let whole: Vec<_> = is_long.then(|| self.entry(number, &around(&all, None))).into_iter().collect();
            let undated = indices.partition_point(|&index| self.jobs[index].start.is_none());
            for spell in [&indices[..undated]].into_iter().chain(indices[undated..].chunks(HINDSIGHT_JOBS)) {
                let Some(&middle) = spell.get(spell.len() / 2) else { continue };
                let hindsight = [self.entry(number, &around(&all, self.jobs[middle].run.end))];
                for &index in spell {
                    self.judge(
                        &self.jobs[index],
                        advised[index].as_deref(),
                        [&hindsight, &whole],
                        cluster,
                        &mut outcome,
                    );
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

    /// Scales what the job really took by how the partitions compare in `hindsight`: by the runs from around its time
    /// or, where those are too few to tell but point the same way, by all.
    fn judge(
        &self,
        job: &Past,
        advised: Option<&str>,
        hindsight: [&[Entry]; 2],
        cluster: &Cluster,
        outcome: &mut Outcome,
    ) {
        let request = self.request(job);
        let [near, whole] =
            hindsight.map(|entries| self.question(&request, &self.nobody_else, cluster).assess(entries));
        let (mut to_advised, mut to_best, mut verified) = (None, None, false);
        if let Some((near, here)) = near.as_ref().and_then(|near| Some((near, near.here()?))) {
            let real = |there: &Forecast<'_>| {
                let agrees = |found: &Move| (found.cost < 1.0) == (there.cost < here.cost);
                Move::between(near, there.partition, 1)
                    .or_else(|| Move::between(whole.as_ref()?, there.partition, 1).filter(agrees))
            };
            let must_leave = near.unfit_here().is_some();
            if let Some(there) = advised.and_then(|name| near.forecast_for(name)).filter(|there| is_comparable(there)) {
                (to_advised, verified) = (real(there), true);
                outcome.moved_for_worse += u64::from(to_advised.is_some_and(|found| found.cost > 1.0) && !must_leave);
                outcome.unproven += u64::from(to_advised.is_none());
            }
            let is_choice = |found: &Move| {
                let is_gain = found.cost < 1.0 && !self.advice.is_too_hungry(found.energy[1]);
                (must_leave || is_gain) && !self.advice.is_too_slow(found.time[1])
            };
            let others = near.forecasts.iter().skip(1).filter(|there| near.is_open(there));
            to_best = others.filter_map(real).filter(is_choice).min_by(|left, right| left.cost.total_cmp(&right.cost));
        }
        outcome.jobs += 1;
        outcome.moved += u64::from(advised.is_some());
        outcome.unverified += u64::from(advised.is_some() && !verified);
        outcome.boundaries.insert(job.run.boundary.clone());
        Move::STAY.add(&job.run, &mut outcome.ran, &mut None);
        to_advised.unwrap_or(Move::STAY).add(&job.run, &mut outcome.advised, &mut outcome.advised_range);
        to_best.unwrap_or(Move::STAY).add(&job.run, &mut outcome.best, &mut outcome.best_range);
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
