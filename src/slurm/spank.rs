//! A safe view of the handle that SPANK passes to each hook.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use super::host::{self, c_string, text};
use super::{client, sys};
use crate::domain::hostlist;
use crate::domain::ledger::{StepKind, StepStart};
use crate::domain::tags::Key;

/// No value that we read from a job's environment is longer.
const MAX_VALUE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    /// sbatch, salloc or srun.
    Client,
    Slurmd,
    Step,
    /// The prolog or the epilog, or a context that a later Slurm has added.
    Other,
}

pub type OptionCallback = unsafe extern "C" fn(c_int, *const c_char, c_int) -> c_int;

pub struct Spank(sys::spank_t);

impl Spank {
    /// # Safety
    /// `handle` is the one that Slurm passed to the running hook, and the result does not outlive the hook.
    #[inline(always)]
    pub unsafe fn new(handle: sys::spank_t) -> Self {
        Self(handle)
    }

    #[inline(always)]
    pub fn context(&self) -> Context {
        // SAFETY: it only reads a global of Slurm's.
        match unsafe { sys::spank_context() } {
            sys::S_CTX_LOCAL | sys::S_CTX_ALLOCATOR => Context::Client,
            sys::S_CTX_SLURMD => Context::Slurmd,
            sys::S_CTX_REMOTE => Context::Step,
            _ => Context::Other,
        }
    }

    /// The job's id and its owner's.
    pub fn job(&self) -> Option<(u32, u32)> {
        // SAFETY: spank.h gives these two items the types uint32_t and uid_t.
        unsafe { self.item::<u32>(sys::S_JOB_ID).zip(self.item::<libc::uid_t>(sys::S_JOB_UID)) }
    }

    pub(crate) fn step_id(&self) -> Option<u32> {
        // SAFETY: spank.h gives this item the type uint32_t.
        unsafe { self.item(sys::S_JOB_STEPID) }
    }

    /// In slurmstepd only. The node's cores are left for the caller to fill in.
    pub fn step(&self) -> Option<StepStart> {
        let (job, uid) = self.job()?;
        // SAFETY: each item has the type that spank.h gives it.
        let (step, cpus, memory_mb) =
            unsafe { (self.step_id()?, self.item::<u16>(sys::S_JOB_NCPUS)?, self.item::<u64>(sys::S_JOB_ALLOC_MEM)) };
        let kind = match step {
            sys::SLURM_EXTERN_CONT => StepKind::Extern,
            sys::SLURM_BATCH_SCRIPT | sys::SLURM_INTERACTIVE_STEP => StepKind::Shell,
            _ => StepKind::Parallel { cpus: cpus.into() },
        };
        let cores = self.job_cores().and_then(|list| hostlist::cpu_list(&list));
        let cores = cores.map_or(cpus.into(), |cores| cores.len() as u32);
        // The top bit, and NO_VAL64, mark values that are no amount.
        let memory_mb = memory_mb.filter(|&megabytes| megabytes < sys::RATIO_MEM_PER_CPU).unwrap_or(0);
        Some(StepStart { job, uid, pid: std::process::id(), kind, cores, memory_mb, node_cores: 0 })
    }

    /// In slurmstepd only: the job's CPUs on this node, by Linux's numbers.
    pub(crate) fn job_cpus(&self) -> Option<String> {
        host::cpus_of_cores(self.job_cores()?.trim_matches(['[', ']']))
    }

    fn job_cores(&self) -> Option<Cow<'_, str>> {
        // SAFETY: spank.h gives this item the type char *, and the string lives as long as the step.
        unsafe { self.item::<*const c_char>(sys::S_JOB_ALLOC_CORES).and_then(|list| text(list)) }
    }

    /// A variable of the job's environment, in slurmstepd.
    pub fn variable(&self, name: &str) -> Option<String> {
        let mut value = [0_u8; MAX_VALUE_BYTES];
        // SAFETY: the handle is live, the name is NUL-terminated, and the buffer has the stated length.
        let status = unsafe {
            sys::spank_getenv(self.0, c_string(name).as_ptr(), value.as_mut_ptr().cast(), MAX_VALUE_BYTES as c_int)
        };
        let value = CStr::from_bytes_until_nul(&value).ok().filter(|_| status == sys::ESPANK_SUCCESS)?;
        Some(value.to_string_lossy().into_owned())
    }

    /// Sets or removes a variable of the job's environment, in slurmstepd.
    pub fn set_variable(&self, name: &str, value: Option<&str>) {
        let name = c_string(name);
        // SAFETY: the handle is live, and Slurm copies the NUL-terminated strings.
        unsafe {
            match value {
                Some(value) => sys::spank_setenv(self.0, name.as_ptr(), c_string(value).as_ptr(), 1),
                None => sys::spank_unsetenv(self.0, name.as_ptr()),
            }
        };
    }

    /// From a client: hands a value to the submit hook and, prefixed with `SPANK_`, to the prolog.
    pub fn send_with_job(&self, name: &str, value: &str) {
        // SAFETY: the handle is live, and Slurm copies the NUL-terminated strings.
        unsafe { sys::spank_job_control_setenv(self.0, c_string(name).as_ptr(), c_string(value).as_ptr(), 1) };
    }

    /// In a client's `init`. Slurm hands a job's options down in its environment, for its steps. A new
    /// job would take them for its own, over its comment.
    #[inline(always)]
    pub fn disinherit(&self, names: &[&str]) {
        // SAFETY: it only reads a global of Slurm's.
        let is_srun = unsafe { sys::spank_context() } == sys::S_CTX_LOCAL;
        if is_srun && client::has_variable("SLURM_JOB_ID") {
            return;
        }
        for name in names {
            // SAFETY: the client has yet to read its options, and changes its environment on this thread as it does.
            unsafe { client::remove_variable("SLURM_SPANK_", name) };
        }
    }

    /// Adds `--name=VALUE` to the clients. `check` may refuse the value.
    #[inline(always)]
    pub fn add_option(&self, name: &'static CStr, value: &'static CStr, usage: &'static CStr, check: OptionCallback) {
        let [name, arginfo, usage] = [name, value, usage].map(|text| text.as_ptr().cast_mut());
        let mut option = sys::spank_option { name, arginfo, usage, has_arg: 1, val: 0, cb: Some(check) };
        // SAFETY: the handle is live; Slurm copies the struct, and only reads its static strings.
        unsafe { sys::spank_option_register(self.0, &raw mut option) };
    }

    /// # Safety
    /// `T` is the type that spank.h gives for `item`, and zero bytes are a value of it.
    unsafe fn item<T>(&self, item: sys::spank_item_t) -> Option<T> {
        // SAFETY: the caller's promise, and the handle is live.
        unsafe {
            let mut value: T = std::mem::zeroed();
            (sys::spank_get_item(self.0, item, ptr::from_mut(&mut value)) == sys::ESPANK_SUCCESS).then_some(value)
        }
    }
}

/// The name under which the value of `--ra` or `--cf` travels with a job.
#[inline(always)]
pub fn option_variable(key: Key) -> &'static str {
    if key == Key::Ra { "_SLURM_SPANK_OPTION_ratio_ra" } else { "_SLURM_SPANK_OPTION_ratio_cf" }
}
