//! How far each scrontab entry is settled, so that a run costs the same however many came before it.

use rusqlite::params;

use super::{Result, Store, Task};
use crate::domain::receipt::Receipt;
use crate::domain::time::Timestamp;

impl Store {
    pub(crate) fn horizon(&self, id: u32) -> Result<Option<Timestamp>> {
        self.mark(&name(id.into()))
    }

    /// Does nothing if the task was queued anew meanwhile, perhaps by a late receipt.
    pub(crate) fn set_horizon(&self, task: &Task, horizon: Timestamp) -> Result<()> {
        let sql =
            "REPLACE INTO marks SELECT ?1, ?2 FROM tasks WHERE queue = 'score' AND subject = ?3 AND revision = ?4";
        self.db.prepare_cached(sql)?.execute(params![name(task.subject), horizon.0, task.subject, task.revision])?;
        Ok(())
    }

    /// A receipt from before the horizon has the whole entry settled again.
    pub(super) fn look_back_to(&self, receipt: &Receipt) -> Result<()> {
        let mut forget = self.db.prepare_cached("DELETE FROM marks WHERE name = ?1 AND at > ?2")?;
        forget.execute(params![name(receipt.job.into()), receipt.opened.0])?;
        Ok(())
    }
}

fn name(id: i64) -> String {
    format!("horizon:{id}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::receipt::Message;
    use crate::store::Queue;

    #[test]
    fn a_late_receipt_is_never_left_behind_the_horizon() {
        let store = Store::in_memory().unwrap();
        let take = |opened| {
            let receipt = Receipt { job: 7, opened: Timestamp(opened), ..Receipt::default() };
            store.take(&Message::Receipt(Box::new(receipt)), Timestamp(900)).unwrap();
            store.due_tasks(Queue::Score, Timestamp(900), 1).unwrap()[0]
        };
        let read = || store.receipts_since(7, store.horizon(7).unwrap()).unwrap().len();
        take(100);
        store.set_horizon(&take(200), Timestamp(200)).unwrap();
        let overtaken = take(300);
        assert_eq!(read(), 2);
        take(150);
        store.set_horizon(&overtaken, Timestamp(300)).unwrap();
        assert_eq!(read(), 4);
    }
}
