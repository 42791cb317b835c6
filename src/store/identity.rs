//! Tells whether a job is in the database already, so that none is counted twice.

use rusqlite::{OptionalExtension, Row, params};

use super::{JobKey, Result, Store};
use crate::domain::job::{Job, Origin};
use crate::domain::time::{Interval, Timestamp};

/// Slurm's times are whole seconds, and a node's own differ from them by a little.
const SLACK_SECONDS: f64 = 2.0;
const ZONE_STEP_SECONDS: f64 = 900.0;
/// Less than a day, which is how far apart the runs of a daily job lie.
const MAX_ZONE_SECONDS: f64 = 23.0 * 3600.0;
/// The most that sacct changes a figure by shortening it, as in `1.25K`.
const ROUNDING: f64 = 0.005;
const SELECT: &str = "SELECT key, origin = 'service', start, end,
    iif(origin = 'sacct' AND inferred_j + assigned_j = 0, metered_j, NULL) FROM jobs WHERE";

/// A stored job with the same id, or the same place in an array, as another.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub key: JobKey,
    pub origin: Origin,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Only of an imported job whose energy is all metered.
    dumped_joules: Option<f64>,
}

impl Stored {
    pub fn overlaps(&self, during: Interval) -> bool {
        Interval::new(self.start, self.end).overlap(during).is_some()
    }

    /// The same times but for a time zone, which a dump does not state and an import may have got wrong.
    pub fn is_shifted(&self, job: &Job) -> bool {
        job.start.zip(job.end).is_some_and(|(start, end)| {
            let shifts = [start.seconds_since(self.start), end.seconds_since(self.end)];
            let zone = (shifts[0] / ZONE_STEP_SECONDS).round() * ZONE_STEP_SECONDS;
            zone.abs() <= MAX_ZONE_SECONDS && shifts.iter().all(|shift| (shift - zone).abs() <= SLACK_SECONDS)
        })
    }

    /// Attempts that run to their time limit, and the runs of a scrontab job, can have shifted times too.
    fn has_other_energy(&self, job: &Job) -> bool {
        let joules = job.energy.as_ref().filter(|_| job.origin == Origin::Sacct).map(|energy| energy.joules);
        let metered = joules.filter(|joules| joules.metered == joules.total()).map(|joules| joules.metered);
        metered.zip(self.dumped_joules).is_some_and(|(one, other)| (one - other).abs() > one * ROUNDING)
    }

    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let time = |column| Ok::<_, rusqlite::Error>(Timestamp(row.get::<_, Option<_>>(column)?.unwrap_or_default()));
        let origin = if row.get(1)? { Origin::Service } else { Origin::Sacct };
        Ok(Self { key: JobKey(row.get(0)?), origin, start: time(2)?, end: time(3)?, dumped_joules: row.get(4)? })
    }
}

impl Store {
    /// The stored job that `job` is another account of. The service knows its own jobs by their exact start.
    pub fn stored_as(&self, job: &Job) -> Result<Option<Stored>> {
        // The runs of a scrontab entry share an id, and are too many to read for each of them.
        let mut exact = self.db.prepare_cached(&format!("{SELECT} id = ?1 AND start = ?2"))?;
        if let Some(stored) = exact.query_row(params![job.id, job.start.map(|at| at.0)], Stored::read).optional()? {
            return Ok(Some(stored));
        }
        let parts = self.stored_parts(job)?;
        Ok(parts.iter().find(|stored| Some(stored.start) == job.start).or(parts.first()).copied())
    }

    /// More than one where the attempts of a requeued job came in separate dumps.
    pub fn stored_parts(&self, job: &Job) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        if job.id != 0 {
            let mut by_id = self.db.prepare_cached(&format!("{SELECT} id = ?1"))?;
            found.extend(by_id.query_map([job.id], Stored::read)?);
        }
        // A dump without JobIDRaw knows a task only by its place in the array.
        if let Some((array, task)) = job.array().zip(job.task()) {
            let mut by_place = self.db.prepare_cached(&format!("{SELECT} parent = ?1 AND task = ?2"))?;
            found.extend(by_place.query_map(params![array, task], Stored::read)?);
        }
        let mut found = found.into_iter().collect::<rusqlite::Result<Vec<_>>>()?;
        found.sort_by_key(|stored| stored.key);
        found.dedup_by_key(|stored| stored.key);
        found.retain(|stored| {
            let is_dumped = stored.origin == Origin::Sacct || job.origin == Origin::Sacct;
            let is_alike = job.during().is_some_and(|during| stored.overlaps(during))
                || (stored.is_shifted(job) && !stored.has_other_energy(job));
            Some(stored.start) == job.start || (is_dumped && is_alike)
        });
        Ok(found)
    }

    /// Notes the `copy`th row with these values in a runs table. False if an earlier table had as many.
    pub fn claim_run(&self, fingerprint: &[u8], copy: u32) -> Result<bool> {
        let mut claim = self.db.prepare_cached("INSERT OR IGNORE INTO imported_runs VALUES (?, ?)")?;
        Ok(claim.execute(params![fingerprint, copy])? == 1)
    }
}
