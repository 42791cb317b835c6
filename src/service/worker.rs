//! Work that a thread of its own does over and over, through any failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::anyhow;

use super::Threads;
use super::shared::{Shared, lock, now};
use crate::domain::time::Timestamp;
use crate::store::{Queue, Store, StoreError, Task};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// Other processes queue tasks too, and ring no bell.
const QUEUE_POLL_SECONDS: f64 = 1.0;
/// slurmctld fills in new jobs' rows every 5 s, so a short job's is whole only some time after its end.
const ROW_EXPECTED_SECONDS: f64 = 10.0;
const GIVE_UP_SECONDS: f64 = 86_400.0;

pub trait Worker: Send + 'static {
    const NAME: &'static str;
    /// Completes "cannot ...".
    const DUTY: &'static str;

    /// Does a bounded piece of the work, and says how long to rest unless the bell rings.
    fn turn(&mut self, shared: &Shared) -> anyhow::Result<Duration>;

    fn bell(shared: &Shared) -> &Bell {
        &shared.idle
    }
}

pub fn start<C: Worker>(mut worker: C, shared: &Arc<Shared>, threads: &mut Threads) -> std::io::Result<()> {
    threads.spawn(C::NAME, shared, move |shared| {
        let mut retry = FIRST_RETRY;
        loop {
            let outcome = contained(|| worker.turn(shared));
            shared.report(C::DUTY, outcome.as_ref().err().map(|error| format!("{error:#}")));
            let (bell, rest) = outcome.as_ref().map_or((&shared.idle, retry), |&rest| (C::bell(shared), rest));
            retry = if outcome.is_ok() { FIRST_RETRY } else { (retry * 2).min(SLOWEST_RETRY) };
            if !bell.wait(rest) {
                return;
            }
        }
    })
}

/// Turns a panic, which the hook has logged, into an error.
pub fn contained<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("an internal error, which the log shows")))
}

pub fn rest_until_due(store: &Store, queue: Queue) -> Result<Duration, StoreError> {
    let seconds = store.next_due(queue)?.map_or(QUEUE_POLL_SECONDS, |due| due.seconds_since(now()));
    Ok(Duration::from_secs_f64(seconds.clamp(0.0, QUEUE_POLL_SECONDS)))
}

/// When to look again for something that Slurm should have soon: ever more rarely, and after a day never.
pub fn retry_at(task: &Task, shared: &Shared) -> Option<Timestamp> {
    let now = now();
    let age = now.seconds_since(task.since.max(shared.listening_since()));
    let slowest = if age < ROW_EXPECTED_SECONDS { 0.2 } else { 300.0 };
    (age < GIVE_UP_SECONDS).then(|| now.plus_seconds((age / 4.0).clamp(0.05, slowest)))
}

/// Wakes a resting worker.
#[derive(Default)]
pub struct Bell {
    state: Mutex<Ringing>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Ringing {
    #[default]
    No,
    Yes,
    Silenced,
}

impl Bell {
    pub fn ring(&self) {
        self.raise(Ringing::Yes);
    }

    /// Ends every wait, now and later.
    pub fn silence(&self) {
        self.raise(Ringing::Silenced);
    }

    /// False once the service is stopping.
    fn wait(&self, at_most: Duration) -> bool {
        let waited = self.changed.wait_timeout_while(lock(&self.state), at_most, |state| *state == Ringing::No);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if *state == Ringing::Yes {
            *state = Ringing::No;
        }
        *state != Ringing::Silenced
    }

    fn raise(&self, to: Ringing) {
        let mut state = lock(&self.state);
        *state = to.max(*state);
        self.changed.notify_all();
    }
}
