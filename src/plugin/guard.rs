//! Keeps our faults from reaching the daemon: around each hook, and around each thread.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread;
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};

use super::{Host, host};
use crate::slurm::client;
use crate::slurm::host::SlurmLog;

#[cfg(panic = "abort")]
compile_error!("a panic has to unwind, or it takes the Slurm daemon with it");

const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(1);

/// Runs a hook. If it panics, that is logged and Slurm gets `fallback`.
#[inline(always)]
pub fn guard<T>(hook: &str, fallback: T, work: impl FnOnce() -> T) -> T {
    let guarded = panic::catch_unwind(AssertUnwindSafe(|| {
        if !client::is_this_process() {
            start_logging();
        }
        #[cfg(debug_assertions)]
        panic_on_request(hook);
        work()
    }));
    guarded.unwrap_or_else(|_| {
        start_logging();
        log::error!("{hook} was cut short; Slurm continues without it");
        fallback
    })
}

/// A client calls it only when it has something to say.
pub fn start_logging() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // This library has its own copy of std and of log, so neither affects another plugin.
        let in_step = host() == Host::Slurmstepd;
        let _ = log::set_logger(if in_step {
            &SlurmLog { errors_as_info: true }
        } else {
            &SlurmLog { errors_as_info: false }
        });
        log::set_max_level(log::LevelFilter::Debug);
        panic::set_hook(Box::new(|panic| {
            log::error!("internal error, please report it: {}", panic.to_string().replace('\n', " "))
        }));
    });
}

/// Repeats `turn` on a thread of its own until it returns false, across panics.
pub fn spawn(name: &'static str, mut turn: impl FnMut() -> bool + Send + 'static) {
    // The thread inherits this mask. Signals are Slurm's, and one delivered here would miss its handler.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let spawned = thread::Builder::new().name(name.into()).spawn(move || {
        loop {
            match guard(name, None, || Some(turn())) {
                Some(true) => {}
                Some(false) => break,
                None => thread::sleep(PAUSE_AFTER_PANIC),
            }
        }
    });
    let _ = mask.and_then(|mask| mask.thread_set_mask());
    if let Err(cause) = spawned {
        log::error!("cannot start the thread {name}: {cause}");
    }
}

/// Lets the tests see a panic in each hook of a real daemon. Release builds have none of this.
#[cfg(debug_assertions)]
fn panic_on_request(hook: &str) {
    let requests = std::fs::read_to_string(crate::config::slurm_conf::path().with_file_name("ratio.panic"));
    assert!(!requests.unwrap_or_default().lines().any(|line| line == hook), "a panic was asked for in {hook}");
}
