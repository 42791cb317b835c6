//! Reads what totals need of each job.

use std::collections::BTreeMap;

use rusqlite::types::ValueRef;
use rusqlite::{Row, params_from_iter};
use serde::{Deserialize, Serialize};

use super::{Result, Store};
use crate::domain::energy::Sourced;
use crate::domain::job::{Job, JobEnergy, Outcome};
use crate::domain::model::Sample;
use crate::domain::report::{By, Usage};
use crate::domain::time::{HalfHour, Interval, Timestamp};

const FAILED: i64 = 1;
pub(super) const PARTIAL: i64 = 2;
pub(super) const MAYBE_SHARED: i64 = 4;
/// Metered on whole nodes, so that other jobs can be estimated from it.
pub(super) const SAMPLE: i64 = 8;
const CALIBRATED: i64 = 16;

pub(super) fn marks(job: &Job) -> i64 {
    let (partial, maybe_shared) =
        job.energy.as_ref().map_or((false, false), |energy| (energy.partial, energy.maybe_shared));
    let failed = !matches!(job.outcome, Outcome::Completed | Outcome::Requeued);
    let (is_sample, calibrated) =
        (Sample::of(job).is_some(), job.energy.as_ref().and_then(JobEnergy::fitted).is_some());
    [(FAILED, failed), (PARTIAL, partial), (MAYBE_SHARED, maybe_shared), (SAMPLE, is_sample), (CALIBRATED, calibrated)]
        .into_iter()
        .filter_map(|(mark, is_set)| is_set.then_some(mark))
        .sum()
}

pub(super) fn pack(by_half_hour: &BTreeMap<HalfHour, f64>) -> Option<Vec<u8>> {
    let pairs = by_half_hour
        .iter()
        .flat_map(|(at, joules)| (at.0 as i32).to_le_bytes().into_iter().chain(joules.to_le_bytes()));
    (!by_half_hour.is_empty()).then(|| pairs.collect())
}

fn unpack(bytes: &[u8]) -> impl Iterator<Item = (HalfHour, f64)> {
    bytes.as_chunks().0.iter().map(|&[a, b, c, d, ref joules @ ..]: &[u8; 12]| {
        (HalfHour(i32::from_le_bytes([a, b, c, d]).into()), f64::from_le_bytes(*joules))
    })
}

/// Only jobs that match all that is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow: Option<String>,
}

impl Filter {
    /// Each column that it names, with the value wanted.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self { user, account, partition, app, workflow } = self;
        let all =
            [("user", user), ("account", account), ("partition", partition), ("app", app), ("workflow", workflow)];
        all.into_iter().filter_map(|(column, value)| Some((column, value.as_deref()?)))
    }
}

/// What goes into [`Usage::key`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Nothing,
    By(By),
    /// The owner and the app, with a line break between them.
    History,
}

/// Is given a job's user and account.
pub type Visibility<'a> = &'a dyn Fn(&str, &str) -> bool;

/// Which jobs to read, and what of them: each column costs time, a million times over.
pub struct Selection<'a> {
    pub window: Interval,
    pub filter: &'a Filter,
    pub key: Key,
    pub with_partition: bool,
    pub with_core_hours: bool,
    /// None lets all through.
    pub is_visible: Option<Visibility<'a>>,
}

/// The sums of one account in one partition.
pub struct JobTotal {
    pub partition: String,
    pub account: String,
    pub jobs: i64,
    pub unknown: i64,
    pub joules: Sourced<f64>,
}

