//! Whether slurmdbd and slurmctld answer, also while there is nothing to ask them.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use super::schedule::now;
use super::threads::lock;
use crate::domain::time::Timestamp;
use crate::slurm::libslurm::SlurmError;

/// Together these make a daemon that freezes a problem within 20 s. libslurm would wait for slurmdbd for 15 minutes.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_PATIENCE: Duration = Duration::from_secs(15);

pub struct Daemon {
    name: &'static str,
    state: Mutex<Contact>,
}

struct Contact {
    /// When the probe that is still unanswered began.
    probed: Option<Instant>,
    failure: Option<String>,
    last_trouble: Timestamp,
}

impl Contact {
    fn is_overdue(&self) -> bool {
        self.probed.is_some_and(|at| at.elapsed() >= PROBE_PATIENCE)
    }

    /// Brings `last_trouble` up to now. It also follows a clock that has stepped back.
    fn catch_up(&mut self) {
        self.last_trouble =
            if self.failure.is_some() || self.is_overdue() { now() } else { now().min(self.last_trouble) };
    }
}

impl Daemon {
    pub fn new(name: &'static str) -> Self {
        Self { name, state: Mutex::new(Contact { probed: None, failure: None, last_trouble: now() }) }
    }

    /// For a thread of its own, which hangs when the daemon does.
    pub fn keep_probing(&self, mut ask: impl FnMut() -> Result<(), SlurmError>) {
        loop {
            self.probe(Instant::now(), &mut ask);
            thread::sleep(PROBE_INTERVAL);
        }
    }

    /// Passes on the outcome of any question, noting whether it was answered.
    pub fn heard<T>(&self, outcome: Result<T, SlurmError>) -> Result<T, SlurmError> {
        let mut state = lock(&self.state);
        state.catch_up();
        state.failure = outcome.as_ref().err().map(SlurmError::to_string);
        outcome
    }

    /// None while it answers.
    pub fn trouble(&self) -> Option<String> {
        let state = lock(&self.state);
        let silence =
            || format!("{} does not answer: it has been silent for over {} s", self.name, PROBE_PATIENCE.as_secs());
        state.is_overdue().then(silence).or_else(|| state.failure.clone())
    }

    fn probe(&self, began: Instant, ask: impl FnOnce() -> Result<(), SlurmError>) {
        lock(&self.state).probed = Some(began);
        drop(self.heard(ask()));
        lock(&self.state).probed = None;
    }
}

/// Since when receipts and slurmdbd's rows have been able to reach the service. No wait for them runs out otherwise.
pub struct Listening {
    slurmdbd: &'static Daemon,
    last_refusal: Mutex<Timestamp>,
}

impl Listening {
    pub fn new(slurmdbd: &'static Daemon) -> Self {
        Self { slurmdbd, last_refusal: Mutex::new(now()) }
    }

    /// A delivery could not be stored just now.
    pub fn interrupt(&self) {
        *lock(&self.last_refusal) = now();
    }

    pub fn since(&self) -> Timestamp {
        let (mut slurmdbd, mut last_refusal) = (lock(&self.slurmdbd.state), lock(&self.last_refusal));
        slurmdbd.catch_up();
        *last_refusal = now().min(*last_refusal);
        slurmdbd.last_trouble.max(*last_refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::threads::forever;

    #[test]
    fn a_probe_that_hangs_is_trouble_and_waits_start_again_when_it_ends() {
        let daemon = forever(Daemon::new("slurmdbd"));
        let (listening, long_ago) = (Listening::new(daemon), Timestamp::from_seconds(1));
        (lock(&daemon.state).last_trouble, *lock(&listening.last_refusal)) = (long_ago, long_ago);
        daemon.probe(Instant::now(), || {
            assert_eq!(daemon.trouble(), None);
            Ok(())
        });
        assert_eq!(listening.since(), long_ago);
        daemon.probe(Instant::now() - PROBE_PATIENCE, || {
            assert_eq!(daemon.trouble().unwrap(), "slurmdbd does not answer: it has been silent for over 15 s");
            Ok(())
        });
        assert_eq!(daemon.trouble(), None);
        assert!(now().seconds_since(listening.since()) < 600.0);
    }
}
