//! Saves and loads whole jobs.

use rusqlite::{Params, Row, params};
use serde::{Deserialize, Serialize};

use super::{Result, Store, StoreError, usage};
use crate::domain::energy::Rule;
use crate::domain::job::{Job, JobEnergy, Origin};
use crate::domain::waste::Waste;
use crate::domain::workflow;
use crate::stored;

/// A stored job's own number, which stays the same when the job is saved again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey(pub i64);

impl Store {
    /// Stores a job, over the one that it is [`Store::stored_as`]. A run of a runs table is always added.
    pub fn save_job(&self, job: &Job) -> Result<JobKey> {
        self.write(|| self.put_job(self.stored_as(job)?.map(|stored| stored.key), job))
    }

    /// Stores a job over the one that was loaded under `key`.
    pub fn replace_job(&self, key: JobKey, job: &Job) -> Result<()> {
        self.write(|| self.put_job(Some(key), job).map(drop))
    }

    /// Takes a job out of every table and total. The caller holds the transaction.
    pub(super) fn remove_job(&self, key: JobKey) -> Result<()> {
        self.take_from_totals(key)?;
        self.forget_evidence(key)?;
        for table in ["jobs", "job_labels", "job_details", "job_parts", "settlements"] {
            self.db.execute(&format!("DELETE FROM {table} WHERE key = ?1"), [key.0])?;
        }
        Ok(())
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

    /// The jobs that have had this place in an array, oldest first.
    pub fn array_task(&self, array: u32, task: u32) -> Result<Vec<(JobKey, Job)>> {
        self.jobs_where("parent = ?1 AND task = ?2 ORDER BY start", [array, task])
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

    /// Stores a job under `key`, or as a new one. The caller holds the transaction.
    pub(super) fn put_job(&self, key: Option<JobKey>, job: &Job) -> Result<JobKey> {
        if let Some(key) = key {
            self.take_from_totals(key)?;
        }
        // A REPLACE first copies each page that it touches to a journal of its own.
        let verb = if key.is_some() { "REPLACE" } else { "INSERT" };
        let waste = Waste::of(job).unwrap_or_default();
        let key = self.put_figures(verb, key, job, &waste)?;
        self.add_to_totals(job, &waste)?;
        let mut details = self.db.prepare_cached(&[verb, " INTO job_details VALUES (?, ?)"].concat())?;
        details.execute(params![key.0, stored::job::pack(job).map_err(|cause| StoreError::Job(cause.to_string()))?])?;
        self.put_labels(verb, key, job)?;
        Ok(key)
    }

    fn put_figures(&self, verb: &str, key: Option<JobKey>, job: &Job, waste: &Waste) -> Result<JobKey> {
        let origin = match job.origin {
            Origin::Service => "service",
            Origin::Sacct => "sacct",
            Origin::RunsTable => "runs-table",
        };
        let (energy, score) = (job.energy.as_ref(), job.score.as_ref());
        let history = score.and_then(|score| score.history.as_ref());
        let is_booked =
            |energy: &&JobEnergy| job.origin == Origin::Service && (energy.rule != Rule::Slurm || energy.in_ledgers);
        let into = " INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
            ?, ?, ?)";
        let mut figures = self.db.prepare_cached(&[verb, into].concat())?;
        figures.execute(params![
            key.map(|key| key.0),
            job.start.map(|at| at.0),
            job.end.map(|at| at.0),
            energy.map(|energy| energy.joules.metered),
            energy.map(|energy| energy.joules.inferred),
            energy.map(|energy| energy.joules.assigned),
            energy.filter(is_booked).map_or(0.0, JobEnergy::booked_joules),
            waste.overkill_j,
            usage::marks(job),
            energy.map_or("", |energy| energy.boundary.as_str()),
            energy.and_then(|energy| usage::pack(&energy.by_half_hour)),
            f64::from(job.cores) * job.seconds / 3600.0,
            job.user,
            job.account,
            job.partition,
            history.map(|history| &history.app),
            history.map(|history| &history.owner),
            history.map(|history| &history.unit),
            history.and(score).and_then(|score| score.cr),
            workflow::run(job),
            workflow::rule(job),
            origin,
            (job.id != 0).then_some(job.id),
            job.label.split_once(['_', '+']).and_then(|(parent, _)| parent.parse::<u32>().ok()),
            job.task(),
            waste.idle_cores_j,
            waste.idle_gpus_j,
            job.tags.project,
            Some(&job.node_list).filter(|list| !list.is_empty()),
            job.node_seconds,
            job.tuned.and_then(|tuned| tuned.asked).map(String::from),
            job.tuned.map(|tuned| tuned.to_string()),
            job.moved_from,
        ])?;
        Ok(JobKey(self.db.last_insert_rowid()))
    }
}

fn keyed_job(row: &Row<'_>) -> Result<(JobKey, Job)> {
    let job = stored::job::unpack(&row.get::<_, Vec<u8>>(1)?).map_err(|cause| StoreError::Job(cause.to_string()))?;
    Ok((JobKey(row.get(0)?), job))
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
