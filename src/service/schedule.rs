//! When the tasks in the database's queues are done, and done again.

use std::time::Duration;

use crate::domain::time::Timestamp;
use crate::store::{Queue, Store, StoreError, Task};

/// Other processes queue tasks too, and ring no bell.
const QUEUE_POLL_SECONDS: f64 = 1.0;
/// slurmctld fills in new jobs' rows every 5 s, so a short job's is whole only some time after its end.
const ROW_EXPECTED_SECONDS: f64 = 10.0;
const RAREST_RETRY_SECONDS: f64 = 300.0;
const GIVE_UP_SECONDS: f64 = 86_400.0;

pub fn now() -> Timestamp {
    crate::clock::now().wall
}

pub fn rest_until_due(store: &Store, queue: Queue) -> Result<Duration, StoreError> {
    let seconds = store.next_due(queue)?.map_or(QUEUE_POLL_SECONDS, |due| due.seconds_since(now()));
    Ok(Duration::from_secs_f64(seconds.clamp(0.0, QUEUE_POLL_SECONDS)))
}

/// When to look again for something that Slurm should have soon: ever more rarely, and after a day never.
pub fn retry_at(task: &Task, listening_since: Timestamp, now: Timestamp) -> Option<Timestamp> {
    let age = now.seconds_since(task.since.max(listening_since));
    let slowest = if age < ROW_EXPECTED_SECONDS { 0.2 } else { RAREST_RETRY_SECONDS };
    (age < GIVE_UP_SECONDS).then(|| now.plus_seconds((age / 4.0).clamp(0.05, slowest)))
}

/// The same for a task that is never given up.
pub fn insist_at(task: &Task, now: Timestamp) -> Timestamp {
    now.plus_seconds((now.seconds_since(task.since) / 4.0).clamp(1.0, RAREST_RETRY_SECONDS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_tried_ever_more_rarely_and_an_outage_does_not_count_against_it() {
        let (store, at) = (Store::in_memory().unwrap(), Timestamp::from_seconds);
        store.queue(Queue::Score, 7, at(0)).unwrap();
        let task = store.due_tasks(Queue::Score, at(0), 1).unwrap()[0];
        let retries = [100, 10_000, 90_000].map(|now| retry_at(&task, at(0), at(now)));
        assert_eq!(retries, [Some(at(125)), Some(at(10_300)), None]);
        assert_eq!(retry_at(&task, at(89_900), at(90_000)), Some(at(90_025)));
        assert_eq!([0, 100, 90_000].map(|now| insist_at(&task, at(now))), [1, 125, 90_300].map(at));
    }
}