impl Store {
    /// Visits at least the jobs that ran within the window.
    pub fn each_usage(&self, selection: &Selection<'_>, mut visit: impl FnMut(&Usage<'_>)) -> Result<()> {
        let (key, only) = match selection.key {
            Key::By(By::Array) => ("CAST(parent AS TEXT)", Some("task IS NOT NULL")),
            Key::By(By::Rule) => ("rule", Some("rule IS NOT NULL")),
            Key::By(By::Workflow) => ("workflow", Some("workflow IS NOT NULL")),
            Key::By(By::Account) => ("account", None),
            Key::By(By::User) => ("user", None),
            Key::By(By::App) => ("app", None),
            Key::By(By::Partition) => ("partition", None),
            Key::History => ("ifnull(owner, user) || char(10) || ifnull(app, '')", None),
            Key::By(By::Month | By::Day) | Key::Nothing => ("NULL", None),
        };
        let mut columns = vec![
            "start",
            "end",
            "metered_j",
            "inferred_j",
            "assigned_j",
            "booked_j",
            "overkill_j",
            "marks",
            "boundary",
            "half_hours",
            key,
        ];
        let mut also = |is_wanted: bool, names: &[&'static str]| {
            is_wanted.then_some(columns.len()).inspect(|_| columns.extend(names))
        };
        let partition = also(selection.with_partition, &["partition"]);
        let core_hours = also(selection.with_core_hours, &["core_hours"]);
        let ratio = also(selection.key == Key::By(By::App), &["cr", "owner", "unit"]);
        let viewed = also(selection.is_visible.is_some(), &["user", "account"]).zip(selection.is_visible);

        let matches = selection.filter.given().map(|(column, _)| format!("{column} = ?"));
        let conditions: Vec<_> =
            matches.chain(only.map(String::from)).chain([self.within(selection.window)?]).collect();
        let mut jobs =
            self.db.prepare(&format!("SELECT {} FROM jobs WHERE {}", columns.join(", "), conditions.join(" AND ")))?;
        let mut rows = jobs.query(params_from_iter(selection.filter.given().map(|(_, value)| value)))?;
        let mut by_half_hour = Vec::new();
        while let Some(row) = rows.next()? {
            let cell = |column| row.get_ref(column).unwrap_or(ValueRef::Null);
            let text = |column| cell(column).as_str().unwrap_or_default();
            let real = |column| cell(column).as_f64().ok();
            let time = |column| cell(column).as_i64().ok().map(Timestamp);
            if viewed.is_some_and(|(first, is_visible)| !is_visible(text(first), text(first + 1))) {
                continue;
            }
            by_half_hour.clear();
            by_half_hour.extend(unpack(cell(9).as_blob().unwrap_or_default()));
            let marks = cell(7).as_i64().unwrap_or(0);
            let others = || (real(3).unwrap_or(0.0), real(4).unwrap_or(0.0));
            visit(&Usage {
                key: text(10),
                partition: partition.map_or("", text),
                during: time(0).zip(time(1)).map(|(start, end)| Interval::new(start, end)),
                joules: real(2).zip(Some(others())).map(|(metered, (inferred, assigned))| Sourced {
                    metered,
                    inferred,
                    assigned,
                }),
                boundary: text(8),
                by_half_hour: &by_half_hour,
                booked_joules: real(5).unwrap_or(0.0),
                overkill_joules: real(6).unwrap_or(0.0),
                core_hours: core_hours.and_then(real).unwrap_or(0.0),
                failed: marks & FAILED != 0,
                partial: marks & PARTIAL != 0,
                maybe_shared: marks & MAYBE_SHARED != 0,
                calibrated: marks & CALIBRATED != 0,
                cr: ratio.and_then(|first| Some((real(first)?, text(first + 1), text(first + 2)))),
            });
        }
        Ok(())
    }

    /// A condition that the index on `end` can serve from both sides.
    fn within(&self, window: Interval) -> Result<String> {
        if window == Interval::ALWAYS {
            return Ok("true".into());
        }
        let Interval { start: Timestamp(since), end: Timestamp(until) } = window.with_margin();
        let longest: i64 = self.db.query_row("SELECT ifnull(max(longest), 0) FROM job_totals", [], |row| row.get(0))?;
        Ok(format!("end BETWEEN {since} AND {} AND start < {until}", until.saturating_add(longest)))
    }

    pub fn job_totals(&self) -> Result<Vec<JobTotal>> {
        let mut totals = self.db.prepare_cached("SELECT * FROM job_totals WHERE jobs > 0")?;
        let total = |row: &Row<'_>| {
            let joules = Sourced { metered: row.get(4)?, inferred: row.get(5)?, assigned: row.get(6)? };
            Ok(JobTotal {
                partition: row.get(0)?,
                account: row.get(1)?,
                jobs: row.get(2)?,
                unknown: row.get(3)?,
                joules,
            })
        };
        totals.query_and_then([], total)?.collect()
    }
}
