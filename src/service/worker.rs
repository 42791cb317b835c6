//! Work that a thread of its own does over and over, through any failure.

use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::problems::Problems;
use super::threads::{Threads, contained, forever, lock};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// A call to a daemon that hangs cannot be interrupted, and nothing is lost by leaving it.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

pub trait Worker: Send + 'static {
    const NAME: &'static str;
    /// Completes "cannot ...".
    const DUTY: &'static str;

    /// Does a bounded piece of the work, and says how long to rest unless its bell rings.
    fn turn(&mut self) -> anyhow::Result<Duration>;
}

pub struct Workers {
    threads: Threads,
    problems: &'static Problems,
    /// It never rings, so a wait for it ends early only when the service stops.
    mute: &'static Bell,
    bells: Vec<&'static Bell>,
}

impl Workers {
    pub fn new(problems: &'static Problems) -> Self {
        Self { threads: Threads::default(), problems, mute: forever(Bell::default()), bells: Vec::new() }
    }

    pub fn start(&mut self, worker: impl Worker) -> io::Result<()> {
        self.start_with_bell(self.mute, worker)
    }

    pub fn start_with_bell<W: Worker>(&mut self, bell: &'static Bell, mut worker: W) -> io::Result<()> {
        self.bells.push(bell);
        let Self { problems, mute, .. } = *self;
        self.threads.spawn(W::NAME, move || {
            let mut retry = FIRST_RETRY;
            loop {
                let outcome = contained(|| worker.turn());
                problems.report(W::DUTY, outcome.as_ref().err().map(|error| format!("{error:#}")));
                let (bell, rest) = outcome.as_ref().map_or((mute, retry), |&rest| (bell, rest));
                retry = if outcome.is_ok() { FIRST_RETRY } else { (retry * 2).min(SLOWEST_RETRY) };
                if !bell.wait(rest) {
                    return;
                }
            }
        })
    }

    pub fn ended(&self) -> Option<&'static str> {
        self.threads.ended()
    }

    /// Lets each finish its turn.
    pub fn stop(self) {
        self.bells.into_iter().chain([self.mute]).for_each(|bell| bell.raise(Ringing::Silenced));
        self.threads.wait(STOP_PATIENCE);
    }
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
    /// Ends every wait, now and later.
    Silenced,
}

impl Bell {
    pub fn ring(&self) {
        self.raise(Ringing::Yes);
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, Sender};

    use super::*;

    const FOR_GOOD: Duration = Duration::from_secs(3600);

    /// Panics in its first turn, and tells in each what `status` would list.
    struct Shaky {
        problems: &'static Problems,
        seen: Sender<Vec<String>>,
        has_panicked: bool,
    }

    impl Worker for Shaky {
        const NAME: &'static str = "shaky";
        const DUTY: &'static str = "stand";

        fn turn(&mut self) -> anyhow::Result<Duration> {
            self.seen.send(self.problems.list())?;
            assert!(std::mem::replace(&mut self.has_panicked, true));
            Ok(FOR_GOOD)
        }
    }

    #[test]
    fn a_worker_outlives_a_panic_and_then_rests_until_its_bell_rings() {
        let (problems, bell, (seen, turns)) = (forever(Problems::default()), forever(Bell::default()), mpsc::channel());
        let mut workers = Workers::new(problems);
        workers.start_with_bell(bell, Shaky { problems, seen, has_panicked: false }).unwrap();
        assert!(turns.recv().unwrap().is_empty());
        assert_eq!(turns.recv().unwrap(), ["cannot stand: an internal error, which the log shows"]);
        bell.ring();
        assert!(turns.recv().unwrap().is_empty());
        workers.stop();
        assert!(turns.recv().is_err());
    }
}
