//! What draws power now.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use anyhow::Context as _;
use serde::{Deserialize, Serialize, Serializer};

use super::{Context, Query};
use crate::clock;
use crate::domain::energy::{Boundary, Source};
use crate::domain::live::{Draw, RunningJob};
use crate::store::NodeNow;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Top {
    /// Of each list. None for all.
    pub rows: Option<usize>,
    /// Lists of names; an empty one takes any. They narrow only the jobs.
    pub users: BTreeSet<String>,
    pub accounts: BTreeSet<String>,
    pub partitions: BTreeSet<String>,
}

/// Both lists have the most watts first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Drawing<Jobs = Vec<JobNow>> {
    pub jobs: Jobs,
    pub nodes: Vec<NodePower>,
    /// Also of the rows that were left off.
    pub all_jobs: Sum,
    /// None for a caller who may not see nodes.
    pub all_nodes: Option<Sum>,
    /// Nodes that are not powered down, and from which there is no fresh figure.
    pub silent_nodes: Option<usize>,
    /// PrivateData hid other users' jobs.
    pub restricted: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sum {
    pub count: usize,
    pub watts: f64,
    #[serde(rename = "box")]
    pub boundary: Option<Boundary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobNow {
    /// As sacct prints it.
    pub job: String,
    pub name: String,
    pub user: String,
    pub account: String,
    pub partition: String,
    pub watts: Option<f64>,
    pub joules: f64,
    pub seconds: f64,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub src: Source,
    pub cpu_use: Option<f64>,
    pub gpu_use: Option<f64>,
    pub memory_use: Option<f64>,
    /// Its watts or joules may be too low.
    pub partial: bool,
    pub nodes_heard: u32,
    /// None until slurmdbd has said.
    pub nodes: Option<u32>,
    pub age_s: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodePower {
    pub node: String,
    pub watts: f64,
    #[serde(rename = "box")]
    pub boundary: Boundary,
    pub src: Source,
    /// None for a caller who may not see them all.
    pub jobs: Option<usize>,
    pub age_s: f64,
}

impl Query for Top {
    const NAME: &'static str = "top";
    type Answer = Drawing;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<Drawing> {
        self.list(context, |jobs| jobs.iter().map(JobNow::of).collect())
    }
}

/// Makes each job's row only as it is written, so that the service never holds them all.
#[derive(Default)]
pub(super) struct LazyJobs(pub Vec<RunningJob>);

impl Serialize for LazyJobs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(JobNow::of))
    }
}

impl Top {
    pub(super) fn list<Jobs: Default>(
        &self,
        context: &Context<'_>,
        rows_of: impl FnOnce(Vec<RunningJob>) -> Jobs,
    ) -> anyhow::Result<Drawing<Jobs>> {
        let board = context.store.board().context("only a cluster's service knows what runs now: leave out --db")?;
        let fits = |names: &BTreeSet<String>, name: &String| names.is_empty() || names.contains(name);
        let running = context.drawing(|job| {
            fits(&self.users, &job.user) && fits(&self.accounts, &job.account) && fits(&self.partitions, &job.partition)
        })?;
        let mut jobs = Vec::with_capacity(running.len());
        jobs.extend(running.into_iter().filter_map(|job| Some((job.watts()?, job))));
        let all_jobs = Sum::of(jobs.iter().map(|(watts, job)| (*watts, job.boundary())));
        let rows = self.rows.unwrap_or(usize::MAX);
        keep_first(&mut jobs, rows, |one, other| other.0.total_cmp(&one.0).then(one.1.id.cmp(&other.1.id)));
        let jobs = rows_of(context.with_earlier_attempts(jobs.into_iter().map(|(_, job)| job).collect())?);
        let restricted = context.viewer.jobs_hidden;
        if context.viewer.nodes_hidden {
            return Ok(Drawing { jobs, all_jobs, restricted, ..Drawing::default() });
        }

        let heard = board.nodes(clock::now().uptime);
        let silent_nodes = Some(board.cluster().nodes_on.saturating_sub(heard.len()));
        let row = |NodeNow { node, age, draw, jobs }| {
            let (Draw { watts, boundary, src }, jobs) = (draw?, (!restricted).then_some(jobs));
            Some(NodePower { node: node.to_string(), watts, boundary, src, jobs, age_s: age.as_secs_f64() })
        };
        let mut nodes: Vec<_> = heard.into_iter().filter_map(row).collect();
        let all_nodes = Some(Sum::of(nodes.iter().map(|node| (node.watts, node.boundary.clone()))));
        keep_first(&mut nodes, rows, |one, other| {
            other.watts.total_cmp(&one.watts).then_with(|| one.node.cmp(&other.node))
        });
        Ok(Drawing { jobs, nodes, all_jobs, all_nodes, silent_nodes, restricted })
    }
}

/// Sorts only what it keeps.
fn keep_first<T>(items: &mut Vec<T>, count: usize, order: impl Fn(&T, &T) -> Ordering) {
    if count < items.len() {
        items.select_nth_unstable_by(count, &order);
        items.truncate(count);
    }
    items.sort_unstable_by(order);
}

impl Sum {
    fn of(parts: impl Iterator<Item = (f64, Boundary)>) -> Self {
        parts.fold(Self::default(), |sum, (watts, boundary)| Self {
            count: sum.count + 1,
            watts: sum.watts + watts,
            boundary: Some(if sum.boundary.is_none_or(|all| all == boundary) { boundary } else { Boundary::MIXED }),
        })
    }
}

impl JobNow {
    pub(super) fn of(job: &RunningJob) -> Self {
        let (identity, joules) = (&job.identity, job.joules());
        Self {
            job: identity.label.clone(),
            name: identity.name.clone(),
            user: identity.user.clone(),
            account: identity.account.clone(),
            partition: identity.partition.clone(),
            watts: job.watts(),
            joules: joules.total(),
            seconds: job.seconds(),
            boundary: job.boundary_so_far(),
            src: joules.source(),
            cpu_use: job.cpu_use(),
            gpu_use: job.gpu_use(),
            memory_use: job.memory_use(),
            partial: job.is_partial(),
            nodes_heard: job.nodes_heard(),
            nodes: Some(identity.nodes).filter(|&nodes| nodes > 0),
            age_s: job.age_seconds(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rows_are_kept_in_order() {
        for count in 0..12 {
            let mut items = vec![7, 2, 9, 0, 4, 8, 1, 6, 3, 5];
            keep_first(&mut items, count, usize::cmp);
            assert_eq!(items, Vec::from_iter(0..count.min(10)));
        }
    }
}
