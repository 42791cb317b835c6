//! Saves and loads whole jobs.

use rusqlite::{OptionalExtension, Params, Row, params};
use serde::{Deserialize, Serialize};

use super::{Result, Store, StoreError};
use crate::domain::job::{Job, Origin};

/// A stored job's own number, which stays the same when the job is saved again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey(pub i64);

impl Store {
    /// Stores a job, over the one with the same `id` and `start`. A run with no id is always added.
    pub fn save_job(&self, job: &Job) -> Result<JobKey> {
        self.write(|| {
            let mut same = self.db.prepare_cached("SELECT key FROM jobs WHERE id = ?1 AND start = ?2")?;
            let key = same.query_row(params![job.id, job.start.map(|at| at.0)], |row| row.get(0)).optional()?;
            self.put_job(key.map(JobKey), job)
        })
    }

    /// Stores a job over the one that was loaded under `key`.
    pub fn replace_job(&self, key: JobKey, job: &Job) -> Result<()> {
        self.write(|| self.put_job(Some(key), job).map(drop))
    }

    /// None also where retention has dropped the job's detail.
    pub fn job(&self, key: JobKey) -> Result<Option<Job>> {
        Ok(self.jobs_where("key = ?1", [key.0])?.pop().map(|(_, job)| job))
    }

    /// The jobs that have had this raw id, oldest first.
    pub fn jobs_with_id(&self, id: u32) -> Result<Vec<(JobKey, Job)>> {
        self.jobs_where("id = ?1 ORDER BY start", [id])
    }

    /// The tasks of an array or the components of a heterogeneous job, oldest first.
    pub fn jobs_with_parent(&self, id: u32) -> Result<Vec<(JobKey, Job)>> {
        self.jobs_where("parent = ?1 ORDER BY start, id", [id])
    }

    /// Streams every job in the order of their ends, after the undated ones in the order of their import.
    pub fn each_job<E: From<StoreError>>(&self, mut visit: impl FnMut(JobKey, Job) -> Result<(), E>) -> Result<(), E> {
        let sql = "SELECT key, job FROM jobs JOIN job_details USING (key) ORDER BY end, key";
        let mut statement = self.db.prepare(sql).map_err(StoreError::from)?;
        for row in statement.query_and_then([], keyed_job).map_err(StoreError::from)? {
            let (key, job) = row?;
            visit(key, job)?;
        }
        Ok(())
    }

    pub(super) fn jobs_where(&self, condition: &str, values: impl Params) -> Result<Vec<(JobKey, Job)>> {
        let sql = format!("SELECT key, job FROM jobs JOIN job_details USING (key) WHERE {condition}");
        self.db.prepare_cached(&sql)?.query_and_then(values, keyed_job)?.collect()
    }

    fn put_job(&self, key: Option<JobKey>, job: &Job) -> Result<JobKey> {
        let origin = match job.origin {
            Origin::Service => "service",
            Origin::Sacct => "sacct",
            Origin::RunsTable => "runs-table",
        };
        let parent = job.label.split_once(['_', '+']).and_then(|(parent, _)| parent.parse::<u32>().ok());
        let mut totals = self.db.prepare_cached("REPLACE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        totals.execute(params![
            key.map(|key| key.0),
            origin,
            (job.id != 0).then_some(job.id),
            parent,
            job.start.map(|at| at.0),
            job.end.map(|at| at.0),
            job.user,
            job.account,
            job.partition,
        ])?;
        let key = self.db.last_insert_rowid();
        let mut details = self.db.prepare_cached("REPLACE INTO job_details VALUES (?, ?)")?;
        details.execute(params![key, serde_json::to_string(job)?])?;
        Ok(JobKey(key))
    }
}

fn keyed_job(row: &Row<'_>) -> Result<(JobKey, Job)> {
    Ok((JobKey(row.get(0)?), serde_json::from_str(&row.get::<_, String>(1)?)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::time::Timestamp;

    fn job(id: u32, start: i64) -> Job {
        Job { id, label: format!("7_{id}"), start: Some(Timestamp::from_seconds(start)), ..Job::default() }
    }

    #[test]
    fn saving_again_replaces_and_a_reused_id_adds() {
        let store = Store::in_memory().unwrap();
        let key = store.save_job(&job(8, 100)).unwrap();
        let again = Job { tries: 2, ..job(8, 100) };
        assert_eq!(store.save_job(&again).unwrap(), key);
        store.save_job(&job(8, 9_000_000)).unwrap();
        assert_eq!(store.job(key).unwrap(), Some(again));
        assert_eq!(store.jobs_with_id(8).unwrap().len(), 2);
        assert_eq!(store.jobs_with_parent(7).unwrap().len(), 2);
    }

    #[test]
    fn a_failed_transaction_leaves_nothing() {
        let store = Store::in_memory().unwrap();
        let failed = store.write(|| {
            store.save_job(&job(8, 100))?;
            Err::<(), _>(anyhow::anyhow!("stop"))
        });
        assert!(failed.is_err());
        assert_eq!(store.jobs_with_id(8).unwrap(), []);
    }
}
