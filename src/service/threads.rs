//! The service's threads, and what lets them go on after a panic.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::anyhow;

#[derive(Default)]
pub struct Threads(Vec<(&'static str, JoinHandle<()>)>);

impl Threads {
    pub fn spawn(&mut self, name: &'static str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.0.push((name, thread::Builder::new().name(name.into()).spawn(work)?));
        Ok(())
    }

    pub fn ended(&self) -> Option<&'static str> {
        self.0.iter().find(|(_, thread)| thread.is_finished()).map(|&(name, _)| name)
    }

    pub fn wait(&self, patience: Duration) {
        let start = Instant::now();
        while start.elapsed() < patience && !self.0.iter().all(|(_, thread)| thread.is_finished()) {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

/// For what threads share. One that hangs in libslurm cannot be joined, so that has to last as long as the process.
pub fn forever<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// A panic is caught where its task began, and leaves none of our locked values half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Turns a panic, which the hook has logged, into an error.
pub fn contained<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("an internal error, which the log shows")))
}
