//! The C library's allocator, in a process of our own.

use std::ffi::c_int;

const LARGE_BYTES: c_int = 1 << 20;

/// Gives large blocks back to the system as they are freed. Left alone, glibc lets each thread keep as much as it once
/// needed, so that the threads' peaks add up.
pub(crate) fn return_large_blocks() {
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, LARGE_BYTES), (libc::M_TRIM_THRESHOLD, 2 * LARGE_BYTES)] {
        // SAFETY: it takes two numbers, and changes nothing that is allocated already.
        unsafe { libc::mallopt(setting, bytes) };
    }
}
