//! Every symbol that Slurm looks up. Each turns C's arguments into safe ones, under a guard.

#![allow(unsafe_code, non_upper_case_globals)]

use std::ffi::{c_char, c_int, c_void};

use super::guard::guard;
use super::{energy, spank, submit};
use crate::domain::tags::Key;
use crate::slurm::spank::Spank;
use crate::slurm::submission::Submission;
use crate::slurm::{host, sys};

const SUCCESS: c_int = 0;
const ERROR: c_int = -1;

#[unsafe(no_mangle)]
pub static plugin_name: [u8; 6] = *b"ratio\0";
/// Slurm lets a plugin of this type, in any role, outlive point releases without a rebuild.
#[unsafe(no_mangle)]
pub static plugin_type: [u8; 6] = *b"spank\0";
#[unsafe(no_mangle)]
pub static plugin_version: u32 = sys::SLURM_VERSION_NUMBER;
#[unsafe(no_mangle)]
pub static spank_plugin_version: u32 = 1;

/// For the hooks whose failure must cost Slurm nothing: it would fail a job, or drain a node.
#[inline(always)]
fn always_succeed(hook: &str, work: impl FnOnce()) -> c_int {
    guard(hook, (), work);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn init() -> c_int {
    always_succeed("init", super::load)
}

#[unsafe(no_mangle)]
extern "C" fn fini() -> c_int {
    always_succeed("fini", super::unload)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn job_submit(job: *mut sys::job_desc_msg_t, submit_uid: u32, message: *mut *mut c_char) -> c_int {
    guard("job_submit", SUCCESS, || {
        // SAFETY: these are slurmctld's arguments, and the view ends with this call.
        let is_admitted =
            unsafe { Submission::new(job, message) }.is_none_or(|mut job| submit::review(&mut job, submit_uid));
        if is_admitted { SUCCESS } else { ERROR }
    })
}

/// Tags are read again when a job starts, so a change needs nothing here. The arguments differ by release.
#[unsafe(no_mangle)]
extern "C" fn job_modify() -> c_int {
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn acct_gather_energy_p_get_data(question: sys::acct_energy_type, answer: *mut c_void) -> c_int {
    if answer.is_null() {
        return ERROR;
    }
    let reading = |figures: fn() -> sys::acct_gather_energy_t| guard("get_data", energy::unknown(), figures);
    // SAFETY: `answer` points at the type that belongs to the question; for the first two at an
    // array of as many structs as we report sensors, which is one.
    unsafe {
        match question {
            sys::ENERGY_DATA_JOULES_TASK
            | sys::ENERGY_DATA_STRUCT
            | sys::ENERGY_DATA_NODE_ENERGY
            | sys::ENERGY_DATA_NODE_ENERGY_UP => {
                let (answer, current) = (answer.cast::<sys::acct_gather_energy_t>(), reading(energy::current));
                if guard("get_data", false, energy::fits_host) {
                    answer.write(current);
                } else {
                    // These two have the same place in every release's struct, which may be shorter than ours.
                    (&raw mut (*answer).consumed_energy).write(energy::unknown().consumed_energy);
                    (&raw mut (*answer).current_watts).write(energy::unknown().current_watts);
                }
            }
            sys::ENERGY_DATA_LAST_POLL => answer.cast::<libc::time_t>().write(reading(energy::of_node).poll_time),
            sys::ENERGY_DATA_SENSOR_CNT => answer.cast::<u16>().write(1),
            _ => return ERROR,
        }
    }
    SUCCESS
}

/// Steps are followed through SPANK, and settings by watching their files.
#[unsafe(no_mangle)]
extern "C" fn acct_gather_energy_p_set_data(_: sys::acct_energy_type, _: *mut c_void) -> c_int {
    SUCCESS
}

/// The node is sampled on a timer of our own.
#[unsafe(no_mangle)]
extern "C" fn acct_gather_energy_p_update_node_energy() -> c_int {
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn acct_gather_energy_p_conf_set(_: c_int, _: *mut c_void) {
    guard("conf_set", (), energy::loaded);
}

/// acct_gather.conf has no keys of ours: its parser is internal to Slurm, and fatal on a mistake.
#[unsafe(no_mangle)]
extern "C" fn acct_gather_energy_p_conf_options(_: *mut c_void, _: *mut c_int) {}

#[unsafe(no_mangle)]
extern "C" fn acct_gather_energy_p_conf_values(_: *mut c_void) {}

macro_rules! spank_hooks {
    ($($symbol:ident => $hook:expr,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol(handle: sys::spank_t, _: c_int, _: *mut *mut c_char) -> c_int {
            // SAFETY: this is Slurm's handle, and the view ends with this call.
            always_succeed(stringify!($symbol), || $hook(&unsafe { Spank::new(handle) }))
        }
    )*};
}

spank_hooks! {
    slurm_spank_init => |handle| spank::init(handle, check_ra, check_cf),
    slurm_spank_init_post_opt => spank::options_read,
    slurm_spank_job_prolog => spank::prolog,
    slurm_spank_job_epilog => spank::epilog,
    slurm_spank_exit => spank::exit,
    // Newer releases run `slurm_spank_init` in slurmd only for a plugin that has this hook.
    slurm_spank_slurmd_exit => |_| super::slurmd::stop(),
}

unsafe extern "C" fn check_ra(_: c_int, value: *const c_char, remote: c_int) -> c_int {
    // SAFETY: Slurm passes what `check_option` needs.
    unsafe { check_option(Key::Ra, value, remote) }
}

unsafe extern "C" fn check_cf(_: c_int, value: *const c_char, remote: c_int) -> c_int {
    // SAFETY: Slurm passes what `check_option` needs.
    unsafe { check_option(Key::Cf, value, remote) }
}

/// # Safety
/// `value` is null or a NUL-terminated string.
unsafe fn check_option(key: Key, value: *const c_char, remote: c_int) -> c_int {
    guard("option", SUCCESS, || {
        // SAFETY: the caller's promise.
        let value = unsafe { host::text(value) }.unwrap_or_default();
        if remote != 0 || spank::accepts(key, &value) { SUCCESS } else { ERROR }
    })
}
