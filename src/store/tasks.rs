//! The service's durable queues and marks, from which it goes on after any kind of stop.

use rusqlite::{OptionalExtension, params};

use super::{JobKey, Result, Store};
use crate::clock;
use crate::domain::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Its subjects are Slurm's ids.
    Score,
    /// Its subjects are job keys.
    Record,
}

impl Queue {
    fn name(self) -> &'static str {
        match self {
            Self::Score => "score",
            Self::Record => "record",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub subject: i64,
    /// When it was last queued.
    pub since: Timestamp,
    /// How often it has been done.
    pub round: u32,
    queue: Queue,
    pub(super) revision: i64,
}

impl Store {
    /// Makes a task due at once, also one that is being worked on.
    pub fn queue(&self, queue: Queue, subject: i64, now: Timestamp) -> Result<()> {
        let sql = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?3, 0, 0)
            ON CONFLICT DO UPDATE SET since = ?3, due = min(due, ?3), round = 0, revision = revision + 1";
        self.db.prepare_cached(sql)?.execute(params![queue.name(), subject, now.0])?;
        Ok(())
    }

    /// Has the service bring a job's record in sacct up to date, if the service made the job.
    pub fn queue_record(&self, key: JobKey) -> Result<()> {
        match self.settlement(key)?.and_then(|settlement| settlement.recorded_on) {
            Some(_) => self.queue(Queue::Record, key.0, clock::now().wall),
            None => Ok(()),
        }
    }

    /// The longest overdue first. A task from the future was queued before the clock stepped back, and is due too.
    pub fn due_tasks(&self, queue: Queue, now: Timestamp, limit: usize) -> Result<Vec<Task>> {
        let sql = "SELECT subject, since, round, revision FROM tasks
            WHERE queue = ?1 AND (due <= ?2 OR since > ?2) ORDER BY due LIMIT ?3";
        let mut due = self.db.prepare_cached(sql)?;
        let tasks = due.query_map(params![queue.name(), now.0, limit as i64], |row| {
            Ok(Task {
                subject: row.get(0)?,
                since: Timestamp(row.get(1)?),
                round: row.get(2)?,
                queue,
                revision: row.get(3)?,
            })
        })?;
        Ok(tasks.collect::<Result<_, _>>()?)
    }

    /// Makes every task due, as when the waits that they sleep through have changed.
    pub fn hasten(&self, queue: Queue, now: Timestamp) -> Result<()> {
        let sql = "UPDATE tasks SET due = min(due, ?2), revision = revision + 1 WHERE queue = ?1";
        self.db.prepare_cached(sql)?.execute(params![queue.name(), now.0])?;
        Ok(())
    }

    pub fn next_due(&self, queue: Queue) -> Result<Option<Timestamp>> {
        let mut next = self.db.prepare_cached("SELECT min(due) FROM tasks WHERE queue = ?1")?;
        Ok(next.query_row([queue.name()], |row| row.get::<_, Option<i64>>(0))?.map(Timestamp))
    }

    /// Ends a task, or makes it due `again`. One that has been queued anew meanwhile stays as it is.
    pub fn conclude(&self, task: &Task, again: Option<Timestamp>, now: Timestamp) -> Result<()> {
        let (queue, Task { subject, revision, round, .. }) = (task.queue.name(), task);
        match again {
            Some(due) => {
                let sql = "UPDATE tasks SET due = ?4, round = ?5, since = min(since, ?6)
                    WHERE queue = ?1 AND subject = ?2 AND revision = ?3";
                self.db.prepare_cached(sql)?.execute(params![queue, subject, revision, due.0, round, now.0])?
            }
            None => {
                let sql = "DELETE FROM tasks WHERE queue = ?1 AND subject = ?2 AND revision = ?3";
                self.db.prepare_cached(sql)?.execute(params![queue, subject, revision])?
            }
        };
        Ok(())
    }

    /// How many tasks have not been done once, and when the first of them fell or falls due.
    pub fn backlog(&self, queue: Queue) -> Result<(u64, Option<Timestamp>)> {
        let mut count =
            self.db.prepare_cached("SELECT count(*), min(due) FROM tasks WHERE queue = ?1 AND round = 0")?;
        let read =
            |row: &rusqlite::Row<'_>| Ok((row.get::<_, i64>(0)? as u64, row.get::<_, Option<i64>>(1)?.map(Timestamp)));
        Ok(count.query_row([queue.name()], read)?)
    }

    pub fn mark(&self, name: &str) -> Result<Option<Timestamp>> {
        let mut mark = self.db.prepare_cached("SELECT at FROM marks WHERE name = ?1")?;
        Ok(mark.query_row([name], |row| row.get(0)).optional()?.map(Timestamp))
    }

    pub fn set_mark(&self, name: &str, at: Timestamp) -> Result<()> {
        self.db.prepare_cached("REPLACE INTO marks VALUES (?1, ?2)")?.execute(params![name, at.0])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_queued_again_during_its_work_is_not_lost() {
        let store = Store::in_memory().unwrap();
        let due = |now| store.due_tasks(Queue::Score, Timestamp(now), 9).unwrap();
        store.queue(Queue::Score, 7, Timestamp(10)).unwrap();
        let taken = due(10)[0];
        store.queue(Queue::Score, 7, Timestamp(11)).unwrap();
        store.conclude(&taken, None, Timestamp(12)).unwrap();
        store.conclude(&due(12)[0], Some(Timestamp(50)), Timestamp(12)).unwrap();
        assert_eq!((due(49).len(), due(50).len()), (0, 1));
        store.conclude(&due(50)[0], None, Timestamp(50)).unwrap();
        assert_eq!(store.backlog(Queue::Score).unwrap(), (0, None));
    }

    #[test]
    fn a_clock_that_steps_back_holds_nothing_up() {
        let store = Store::in_memory().unwrap();
        store.queue(Queue::Score, 7, Timestamp(1000)).unwrap();
        let task = store.due_tasks(Queue::Score, Timestamp(10), 9).unwrap()[0];
        store.conclude(&task, Some(Timestamp(20)), Timestamp(10)).unwrap();
        assert_eq!(store.due_tasks(Queue::Score, Timestamp(11), 9).unwrap(), []);
    }
}
