//! The three plugins in one library. `exports` has the C entry points, and the rest is safe code.
//!
//! The library's three names are links to one file, so within a process the roles share their state.

mod budgets;
mod energy;
mod exports;
mod guard;
mod holding;
pub(crate) mod script;
mod slurmctld;
mod slurmd;
mod spank;
mod stepd;
mod submit;
mod tuning;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::slurm::client;

/// How many roles the library is loaded in: Slurm calls `init` and `fini` once for each.
static ROLES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Host {
    Slurmctld,
    Slurmd,
    Slurmstepd,
    Other,
}

/// Distributions add suffixes to the names, such as Debian's `-wlm`.
fn host() -> Host {
    static HOST: OnceLock<Host> = OnceLock::new();
    *HOST.get_or_init(|| {
        let program = std::env::current_exe().unwrap_or_default();
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        match name.split(|c: char| !c.is_ascii_alphabetic()).find(|word| word.starts_with("slurm")) {
            Some("slurmctld") => Host::Slurmctld,
            Some("slurmd") => Host::Slurmd,
            Some("slurmstepd") => Host::Slurmstepd,
            _ => Host::Other,
        }
    })
}

#[inline(always)]
fn load() {
    if client::is_this_process() {
        return;
    }
    ROLES.fetch_add(1, Ordering::SeqCst);
    if host() == Host::Slurmctld {
        slurmctld::controller();
    }
}

#[inline(always)]
fn unload() {
    if ROLES.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |roles| roles.checked_sub(1)) == Ok(1) {
        slurmd::stop();
    }
}

/// A panic has been logged by the time that anyone meets its poison, and the state is still usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
