//! The rows of `sratio jobs` for the jobs that have not ended.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{JobList, JobRow, Jobs, MAX_ROWS};
use crate::clock;
use crate::domain::job::Outcome;
use crate::domain::live::RunningJob;
use crate::domain::report::Citation;
use crate::domain::time::{Interval, Timestamp};
use crate::domain::workflow;
use crate::query::{Context, Query};
use crate::store::{Filter, Order};

/// [`Jobs`] of those that run now, which only the service's own process knows.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunningJobs(pub Jobs);

impl Query for RunningJobs {
    const NAME: &'static str = "running-jobs";
    type Answer = JobList;

    fn run(&self, context: &Context<'_>) -> anyhow::Result<JobList> {
        let (Jobs { since, until, filter, order, top }, now) = (&self.0, clock::now().wall);
        let (tree, config) = (context.store.tree_for(filter)?, context.config);
        let by_identity = Filter { app: None, workflow: None, project: None, ..filter.clone() };
        let mut running = context.running(|it| {
            let names = [("user", &it.user), ("account", &it.account), ("partition", &it.partition)];
            by_identity.admits(|column| Some(names.iter().find(|(name, _)| *name == column)?.1))
                && filter.admits_account(&tree, &it.account, it.start)
        })?;
        running.retain(|job| since.is_none_or(|since| since < now) && until.is_none_or(|until| job.start() < until));
        match order {
            Order::Energy => running.sort_by_cached_key(|job| Reverse(job.joules().total() as u64)),
            Order::End | Order::Waste => running.sort_by_cached_key(|job| Reverse((job.start(), job.id))),
        }
        let starts = running.iter().map(|job| job.earlier.as_ref().and_then(|it| it.start).unwrap_or(job.start()));
        let factors = context.store.factors(Interval::new(starts.min().unwrap_or(now), now).with_margin())?;

        let by_tags = Filter { user: None, account: None, partition: None, ..filter.clone() };
        let row = |running: &RunningJob| {
            let job = running.job(&config.tags.rules, now);
            let app = config.metric.app_of(&job.tags, &job.name);
            let names =
                [("app", app.as_deref()), ("workflow", workflow::run(&job)), ("project", job.tags.project.as_deref())];
            by_tags.admits(|column| names.iter().find(|(name, _)| *name == column)?.1).then_some(())?;
            let Citation { co2e_g, cost, .. } = Citation::of(&[&job], &factors);
            Some(JobRow {
                state: Some("RUNNING".into()),
                start: job.start.map(Timestamp::utc),
                seconds: Some(job.seconds),
                joules: Some(running.joules().total()),
                mean_watts: job.mean_watts(),
                cpu_use: running.cpu_use(),
                gpu_use: running.gpu_use(),
                memory_use: running.memory_use(),
                boundary: Some(running.boundary_so_far().to_string()),
                src: Some(running.joules().source()),
                partial: running.is_partial(),
                job: job.label,
                name: job.name,
                user: job.user,
                account: job.account,
                project: job.tags.project,
                partition: job.partition,
                app,
                co2e_g,
                cost,
                ..JobRow::default()
            })
        };
        let mut rows: Vec<_> = running.iter().filter_map(row).take(top.min(&MAX_ROWS) + 1).collect();
        let more = rows.len() > *top;
        rows.truncate(*top);
        Ok(JobList { more, restricted: context.viewer.jobs_hidden, ..JobList::priced(rows, &factors.used()) })
    }
}

impl JobList {
    /// Takes in the jobs that were running just before this list was made.
    pub fn add(&mut self, mut running: Self, query: &Jobs) {
        let ended = self.rows.iter().filter(|row| row.state.as_deref() != Some(Outcome::Requeued.state()));
        let ends: HashMap<_, _> = ended.rev().map(|row| (row.job.clone(), row.end.clone())).collect();
        running.rows.retain(|row| ends.get(&row.job).is_none_or(|end| *end <= row.start));
        // A running job's figures include its attempts before a requeue.
        let starts: HashSet<_> = running.rows.iter().map(|row| (row.job.clone(), row.start.clone())).collect();
        self.rows.retain(|row| !starts.contains(&(row.job.clone(), row.start.clone())));

        if self.currency.as_ref().zip(running.currency.as_ref()).is_some_and(|(one, other)| one != other) {
            running.rows.iter_mut().for_each(|row| row.cost = None);
        }
        self.currency = self.currency.take().or(running.currency);
        self.rows.splice(0..0, running.rows);
        let size = |row: &JobRow| match query.order {
            Order::End => 0.0,
            Order::Energy => row.joules.unwrap_or(-1.0),
            Order::Waste => row.wasted_j.unwrap_or(-1.0),
        };
        self.rows.sort_by(|one, other| size(other).total_cmp(&size(one)));
        self.more |= running.more || self.rows.len() > query.top;
        self.rows.truncate(query.top);
    }
}
