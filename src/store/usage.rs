//! Reads what totals need of each job.

use std::collections::BTreeMap;

use rusqlite::Row;
use rusqlite::types::ValueRef;

use super::{Filter, Result, Store};
use crate::domain::calibration::JobSample;
use crate::domain::energy::Sourced;
use crate::domain::job::{Job, JobEnergy};
use crate::domain::report::{By, Usage};
use crate::domain::time::{HalfHour, Interval, Timestamp};
use crate::domain::waste::Waste;

const FAILED: i64 = 1;
pub(super) const PARTIAL: i64 = 2;
pub(super) const MAYBE_SHARED: i64 = 4;
/// Metered on whole nodes, so that other jobs can be estimated from it.
pub(super) const SAMPLE: i64 = 8;
const CALIBRATED: i64 = 16;
/// The job had its nodes to itself.
pub(super) const ALONE: i64 = 32;

pub(super) fn marks(job: &Job) -> i64 {
    let (partial, maybe_shared) =
        job.energy.as_ref().map_or((false, false), |energy| (energy.partial, energy.maybe_shared));
    let failed = job.outcome.is_unfinished();
    let (is_sample, calibrated) =
        (JobSample::of(job).is_some(), job.energy.as_ref().and_then(JobEnergy::fitted).is_some());
    let is_alone = job.energy.as_ref().and_then(|energy| energy.alone).is_some_and(|alone| !alone.presumed);
    [(FAILED, failed), (PARTIAL, partial), (MAYBE_SHARED, maybe_shared), (SAMPLE, is_sample), (CALIBRATED, calibrated)]
        .into_iter()
        .chain([(ALONE, is_alone)])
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

/// The columns that every reader of usage begins with.
pub(super) const FIGURES: [&str; 12] = [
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
    "idle_cores_j",
    "idle_gpus_j",
];

/// Of a row that begins with [`FIGURES`]. `by_half_hour` is only room, which is kept between rows.
#[inline]
pub(super) fn figures<'a>(row: &'a Row<'_>, by_half_hour: &'a mut Vec<(HalfHour, f64)>) -> Usage<'a> {
    let cell = |column| row.get_ref(column).unwrap_or(ValueRef::Null);
    let joules = |column| cell(column).as_f64().unwrap_or(0.0);
    let time = |column| cell(column).as_i64().ok().map(Timestamp);
    by_half_hour.clear();
    by_half_hour.extend(unpack(cell(9).as_blob().unwrap_or_default()));
    let marks = cell(7).as_i64().unwrap_or(0);
    Usage {
        during: time(0).zip(time(1)).map(|(start, end)| Interval::new(start, end)),
        joules: cell(2).as_f64().ok().map(|metered| Sourced { metered, inferred: joules(3), assigned: joules(4) }),
        boundary: cell(8).as_str().unwrap_or_default(),
        by_half_hour,
        booked_joules: joules(5),
        overkill_joules: joules(6),
        idle_core_joules: joules(10),
        idle_gpu_joules: joules(11),
        failed: marks & FAILED != 0,
        partial: marks & PARTIAL != 0,
        maybe_shared: marks & MAYBE_SHARED != 0,
        calibrated: marks & CALIBRATED != 0,
        ..Usage::default()
    }
}

/// What goes into [`Usage::key`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Nothing,
    By(By),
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
    pub waste: Waste,
}

impl Store {
    /// A condition that the index on `end` can serve from both sides.
    pub(super) fn within(&self, window: Interval) -> Result<String> {
        if window == Interval::ALWAYS {
            return Ok("true".into());
        }
        let Interval { start: Timestamp(since), end: Timestamp(until) } = window.with_margin();
        self.write_held_totals()?;
        let longest: i64 = self.db.query_row("SELECT ifnull(max(longest), 0) FROM job_totals", [], |row| row.get(0))?;
        Ok(format!("end BETWEEN {since} AND {} AND start < {until}", until.saturating_add(longest)))
    }

    pub fn job_totals(&self) -> Result<Vec<JobTotal>> {
        self.write_held_totals()?;
        let mut totals = self.db.prepare_cached("SELECT * FROM job_totals WHERE jobs > 0")?;
        let total = |row: &Row<'_>| {
            let joules = Sourced { metered: row.get(4)?, inferred: row.get(5)?, assigned: row.get(6)? };
            Ok(JobTotal {
                partition: row.get(0)?,
                account: row.get(1)?,
                jobs: row.get(2)?,
                unknown: row.get(3)?,
                joules,
                waste: Waste {
                    failed_j: row.get("failed_j")?,
                    overkill_j: row.get("overkill_j")?,
                    idle_cores_j: row.get("idle_cores_j")?,
                    idle_gpus_j: row.get("idle_gpus_j")?,
                },
            })
        };
        totals.query_and_then([], total)?.collect()
    }
}
