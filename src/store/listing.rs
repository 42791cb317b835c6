//! Reads jobs one by one, the latest or the largest first.

use std::cmp::Reverse;

use rusqlite::{OptionalExtension, params, params_from_iter};
use serde::{Deserialize, Serialize};

use super::usage::{FIGURES, Visibility, figures};
use super::{Filter, JobKey, Result, Store};
use crate::domain::job::Job;
use crate::domain::report::Usage;
use crate::domain::time::{Interval, Timestamp};

const EARLIER_RUNS: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    #[default]
    End,
    Energy,
    Waste,
}

pub struct Listing<'a> {
    pub window: Interval,
    pub filter: &'a Filter,
    pub order: Order,
    pub limit: usize,
    /// None lets all through.
    pub is_visible: Option<Visibility<'a>>,
}

/// What is kept for good of a job, beside its [`Usage`].
#[derive(Default)]
pub struct Labels {
    pub job: String,
    pub name: String,
    pub user: String,
    pub account: String,
    pub app: Option<String>,
    pub project: Option<String>,
    pub state: Option<String>,
    pub seconds: Option<f64>,
    pub cr: Option<f64>,
    pub cpu_use: Option<f64>,
    pub gpu_use: Option<f64>,
    pub memory_use: Option<f64>,
}

impl Store {
    /// The jobs that ran within the window, and the time that they span.
    pub(crate) fn listed(&self, listing: &Listing<'_>) -> Result<(Vec<JobKey>, Option<Interval>)> {
        const JOULES: &str = "(metered_j + inferred_j + assigned_j)";
        let (mut conditions, names) = listing.filter.conditions()?;
        conditions.push(self.within(listing.window)?);
        if listing.window != Interval::ALWAYS {
            conditions.push(format!("end >= {} AND start < {}", listing.window.start.0, listing.window.end.0));
        }
        let order = match listing.order {
            Order::End => "end".into(),
            Order::Energy => JOULES.into(),
            Order::Waste => format!("(marks & 1) * {JOULES} + overkill_j + idle_cores_j + idle_gpus_j"),
        };
        // With a limit SQLite sorts only the best so far.
        let limit =
            if listing.is_visible.is_some() || listing.filter.under.is_some() { -1 } else { listing.limit as i64 };
        let mut jobs = self.db.prepare(&format!(
            "SELECT key, user, account, start, end FROM jobs WHERE {} ORDER BY {order} DESC, key DESC LIMIT {limit}",
            conditions.join(" AND ")
        ))?;
        let mut rows = jobs.query(params_from_iter(names))?;
        let tree = self.tree_for(listing.filter)?;
        let (mut keys, mut span) = (Vec::new(), None::<Interval>);
        while keys.len() < listing.limit
            && let Some(row) = rows.next()?
        {
            let (key, user, account, start, end): (_, String, String, Option<i64>, Option<i64>) = row.try_into()?;
            if listing.is_visible.is_none_or(|is_visible| is_visible(&user, &account))
                && listing.filter.admits_account(&tree, &account, start.map(Timestamp))
            {
                keys.push(JobKey(key));
                let during = Interval::between(start.map(Timestamp), end.map(Timestamp));
                span = Some(span.map_or(during, |span| span.with(during)));
            }
        }
        Ok((keys, span))
    }

    pub(crate) fn with_figures<T>(&self, key: JobKey, make: impl FnOnce(&Usage<'_>, Labels) -> T) -> Result<T> {
        let mut labels = self.labels(key)?;
        let mut figures_of = self.db.prepare_cached(&format!(
            "SELECT {}, partition, user, account, app, project, cr, coalesce(parent || '_' || task, id || '', '') AS job
                FROM jobs WHERE key = ?",
            FIGURES.join(", ")
        ))?;
        Ok(figures_of.query_row([key.0], |row| {
            (labels.user, labels.account) = (row.get("user")?, row.get("account")?);
            (labels.app, labels.project) = (row.get("app")?, row.get("project")?);
            labels.cr = labels.cr.or(row.get("cr")?);
            if labels.job.is_empty() {
                labels.job = row.get("job")?;
            }
            let partition: String = row.get("partition")?;
            Ok(make(&Usage { partition: &partition, ..figures(row, &mut Vec::new()) }, labels))
        })?)
    }

    /// The CRs of the latest runs before this job that compare with it.
    pub(crate) fn earlier_ratios(&self, key: JobKey, job: &Job) -> Result<Vec<f64>> {
        let history = job.score.as_ref().and_then(|score| score.history.as_ref());
        let Some((history, energy)) = history.zip(job.energy.as_ref()) else { return Ok(Vec::new()) };
        let mut places = self.db.prepare_cached(
            "SELECT history, partition FROM places JOIN histories ON id = history WHERE (app, owner, unit) = (?, ?, ?)",
        )?;
        // A run with no date comes before all that have one.
        let dated = "run.end <= ?4 AND (run.end, run.key) < (?4, ?5)";
        let undated = "run.end IS NULL AND (?4 IS NOT NULL OR run.key < ?5)";
        let mut runs = Vec::<(Option<i64>, i64, f64)>::new();
        for place in places.query_map([&history.app, &history.owner, &history.unit], |row| row.try_into())? {
            let (history, partition): (i64, String) = place?;
            for when in [dated, undated] {
                let mut latest = self.db.prepare_cached(&format!(
                    "SELECT run.end, run.key, cr FROM evidence AS run CROSS JOIN jobs USING (key)
                        WHERE history = ?1 AND run.partition = ?2 AND run.boundary = ?3 AND cr > 0 AND {when}
                        ORDER BY run.end DESC, run.key DESC LIMIT {EARLIER_RUNS}"
                ))?;
                let values = params![history, partition, energy.boundary.as_str(), job.end.map(|end| end.0), key.0];
                for run in latest.query_map(values, |row| row.try_into())? {
                    runs.push(run?);
                }
            }
        }
        runs.sort_unstable_by_key(|&(end, key, _)| Reverse((end, key)));
        Ok(runs.into_iter().take(EARLIER_RUNS).map(|(.., cr)| cr).collect())
    }

    /// Version 1 has them only in a job's detail.
    fn labels(&self, key: JobKey) -> Result<Labels> {
        let mut stored = self.db.prepare_cached(
            "SELECT ifnull(job, ''), ifnull(name, ''), state, seconds, cr, cpu_use, gpu_use, memory_use
                FROM job_labels WHERE key = ?",
        )?;
        if let Some((job, name, state, seconds, cr, cpu_use, gpu_use, memory_use)) =
            stored.query_row([key.0], |row| row.try_into()).optional()?
        {
            return Ok(Labels { job, name, state, seconds, cr, cpu_use, gpu_use, memory_use, ..Labels::default() });
        }
        let of_detail = |Job { label, name, outcome, seconds, score, .. }| Labels {
            job: label,
            name,
            state: Some(outcome.state().into()),
            seconds: Some(seconds),
            cr: score.and_then(|score| score.cr),
            ..Labels::default()
        };
        Ok(self.job(key)?.map(of_detail).unwrap_or_default())
    }
}
