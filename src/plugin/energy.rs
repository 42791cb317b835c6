//! The acct_gather_energy role: a step's share in slurmstepd, the whole node in slurmd.

use std::sync::OnceLock;
use std::time::SystemTime;

use super::{Host, host, slurmd, stepd};
use crate::domain::energy::Microjoules;
use crate::domain::time::Timestamp;
use crate::slurm::release::Release;
use crate::slurm::sys::{self, acct_gather_energy_t};

/// Whether Slurm's struct is the one that we were built with. Its loader compares only major releases.
pub fn fits_host() -> bool {
    static FITS: OnceLock<bool> = OnceLock::new();
    *FITS.get_or_init(|| {
        let built = Release::BUILT_FOR;
        let misfit = Release::running().filter(|running| !running.has_layouts_of(built));
        if let Some(running) = misfit {
            log::error!(
                "built for Slurm {built}, whose structures differ from {running}'s, so ConsumedEnergy stays unknown: \
                 rebuild slurm-ratio"
            );
        }
        misfit.is_none()
    })
}

pub fn loaded() {
    if host() == Host::Slurmd {
        slurmd::start();
    }
}

pub fn current() -> acct_gather_energy_t {
    if host() != Host::Slurmstepd {
        return of_node();
    }
    stepd::poll().map_or_else(unknown, |step| known(step.since_start, step.watts, 0.0, SystemTime::now().into()))
}

pub fn of_node() -> acct_gather_energy_t {
    slurmd::latest().map_or_else(unknown, |node| known(node.total, node.watts, node.mean_watts, node.at))
}

pub fn unknown() -> acct_gather_energy_t {
    acct_gather_energy_t {
        consumed_energy: sys::RATIO_NO_VAL64,
        current_watts: sys::NO_VAL,
        ..acct_gather_energy_t::default()
    }
}

fn known(energy: Microjoules, watts: f64, mean_watts: f64, at: Timestamp) -> acct_gather_energy_t {
    acct_gather_energy_t {
        consumed_energy: energy.joules().round() as u64,
        current_watts: watts.round() as u32,
        ave_watts: mean_watts.round() as u32,
        poll_time: at.seconds(),
        ..acct_gather_energy_t::default()
    }
}
