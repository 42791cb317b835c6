//! Receipts, and the settlements that tie them to jobs.

use rusqlite::{OptionalExtension, params};

use super::{JobKey, Queue, Result, Store};
use crate::domain::receipt::{Message, Receipt};
use crate::domain::settlement::{Filed, Settlement};
use crate::domain::time::Timestamp;
use crate::stored::{self, database};

impl Store {
    /// Stores a node's message and queues the job that it concerns. A repeated one changes nothing.
    pub fn take(&self, message: &Message, now: Timestamp) -> Result<()> {
        self.write(|| match message {
            Message::Receipt(receipt) => self.take_receipt(receipt, now),
            Message::Balance(balance) => self.take_balance(balance, now),
        })
    }

    pub fn receipt_count(&self, id: u32) -> Result<u32> {
        Ok(self.db.prepare_cached("SELECT count(*) FROM receipts WHERE job = ?1")?.query_row([id], |row| row.get(0))?)
    }

    pub(crate) fn has_any_receipt(&self) -> Result<bool> {
        Ok(self.db.prepare_cached("SELECT 1 FROM receipts")?.exists([])?)
    }

    /// Of every job that has had this id.
    pub fn receipts(&self, id: u32) -> Result<Vec<Filed>> {
        self.receipts_since(id, None)
    }

    pub(crate) fn receipts_since(&self, id: u32, opened: Option<Timestamp>) -> Result<Vec<Filed>> {
        let mut all = self.db.prepare_cached("SELECT key, body FROM receipts WHERE job = ?1 AND opened >= ?2")?;
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Filed {
                key: row.get(0)?,
                receipt: stored::from_json::<stored::message::Receipt, _>(&row.get::<_, String>(1)?)?,
            })
        };
        all.query_and_then(params![id, opened.map_or(i64::MIN, |at| at.0)], read)?.collect()
    }

    pub(super) fn receipt(&self, key: i64) -> Result<Option<Receipt>> {
        let mut find = self.db.prepare_cached("SELECT body FROM receipts WHERE key = ?1")?;
        let body: Option<String> = find.query_row([key], |row| row.get(0)).optional()?;
        Ok(body.map(|body| stored::from_json::<stored::message::Receipt, _>(&body)).transpose()?)
    }

    /// Whether retention has left all of a settlement's receipts.
    pub fn has_receipts(&self, settlement: &Settlement) -> Result<bool> {
        let mut find = self.db.prepare_cached("SELECT 1 FROM receipts WHERE key = ?1")?;
        Ok(settlement.receipts().try_fold(true, |all, key| find.exists([key]).map(|found| all && found))?)
    }

    /// The latest end of a job with this id.
    pub fn last_end(&self, id: u32) -> Result<Option<Timestamp>> {
        let mut last = self.db.prepare_cached("SELECT max(end) FROM jobs WHERE id = ?1")?;
        Ok(last.query_row([id], |row| row.get::<_, Option<i64>>(0))?.map(Timestamp))
    }

    pub fn settlement(&self, key: JobKey) -> Result<Option<Settlement>> {
        let mut find = self.db.prepare_cached("SELECT body FROM settlements WHERE key = ?1")?;
        let body: Option<String> = find.query_row([key.0], |row| row.get(0)).optional()?;
        Ok(body.map(|body| stored::from_json::<database::Settlement, _>(&body)).transpose()?)
    }

    /// It supersedes any other job that was made from the same row or receipts: a slurmctld that is killed
    /// may run a job again and rewrite its start, by which the job was known.
    pub fn save_settlement(&self, key: JobKey, settlement: &Settlement) -> Result<()> {
        let mut save = self.db.prepare_cached("REPLACE INTO settlements VALUES (?1, ?2)")?;
        save.execute(params![key.0, stored::to_json::<database::Settlement, _>(settlement)?])?;
        self.put_parts(key, settlement)?;
        let sql = "SELECT key FROM jobs WHERE id = (SELECT id FROM jobs WHERE key = ?1) AND key != ?1
            AND ifnull(end >= ?2, true)";
        let values = params![key.0, settlement.reaches_back_to().map(|at| at.0)];
        let others: Vec<i64> =
            self.db.prepare_cached(sql)?.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?;
        for other in others.into_iter().map(JobKey) {
            if self.settlement(other)?.is_some_and(|old| old.is_of_same_job(settlement)) {
                self.remove_job(other)?;
            }
        }
        Ok(())
    }

    fn take_receipt(&self, receipt: &Receipt, now: Timestamp) -> Result<()> {
        let mut add = self.db.prepare_cached("INSERT OR IGNORE INTO receipts VALUES (NULL, ?, ?, ?, ?, ?)")?;
        let body = stored::to_json::<stored::message::Receipt, _>(receipt)?;
        match add.execute(params![receipt.job, receipt.node, receipt.opened.0, now.0, body])? {
            0 => Ok(()),
            _ => {
                self.look_back_to(receipt)?;
                self.queue(Queue::Score, receipt.job.into(), now)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::job::{Job, Origin};
    use crate::domain::settlement::Settled;

    #[test]
    fn a_job_whose_start_is_rewritten_is_stored_once() {
        let store = Store::in_memory().unwrap();
        let save = |start, receipts: &[i64], submit: Option<i64>| {
            let job = Job { id: 7, origin: Origin::Service, start: Some(Timestamp(start)), ..Job::default() };
            let attempts = vec![Settled { receipts: receipts.into(), ..Settled::default() }];
            let settlement = Settlement { attempts, recorded_on: submit.map(Timestamp) };
            store.save_settlement(store.save_job(&job).unwrap(), &settlement).unwrap();
            let stored = store.jobs_with_id(7).unwrap();
            assert_eq!(store.job_totals().unwrap()[0].jobs as usize, stored.len());
            stored.iter().map(|(_, job)| job.start.unwrap().0).collect::<Vec<_>>()
        };
        assert_eq!(save(10, &[1], None), [10]);
        assert_eq!(save(20, &[1, 2], Some(5)), [20]);
        assert_eq!(save(30, &[], Some(5)), [30]);
        assert_eq!(save(900, &[3], Some(800)), [30, 900]);
    }
}
