//! Which run a job is compared with, when a reference moves, and when a job is overkill.

use super::advice::{Digest, MAX_RUNS, Run};
use super::job::Job;
use super::metric::{self, History, MetricSettings, Reference, References, Score};

/// How many runs a partition are read to judge one job's overkill, so that a burst of job ends stays cheap.
const RUNS_A_JOB: usize = 128;

/// A reference as it stands before a job is scored.
#[derive(Clone, Debug)]
pub struct Incumbent {
    pub reference: Option<Reference>,
    /// It was taken from the very job that is being scored.
    pub is_own: bool,
}

/// A reference once the job is counted.
#[derive(Debug, PartialEq)]
pub struct Updated {
    pub reference: Option<Reference>,
    pub has_changed: bool,
}

impl Incumbent {
    /// A reference stays fixed, except that it follows its own job when that is scored again with late news.
    fn with(self, job: &Job) -> Updated {
        if self.reference.is_some() && !self.is_own {
            return Updated { reference: self.reference, has_changed: false };
        }
        let named = self.reference.as_ref().is_some_and(|earlier| earlier.named);
        let is_good = job.tuned.is_none() && job.score.as_ref().is_some_and(Score::is_good);
        let reference = is_good.then(|| Reference { named, ..Reference::of(job) });
        Updated { has_changed: reference != self.reference, reference }
    }
}

/// Scores the job on its own. Gives the history within which to [`compare`] it, if it has one.
pub fn score_alone(job: &mut Job, site: &MetricSettings) -> Option<History> {
    metric::assign_cryogenic(job, site);
    job.score.insert(Score::alone(job, site)).history.clone()
}

/// Scores the job against the references of its app and of its partition, which it may itself become.
pub fn compare(job: &mut Job, history: &History, incumbents: [Incumbent; 2], site: &MetricSettings) -> [Updated; 2] {
    let [app, partition] = incumbents.map(|incumbent| incumbent.with(job));
    if let Some(app) = reference_in_force(history, app.reference.clone(), site) {
        let references = References { app, partition: partition.reference.clone() };
        job.score = job.score.take().map(|score| score.against(job, references, site));
    }
    [app, partition]
}

/// The figures in the site's settings win over any stored run.
pub fn reference_in_force(history: &History, stored: Option<Reference>, site: &MetricSettings) -> Option<Reference> {
    site.reference(history).or(stored)
}

/// How many of each partition's latest runs make the curve by which so many `jobs` are judged.
pub fn runs_to_judge(jobs: usize) -> usize {
    (jobs * RUNS_A_JOB).min(MAX_RUNS)
}

/// Notes what stopping at its RA would have saved the job, by its app's curve. False if nothing.
pub fn mark_overkill(job: &mut Job, digest: &Digest) -> bool {
    let wasted = Run::of(job).and_then(|run| Some(run.joules * digest.overkill(&job.partition, &run)?.saving));
    wasted.zip(job.score.as_mut()).map(|(joules, score)| score.mark_overkill(joules)).is_some()
}

/// Under today's settings, or under those that it was scored by.
pub fn belongs_to(job: &Job, app: &str, site: &MetricSettings) -> bool {
    let scored = job.score.as_ref().and_then(|score| score.history.as_ref());
    [site.history(job).as_ref(), scored].into_iter().flatten().any(|history| history.app == app)
}
