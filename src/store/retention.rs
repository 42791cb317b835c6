//! Drops old detail: receipts, whole jobs and each node's half-hours. Everything that a report reads stays.

use rusqlite::{OptionalExtension, params};

use super::{Result, Store};
use crate::domain::time::{Interval, Timestamp};

/// Few enough that the service never waits long for the database.
const AT_ONCE: usize = 1000;
/// The mark before which nodes' half-hours may be gone.
pub(super) const PRUNED: &str = "pruned";

/// One pass over the old detail, made in small steps.
#[derive(Debug)]
pub struct Pruning {
    before: Timestamp,
    reached: Timestamp,
    pub jobs: usize,
    pub node_periods: usize,
}

/// A step of a pass: the key, id and end of each job to drop. Finding it only reads.
pub struct Batch(Vec<(i64, Option<u32>, i64)>);

impl Pruning {
    pub fn before(before: Timestamp) -> Self {
        Self { before, reached: Interval::ALWAYS.start, jobs: 0, node_periods: 0 }
    }

    /// A site's own benchmarks, from runs tables, are kept.
    pub fn next_batch(&self, store: &Store) -> Result<Batch> {
        let mut old = store.db.prepare_cached(
            "SELECT key, id, end FROM jobs WHERE end >= ? AND end < ?
                AND EXISTS (SELECT 1 FROM job_details WHERE key = jobs.key) AND origin != 'runs-table' ORDER BY end LIMIT ?",
        )?;
        let jobs = old.query_map([self.reached.0, self.before.0, AT_ONCE as i64], |row| row.try_into())?;
        Ok(Batch(jobs.collect::<rusqlite::Result<_>>()?))
    }

    /// False once the pass is over.
    pub fn drop_batch(&mut self, Batch(jobs): &Batch, store: &Store) -> Result<bool> {
        let periods = store.write(|| {
            for &(key, id, end) in jobs {
                store.db.prepare_cached("DELETE FROM job_details WHERE key = ?")?.execute([key])?;
                store.db.prepare_cached("DELETE FROM settlements WHERE key = ?")?.execute([key])?;
                store.db.prepare_cached("DELETE FROM job_parts WHERE key = ?")?.execute([key])?;
                // Slurm's end is a whole second, and a node that no step reached hears of the job only after it.
                let mut receipts = store.db.prepare_cached("DELETE FROM receipts WHERE job = ? AND opened <= ?")?;
                receipts.execute(params![id, Timestamp(end).plus_seconds(600.0).0])?;
            }
            store.set_mark(PRUNED, store.mark(PRUNED)?.map_or(self.before, |mark| mark.max(self.before)))?;
            let mut periods = store.db.prepare_cached(
                "DELETE FROM node_periods WHERE (half_hour, node, ledger) IN
                    (SELECT half_hour, node, ledger FROM node_periods WHERE half_hour < ? LIMIT ?)",
            )?;
            Ok::<_, super::StoreError>(periods.execute([self.before.half_hour().0, AT_ONCE as i64])?)
        })?;
        self.jobs += jobs.len();
        self.node_periods += periods;
        self.reached = jobs.last().map_or(self.before, |&(.., end)| Timestamp(end));
        Ok(jobs.len() == AT_ONCE || periods == AT_ONCE)
    }
}

impl Store {
    /// The user and account of the latest job with this id, or in this array, whose detail has been dropped.
    pub fn pruned_job(&self, id: u32) -> Result<Option<(String, String)>> {
        let mut latest = self.db.prepare_cached(
            "SELECT user, account FROM jobs WHERE (id = ?1 OR parent = ?1)
                AND NOT EXISTS (SELECT 1 FROM job_details WHERE key = jobs.key) ORDER BY +end DESC",
        )?;
        Ok(latest.query_row([id], |row| row.try_into()).optional()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::energy::Microjoules;
    use crate::domain::job::Job;
    use crate::domain::receipt::{Accounts, Balance, Message, Receipt};
    use crate::domain::time::HalfHour;

    #[test]
    fn old_detail_goes_and_a_repeated_balance_is_not_counted_again() {
        let store = Store::in_memory().unwrap();
        let [old, horizon, new] = [1000, 100_000, 200_000].map(Timestamp::from_seconds);
        let periods = [(HalfHour(0), Accounts { idle: Microjoules(5), ..Accounts::default() })].into();
        let balance = Message::Balance(Box::new(Balance { node: "n1".into(), periods, ..Balance::default() }));
        store.take(&balance, old).unwrap();
        for at in [old, new] {
            store.save_job(&Job { id: 7, start: Some(at), end: Some(at), ..Job::default() }).unwrap();
            store.take(&Message::Receipt(Box::new(Receipt { job: 7, opened: at, ..Receipt::default() })), at).unwrap();
        }
        let books = store.cluster_periods(Interval::ALWAYS).unwrap();

        let mut pruning = Pruning::before(horizon);
        while pruning.drop_batch(&pruning.next_batch(&store).unwrap(), &store).unwrap() {}
        store.take(&balance, new).unwrap();

        assert_eq!((pruning.jobs, pruning.node_periods), (1, 1));
        assert_eq!((store.jobs_with_id(7).unwrap().len(), store.receipt_count(7).unwrap()), (1, 1));
        assert_eq!(store.cluster_periods(Interval::ALWAYS).unwrap(), books);
        assert_eq!(store.job_totals().unwrap()[0].jobs, 2);
    }
}
