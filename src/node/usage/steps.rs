//! What a sample needs to know of the steps behind the ledger's keys.

use crate::domain::ledger::Entry;

/// Whether a job that looks stopped is so by Slurm's doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Testimony {
    Suspended,
    NotSuspended,
    /// A step listens, but cannot be heard just now.
    Unheard,
    /// No step tells: they are of the first release, or their Slurm keeps it to itself.
    Nobody,
}

/// The defaults are for steps that are known by their pids and say nothing.
pub(crate) trait Steps {
    /// False inside a job's pid namespace. What needs a pid is then left to slurmd's next sample.
    fn sees_processes(&self) -> bool {
        true
    }

    fn pid(&self, key: u32) -> Option<u32> {
        Some(key)
    }

    fn ask(&self, _: &Entry) -> Testimony {
        Testimony::Nobody
    }
}

pub(super) struct Silent;

impl Steps for Silent {}
