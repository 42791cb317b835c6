//! What a plugin borrows from the Slurm process that loaded it: the log, the allocator, the settings.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

use super::sys;

// Every Slurm process exports these, but no public header declares them.
unsafe extern "C" {
    static mut slurm_conf: sys::slurm_conf_t;
    fn slurm_xstrdup(text: *const c_char) -> *mut c_char;
    fn slurm_xfree(pointer: *mut *mut c_void);
    fn slurm_xrecalloc(
        pointer: *mut *mut c_void,
        count: usize,
        size: usize,
        clear: bool,
        may_fail: bool,
        file: *const c_char,
        line: c_int,
        function: *const c_char,
    ) -> *mut c_void;
}

/// Sends the `log` crate's records to Slurm's log.
pub struct SlurmLog {
    /// slurmstepd copies its errors into the job's output, where ours do not belong.
    pub errors_as_info: bool,
}

impl log::Log for SlurmLog {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let (write, format): (unsafe extern "C" fn(*const c_char, ...), _) = match record.level() {
            log::Level::Error | log::Level::Warn if self.errors_as_info => (sys::slurm_info, c"error: ratio: %s"),
            log::Level::Error | log::Level::Warn => (sys::slurm_error, c"ratio: %s"),
            log::Level::Info => (sys::slurm_info, c"ratio: %s"),
            log::Level::Debug | log::Level::Trace => (sys::slurm_debug, c"ratio: %s"),
        };
        let line = c_string(&crate::domain::text::printable(&record.args().to_string()));
        // SAFETY: the format takes exactly the one NUL-terminated string that is passed.
        unsafe { write(format.as_ptr(), line.as_ptr()) };
    }

    fn flush(&self) {}
}

/// `SlurmdSpoolDir` as this process knows it; None where Slurm has not passed it on.
pub fn spool_dir() -> Option<String> {
    // SAFETY: in slurmstepd the settings are in place before any plugin loads, and never change.
    unsafe { text(slurm_conf.slurmd_spooldir) }.map(Cow::into_owned)
}

/// In slurmstepd: whether Slurm has suspended the step. The function is looked up, since clients may lack it.
pub(crate) fn is_suspended() -> Option<bool> {
    // SAFETY: the name is NUL-terminated. From 22.05 to 26.05 the function takes nothing, and reads a flag under a
    // mutex of its own.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"acct_gather_suspend_test".as_ptr());
        std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> bool>>(found).map(|test| test())
    }
}

/// In slurmstepd: Linux's numbers for a list of Slurm's cores, as `task/cgroup` works them out for a job's cpuset.
pub(super) fn cpus_of_cores(cores: &str) -> Option<String> {
    type Convert = unsafe extern "C" fn(*mut c_char, *mut *mut c_char) -> c_int;
    let (mut cores, mut cpus) = (c_string(cores).into_bytes_with_nul(), std::ptr::null_mut());
    // SAFETY: the name is NUL-terminated. From 22.05 to 26.05 the function has this type, reads the map that slurmd
    // has sent before any plugin loads, and on success leaves a string from Slurm's allocator, which is ours.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"xcpuinfo_abs_to_mac".as_ptr());
        let status =
            std::mem::transmute::<*mut c_void, Option<Convert>>(found)?(cores.as_mut_ptr().cast(), &raw mut cpus);
        let list = text(cpus).filter(|_| status == 0).map(Cow::into_owned);
        replace_string(&mut cpus, None);
        list
    }
}

/// Bytes that are not UTF-8 become U+FFFD.
///
/// # Safety
/// `pointer` is null, or a NUL-terminated string that lives unchanged for `'a`.
pub unsafe fn text<'a>(pointer: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: not null, and otherwise the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy())
}

pub fn c_string(text: &str) -> CString {
    CString::new(text).or_else(|_| CString::new(text.replace('\0', ""))).unwrap_or_default()
}

/// Frees the string in `slot` and puts a copy of `text` there, both with Slurm's allocator.
///
/// # Safety
/// `slot` holds null or a string from Slurm's allocator that nothing else points to.
pub unsafe fn replace_string(slot: &mut *mut c_char, text: Option<&CStr>) {
    // SAFETY: the caller's promise. slurm_xfree leaves null behind, and slurm_xstrdup only reads.
    unsafe {
        slurm_xfree(std::ptr::from_mut(slot).cast());
        if let Some(text) = text {
            *slot = slurm_xstrdup(text.as_ptr());
        }
    }
}

/// Resizes an array of strings to `count` entries, the new ones null. False if memory is short.
///
/// # Safety
/// `array` holds null or an array from Slurm's allocator that nothing else points to.
pub unsafe fn resize_strings(array: &mut *mut *mut c_char, count: usize) -> bool {
    let (array, size) = (std::ptr::from_mut(array).cast(), size_of::<*mut c_char>());
    // SAFETY: the caller's promise; the two names are only for Slurm's log.
    !unsafe { slurm_xrecalloc(array, count, size, true, true, c"ratio".as_ptr(), 0, c"resize_strings".as_ptr()) }
        .is_null()
}
