//! The little that the library asks of sbatch, srun and salloc, of the C library alone.
//!
//! They load it at every start, and then pay for each part of its file that they touch. So their whole way through
//! it is inlined into the exports, and calls nothing of Rust's standard library.

use std::ffi::{CStr, c_char};

/// With its NUL, and far above any of ours.
const MAX_NAME_BYTES: usize = 64;

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
}

/// A client under another name only takes the longer way.
#[inline(always)]
pub fn is_this_process() -> bool {
    // SAFETY: the C library points it at a NUL-terminated string before any plugin loads.
    matches!(unsafe { CStr::from_ptr(program_invocation_short_name) }.to_bytes(), b"sbatch" | b"srun" | b"salloc")
}

#[inline(always)]
pub fn has_variable(name: &str) -> bool {
    // SAFETY: the name is NUL-terminated, and the value is not read.
    c_name("", name).is_some_and(|name| !unsafe { libc::getenv(name.as_ptr().cast()) }.is_null())
}

/// # Safety
/// No other thread uses the environment.
#[inline(always)]
pub unsafe fn remove_variable(prefix: &str, name: &str) {
    if let Some(name) = c_name(prefix, name) {
        // SAFETY: the name is NUL-terminated, and otherwise the caller's promise.
        unsafe { libc::unsetenv(name.as_ptr().cast()) };
    }
}

#[inline(always)]
fn c_name(prefix: &str, name: &str) -> Option<[u8; MAX_NAME_BYTES]> {
    let mut joined = [0; MAX_NAME_BYTES];
    let (start, rest) = joined[..MAX_NAME_BYTES - 1].split_at_mut_checked(prefix.len())?;
    start.copy_from_slice(prefix.as_bytes());
    rest.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
    Some(joined)
}
