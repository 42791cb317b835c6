//! Finds each partition's metered whole-node jobs, from which its other jobs are estimated.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rusqlite::params;

use super::usage::{MAYBE_SHARED, PARTIAL, SAMPLE};
use super::{JobKey, Result, Store, StoreError};
use crate::config::Models;
use crate::domain::calibration::{Calibration, JobSample, rank};
use crate::domain::job::Job;
use crate::domain::model::Alone;

/// Only the latest of the database's jobs are searched.
const JOBS_SEARCHED: i64 = 1_000_000;
/// Far more than any cluster has.
pub(crate) const MAX_PARTITIONS: usize = 1000;
/// A job that the first release stored has no mark. It had whole nodes if Slurm's figure was not called shared, or if
/// its share was all of each node's meter.
const CANDIDATES: &str = "
    SELECT key, ifnull(id, 0), parent, task, EXISTS (SELECT 1 FROM job_parts WHERE key = jobs.key) FROM jobs
    WHERE key > ?2 AND partition = ?1 AND metered_j > 0 AND origin != 'runs-table' AND (marks & ?3 OR marks & ?4 = 0
        AND NOT EXISTS (SELECT 1 FROM job_parts WHERE key = jobs.key AND (job_j < meter_j * 0.999 OR rule = 'time')))";

/// Each partition's, read from the database when a job first needs it.
#[derive(Default)]
pub(crate) struct Calibrations {
    /// With whether the database's samples are in it.
    by_partition: HashMap<String, (Calibration, bool)>,
    good_until: Option<Instant>,
}

impl Calibrations {
    /// For samples that are not stored yet.
    pub fn of(&mut self, partition: &str) -> &mut Calibration {
        &mut self.by_partition.entry(partition.into()).or_default().0
    }

    /// Makes the estimated part of the job's energy anew, if it has one.
    pub fn estimate(&mut self, job: &mut Job, models: &mut Models<'_>, store: &Store) -> Result<()> {
        let Some(estimated) = job.energy.as_ref().and_then(|energy| energy.estimated.as_ref()) else { return Ok(()) };
        let model = models.of_node(&estimated.load.node);
        if self.by_partition.len() >= MAX_PARTITIONS && !self.by_partition.contains_key(&job.partition) {
            job.estimate(model, &mut Calibration::default());
            return Ok(());
        }
        let (calibration, is_read) = self.by_partition.entry(job.partition.clone()).or_default();
        if !*is_read {
            store.add_samples(&job.partition, calibration)?;
            *is_read = true;
        }
        job.estimate(model, calibration);
        Ok(())
    }

    /// For the service. A search takes longer in a large database, so it serves a second for each thousand jobs there.
    pub fn forget_if_old(&mut self, store: &Store) -> Result<()> {
        if self.good_until.is_none_or(|until| until <= Instant::now()) {
            let seconds = store.last_key()?.clamp(0, JOBS_SEARCHED).unsigned_abs() / 1000;
            *self = Self { good_until: Some(Instant::now() + Duration::from_secs(seconds)), ..Self::default() };
        }
        Ok(())
    }
}

impl Store {
    pub(super) fn last_key(&self) -> Result<i64> {
        Ok(self.db.prepare_cached("SELECT ifnull(max(key), 0) FROM jobs")?.query_row([], |row| row.get(0))?)
    }

    fn add_samples(&self, partition: &str, calibration: &mut Calibration) -> Result<()> {
        self.write_held_totals()?;
        let mut metered = self.db.prepare_cached("SELECT 1 FROM job_totals WHERE partition = ? AND metered_j > 0")?;
        if !metered.exists([partition])? {
            return Ok(());
        }
        let values = params![partition, self.last_key()? - JOBS_SEARCHED, SAMPLE, PARTIAL | MAYBE_SHARED];
        let read = |row: &rusqlite::Row<'_>| {
            let task = row.get::<_, Option<u32>>(2)?.zip(row.get(3)?);
            Ok((rank(row.get(1)?, task), JobKey(row.get(0)?), row.get::<_, bool>(4)?))
        };
        let mut found: Vec<_> =
            self.db.prepare_cached(CANDIDATES)?.query_map(values, read)?.collect::<Result<_, _>>()?;
        found.sort_unstable();
        for (rank, key, has_whole_meters) in found {
            if !calibration.has_room_for(rank) {
                break;
            }
            let mut job = match self.job(key) {
                Ok(Some(job)) => job,
                // One job that cannot be read must not keep others from being scored.
                Ok(None) | Err(StoreError::Job(_)) => continue,
                Err(other) => return Err(other),
            };
            if let Some(energy) = job.energy.as_mut().filter(|_| has_whole_meters) {
                energy.alone.get_or_insert(Alone::default());
            }
            JobSample::of(&job).into_iter().for_each(|sample| calibration.add(rank, sample));
        }
        Ok(())
    }
}
