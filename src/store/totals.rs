//! Keeps `job_totals`, the sums of each account in each partition.

use std::mem;

use foldhash::HashMap;
use rusqlite::params;

use super::{JobKey, Result, Store, StoreError};
use crate::domain::energy::Sourced;
use crate::domain::job::Job;
use crate::domain::waste::Waste;

/// At about 200 bytes each.
const MAX_HELD: usize = 20_000;
const ADD: &str = "
    INSERT INTO job_totals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12) ON CONFLICT DO UPDATE SET
        jobs = jobs + ?3, unknown = unknown + ?4, metered_j = metered_j + ?5, inferred_j = inferred_j + ?6,
        assigned_j = assigned_j + ?7, longest = max(longest, ?8), failed_j = failed_j + ?9,
        idle_cores_j = idle_cores_j + ?10, idle_gpus_j = idle_gpus_j + ?11, overkill_j = overkill_j + ?12";
const TAKE: &str = "
    UPDATE job_totals AS sum SET
        jobs = sum.jobs - 1,
        unknown = sum.unknown - (old.metered_j IS NULL),
        metered_j = sum.metered_j - ifnull(old.metered_j, 0),
        inferred_j = sum.inferred_j - ifnull(old.inferred_j, 0),
        assigned_j = sum.assigned_j - ifnull(old.assigned_j, 0),
        failed_j = sum.failed_j - (old.marks & 1) * ifnull(old.metered_j + old.inferred_j + old.assigned_j, 0),
        idle_cores_j = sum.idle_cores_j - old.idle_cores_j,
        idle_gpus_j = sum.idle_gpus_j - old.idle_gpus_j,
        overkill_j = sum.overkill_j - old.overkill_j
    FROM jobs AS old WHERE old.key = ?1 AND (sum.partition, sum.account) = (old.partition, old.account)";

/// What is yet to be added to the table, by partition and account.
pub(super) type HeldTotals = HashMap<(String, String), Addition>;

#[derive(Debug, Default)]
pub(super) struct Addition {
    jobs: i64,
    unknown: i64,
    joules: Sourced<f64>,
    longest: i64,
    waste: Waste,
}

impl Addition {
    fn count(&mut self, job: &Job, waste: &Waste) {
        self.jobs += 1;
        self.unknown += i64::from(job.energy.is_none());
        self.joules += job.energy.as_ref().map(|energy| energy.joules).unwrap_or_default();
        self.longest = self.longest.max(job.start.zip(job.end).map_or(0, |(start, end)| end.0.saturating_sub(start.0)));
        self.waste = self.waste.plus(*waste);
    }
}

impl Store {
    /// Sums in memory the jobs that `work` adds, and writes each row once. The caller holds the transaction.
    pub(super) fn holding_totals<T, E: From<StoreError>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        struct Release<'a>(&'a Store);
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                self.0.held_totals.take();
            }
        }

        self.held_totals.borrow_mut().get_or_insert_default();
        let _release = Release(self);
        let outcome = work()?;
        self.write_held_totals()?;
        Ok(outcome)
    }

    pub(super) fn add_to_totals(&self, job: &Job, waste: &Waste) -> Result<()> {
        if let Some(held) = &mut *self.held_totals.borrow_mut() {
            held.entry((job.partition.clone(), job.account.clone())).or_default().count(job, waste);
            return if held.len() < MAX_HELD { Ok(()) } else { self.write_all(held) };
        }
        let mut addition = Addition::default();
        addition.count(job, waste);
        self.write_addition(&job.partition, &job.account, &addition)
    }

    pub(super) fn take_from_totals(&self, key: JobKey) -> Result<()> {
        self.write_held_totals()?;
        self.db.prepare_cached(TAKE)?.execute([key.0])?;
        Ok(())
    }

    /// Comes before any reading of the table.
    pub(super) fn write_held_totals(&self) -> Result<()> {
        self.held_totals.borrow_mut().as_mut().map_or(Ok(()), |held| self.write_all(held))
    }

    fn write_all(&self, held: &mut HeldTotals) -> Result<()> {
        mem::take(held).iter().try_for_each(|((partition, account), sum)| self.write_addition(partition, account, sum))
    }

    fn write_addition(&self, partition: &str, account: &str, addition: &Addition) -> Result<()> {
        let Addition { jobs, unknown, joules, longest, waste } = addition;
        self.db.prepare_cached(ADD)?.execute(params![
            partition,
            account,
            jobs,
            unknown,
            joules.metered,
            joules.inferred,
            joules.assigned,
            longest,
            waste.failed_j,
            waste.idle_cores_j,
            waste.idle_gpus_j,
            waste.overkill_j,
        ])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::job::JobEnergy;

    fn job(id: u32, metered: f64) -> Job {
        let energy = JobEnergy { joules: Sourced { metered, ..Sourced::default() }, ..JobEnergy::default() };
        Job { id, energy: Some(energy), ..Job::default() }
    }

    fn totals(store: &Store) -> Vec<(i64, f64)> {
        store.job_totals().unwrap().iter().map(|total| (total.jobs, total.joules.metered)).collect()
    }

    #[test]
    fn a_job_that_is_added_and_replaced_among_many_counts_once() {
        let store = Store::in_memory().unwrap();
        let work = || {
            let key = store.save_job(&job(1, 100.0))?;
            store.replace_job(key, &job(1, 30.0))?;
            store.save_job(&job(2, 4.0))
        };
        store.write_many(work).unwrap();
        assert_eq!(totals(&store), [(2, 34.0)]);
    }

    #[test]
    fn many_jobs_that_were_undone_leave_no_sum_behind() {
        let store = Store::in_memory().unwrap();
        let failed = store.write_many(|| {
            store.save_job(&job(1, 100.0))?;
            Err::<(), _>(anyhow::anyhow!("stop"))
        });
        assert!(failed.is_err());
        store.save_job(&job(2, 4.0)).unwrap();
        assert_eq!(totals(&store), [(1, 4.0)]);
    }
}
