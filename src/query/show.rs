//! One job's score, with everything that went into it.

use anyhow::{Context as _, bail};
use serde::{Deserialize, Serialize};

use super::insight::Insight;
use super::top::JobNow;
use super::{Context, Query};
use crate::domain::curve::{AttemptStretch, Timeline};
use crate::domain::gpu_use;
use crate::domain::job::Job;
use crate::domain::receipt::Share;
use crate::domain::record;
use crate::domain::report::Citation;
use crate::domain::settlement::{Filed, Settled};
use crate::domain::time::{Interval, Timestamp};
use crate::store::{JobKey, Store};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Show {
    /// As sacct prints it.
    pub job: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    #[serde(flatten)]
    pub summary: Summary,
    /// None for a whole array or heterogeneous job, which has `members` instead, and for a running job.
    pub job: Option<Job>,
    #[serde(default)]
    pub running: Option<Running>,
    #[serde(flatten)]
    pub timeline: Timeline,
    /// Those that have ended. Empty for an imported job.
    pub attempts: Vec<ExplainedAttempt>,
    pub members: Vec<Summary>,
    #[serde(flatten)]
    pub citation: Citation,
    #[serde(flatten)]
    pub insight: Insight,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub cr: Option<f64>,
    pub joules: Option<f64>,
    /// From 0 to 1, over the time in which it was known.
    pub gpu_use: Option<f64>,
    /// The line in sacct.
    pub record: Option<String>,
    #[serde(default)]
    pub is_running: bool,
    /// The setting that was in force, or `mixed`.
    #[serde(default)]
    pub tune: Option<String>,
    /// Where the job would have run, had `part:auto` not placed it.
    #[serde(default)]
    pub moved_from: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExplainedAttempt {
    #[serde(flatten)]
    pub settled: Settled,
    pub nodes: Vec<NodePart>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodePart {
    pub node: String,
    pub joules: Option<f64>,
    /// As the node sent it, in microjoules.
    pub share: Option<Share>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    #[serde(flatten)]
    pub now: JobNow,
    /// Of this attempt.
    pub start: Timestamp,
    /// The joules and seconds are those of all of them.
    pub tries: u32,
    pub by_node: Vec<OnNode>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OnNode {
    pub node: String,
    pub watts: Option<f64>,
    pub joules: f64,
    /// None once the job has left the node.
    pub age_s: Option<f64>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Wanted {
    Id(u32),
    Task(u32, u32),
    Component(u32, u32),
}

impl Wanted {
    /// A step stands for its job.
    pub fn parse(text: &str) -> Option<Self> {
        let job = text.trim().split('.').next()?;
        Some(match (job.split_once('_'), job.split_once('+')) {
            (Some((array, task)), _) => Self::Task(array.parse().ok()?, task.parse().ok()?),
            (_, Some((leader, offset))) => Self::Component(leader.parse().ok()?, offset.parse().ok()?),
            _ => Self::Id(job.parse().ok()?),
        })
    }

    /// The job's own, or its family's.
    pub fn first_id(&self) -> u32 {
        let (Self::Id(id) | Self::Task(id, _) | Self::Component(id, _)) = *self;
        id
    }

    /// Whether it means this member of its family.
    pub fn names(&self, label: &str) -> bool {
        matches!(self, Self::Id(_)) || Self::parse(label).as_ref() == Some(self)
    }
}

impl Query for Show {
    const NAME: &'static str = "show";
    type Answer = Shown;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Shown> {
        let typed: String = self.job.chars().take(40).collect();
        let wanted = Wanted::parse(&self.job)
            .with_context(|| format!("{typed:?} is not a job id: write it as sacct does, such as 42, 100_2 or 57+1"))?;
        let store = context.store;
        let visible = |mut jobs: Vec<(JobKey, Job)>| {
            jobs.retain(|(_, job)| context.viewer.sees_job(&job.user, &job.account));
            jobs
        };
        let mut found = visible(match wanted {
            Wanted::Id(id) => store.jobs_with_id(id)?,
            Wanted::Task(array, task) => store.array_task(array, task)?,
            Wanted::Component(leader, offset) => {
                let label = format!("{leader}+{offset}");
                store.jobs_with_parent(leader)?.into_iter().filter(|(_, job)| job.label == label).collect()
            }
        });
        if let Wanted::Id(id) = wanted {
            let (family, newest) = (visible(store.jobs_with_parent(id)?), found.last().map(|(_, job)| job.start));
            if family.last().is_some_and(|(_, member)| Some(member.start) >= newest) {
                return whole(id, family.into_iter().map(|(_, job)| (summary(&job), job)).collect(), store);
            }
        }
        // The same words for a hidden job, whose existence is private too.
        let Some((key, job)) = found.pop() else {
            let id = wanted.first_id();
            if store.pruned_job(id)?.is_some_and(|(user, account)| context.viewer.sees_job(&user, &account)) {
                bail!(
                    "retention has dropped the detail of job {id}: it still counts in reports, and its record is in sacct"
                );
            }
            bail!(
                "no job {} is known: a job is scored a few seconds after its end, and one that never ran is not",
                typed.escape_debug()
            );
        };
        let attempts = attempts(key, &job, store)?;
        let stretches: Vec<_> = attempts.iter().map(stretch).collect();
        let timeline = job.energy.as_ref().map(|it| Timeline::of(&stretches, it.cryogenic_joules, it.joules.total()));
        Ok(Shown {
            citation: cite(&[&job], store)?,
            insight: Insight::of(key, &job, store)?,
            summary: summary(&job),
            timeline: timeline.unwrap_or_default(),
            attempts,
            job: Some(job),
            running: None,
            members: Vec::new(),
        })
    }
}

pub(super) fn attempts(key: JobKey, job: &Job, store: &Store) -> anyhow::Result<Vec<ExplainedAttempt>> {
    let mut receipts = store.receipts(job.id)?;
    receipts.sort_by_key(|filed| filed.key);
    let part = |key: &i64| {
        let Filed { receipt, .. } = &receipts[receipts.binary_search_by_key(key, |filed| filed.key).ok()?];
        let joules = receipt.share.as_ref().map(|share| share.tally.energy.total().joules());
        Some(NodePart { node: receipt.node.clone(), joules, share: receipt.share.clone() })
    };
    let explain =
        |settled: Settled| ExplainedAttempt { nodes: settled.receipts.iter().filter_map(part).collect(), settled };
    Ok(store.settlement(key)?.unwrap_or_default().attempts.into_iter().map(explain).collect())
}

pub(super) fn stretch(ExplainedAttempt { settled, nodes }: &ExplainedAttempt) -> AttemptStretch<'_> {
    let traces = nodes.iter().filter_map(|part| part.share.as_ref()?.trace());
    AttemptStretch::new(settled.start, settled.end, settled.joules.unwrap_or(0.0), traces)
}

pub(super) fn whole(id: u32, mut family: Vec<(Summary, Job)>, store: &Store) -> anyhow::Result<Shown> {
    family.sort_by_key(|(_, job)| (job.task(), job.id));
    let (members, jobs): (Vec<_>, Vec<_>) = family.into_iter().unzip();
    let joules = members.iter().filter_map(|member| member.joules).reduce(|sum, joules| sum + joules);
    let gpu_use = gpu_use::sum(jobs.iter().filter_map(|job| job.energy.as_ref()?.gpus)).and_then(|all| all.mean());
    let is_running = members.iter().any(|member| member.is_running);
    let ended = jobs.iter().zip(&members).filter(|(_, member)| !member.is_running).map(|(job, _)| job);
    Ok(Shown {
        citation: cite(&jobs.iter().collect::<Vec<_>>(), store)?,
        insight: Insight::of_all(&jobs, ended),
        summary: Summary { id: id.to_string(), joules, gpu_use, is_running, ..Summary::default() },
        job: None,
        running: None,
        timeline: Timeline::default(),
        attempts: Vec::new(),
        members,
    })
}

pub(super) fn cite(jobs: &[&Job], store: &Store) -> anyhow::Result<Citation> {
    let times = jobs.iter().map(|job| job.during().map_or(Interval::ALWAYS, Interval::with_margin));
    Ok(Citation::of(jobs, &store.factors(times.reduce(Interval::with).unwrap_or(Interval::ALWAYS))?))
}

pub(super) fn summary(job: &Job) -> Summary {
    Summary {
        id: job.label.clone(),
        cr: job.score.as_ref().and_then(|score| score.cr),
        joules: job.energy.as_ref().map(|energy| energy.joules.total()),
        gpu_use: job.gpu_use(),
        record: record::line(job),
        is_running: false,
        tune: job.tuned.map(|tuned| tuned.to_string()),
        moved_from: job.moved_from.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_sacct_prints_them() {
        let read = ["42", " 42.batch ", "100_2.0", "57+1"].map(|text| Wanted::parse(text).unwrap());
        assert_eq!(read, [Wanted::Id(42), Wanted::Id(42), Wanted::Task(100, 2), Wanted::Component(57, 1)]);
        assert!(["", "-1", "4294967296", "100_[1-3]", "1;DROP"].into_iter().all(|text| Wanted::parse(text).is_none()));
    }
}
