//! Calls that may hang, made by a thread of their own so that the caller can give up.

use std::io;
use std::sync::mpsc::{self, Sender};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::threads::{Threads, contained, forever, lock};

type Errand<T> = Box<dyn FnOnce(&mut T) + Send>;

/// One call at a time on a `T`. Once a call is overdue, the next ones fail at once until it has ended.
pub struct Errands<T> {
    to_thread: Sender<Errand<T>>,
    busy: &'static Busy,
    patience: Duration,
}

#[derive(Default)]
struct Busy {
    since: Mutex<Option<Instant>>,
    ended: Condvar,
}

impl<T: Send + 'static> Errands<T> {
    pub fn start(name: &'static str, mut subject: T, patience: Duration, threads: &mut Threads) -> io::Result<Self> {
        let (to_thread, errands) = mpsc::channel::<Errand<T>>();
        threads.spawn(name, move || errands.into_iter().for_each(|errand| errand(&mut subject)))?;
        Ok(Self { to_thread, busy: forever(Busy::default()), patience })
    }

    /// Waits for its turn, and then for the outcome, each for at most the patience.
    pub fn run<R: Send + 'static>(&self, call: impl FnOnce(&mut T) -> R + Send + 'static) -> Option<R> {
        self.run_within(self.patience, call)
    }

    pub fn run_if_free<R: Send + 'static>(&self, call: impl FnOnce(&mut T) -> R + Send + 'static) -> Option<R> {
        self.run_within(Duration::ZERO, call)
    }

    fn run_within<R: Send + 'static>(
        &self,
        wait: Duration,
        call: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Option<R> {
        let (busy, (reply, outcome)) = (self.busy, mpsc::channel());
        let since = lock(&busy.since);
        let wait = wait.saturating_sub(since.map(|began| began.elapsed()).unwrap_or_default());
        let waited = busy.ended.wait_timeout_while(since, wait, |since| since.is_some());
        let (mut since, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if since.is_some() {
            return None;
        }
        *since = Some(Instant::now());
        drop(since);
        let errand = move |subject: &mut T| {
            let outcome = contained(|| Ok(call(subject)));
            *lock(&busy.since) = None;
            busy.ended.notify_one();
            drop(reply.send(outcome));
        };
        self.to_thread.send(Box::new(errand)).ok()?;
        outcome.recv_timeout(self.patience).ok()?.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_hangs_is_given_up_and_no_other_queues_behind_it() {
        let errands = Errands::start("counter", 0, Duration::from_millis(50), &mut Threads::default()).unwrap();
        let (release, hold) = mpsc::channel::<()>();
        assert_eq!(errands.run(move |_| hold.recv()), None);
        assert_eq!(errands.run(|count| *count += 1), None);
        assert_eq!(errands.run_if_free(|count| *count += 1), None);
        drop(release);
        assert_eq!(std::iter::repeat_with(|| errands.run(|count| *count)).flatten().next(), Some(0));
    }
}
