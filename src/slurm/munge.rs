//! MUNGE, which tells who sent a message. libmunge is loaded on first use, so that no sbatch pays for it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{ptr, slice};

use libloading::Library;

const LIBRARY: &str = "libmunge.so.2";
const MUNGE_OPT_SOCKET: c_int = 8;
const EMUNGE_SUCCESS: c_int = 0;

#[derive(Clone, Debug, thiserror::Error)]
pub enum MungeError {
    #[error("cannot load {LIBRARY} ({0}): install MUNGE")]
    Missing(String),
    #[error("MUNGE: {0}")]
    Failed(String),
}

/// What a credential vouches for.
#[derive(Debug)]
pub struct Vouched {
    pub uid: u32,
    pub payload: Vec<u8>,
}

/// The way to this host's munged.
#[derive(Clone, Debug)]
pub struct Munge {
    socket: Option<PathBuf>,
}

impl Munge {
    /// None is MUNGE's default socket.
    pub fn new(socket: Option<PathBuf>) -> Self {
        Self { socket }
    }

    pub fn encode(&self, payload: &[u8]) -> Result<Vec<u8>, MungeError> {
        let context = self.context()?;
        let length = c_int::try_from(payload.len()).map_err(failed)?;
        let mut credential = Allocation(ptr::null_mut());
        // SAFETY: the context is live, the payload holds `length` bytes, and the first pointer is writable.
        let status = unsafe { (context.api.encode)(&mut credential.0, context.raw, payload.as_ptr(), length) };
        context.check(status)?;
        // SAFETY: on success libmunge has left a NUL-terminated string there.
        Ok(unsafe { CStr::from_ptr(credential.0) }.to_bytes().to_vec())
    }

    /// Fails for a credential that is forged, expired, or was decoded on this host before.
    pub fn decode(&self, credential: &[u8]) -> Result<Vouched, MungeError> {
        let context = self.context()?;
        let credential = CString::new(credential).map_err(|_| failed("Invalid credential"))?;
        let mut payload = Allocation(ptr::null_mut());
        let (mut length, mut uid, mut gid) = (0, u32::MAX, u32::MAX);
        // SAFETY: the context is live, the credential is NUL-terminated, and the other pointers are writable.
        let status = unsafe {
            (context.api.decode)(credential.as_ptr(), context.raw, &mut payload.0, &mut length, &mut uid, &mut gid)
        };
        context.check(status)?;
        let payload = match usize::try_from(length) {
            // SAFETY: libmunge has left `length` bytes at this non-null address.
            Ok(length) if !payload.0.is_null() => unsafe { slice::from_raw_parts(payload.0.cast(), length) }.to_vec(),
            _ => Vec::new(),
        };
        Ok(Vouched { uid, payload })
    }

    /// A context is not thread-safe, so each call has its own.
    fn context(&self) -> Result<Context, MungeError> {
        static API: OnceLock<Result<Api, MungeError>> = OnceLock::new();
        let loaded = API.get_or_init(|| Api::load().map_err(|cause| MungeError::Missing(cause.to_string())));
        let api = loaded.as_ref().map_err(Clone::clone)?;
        // SAFETY: it takes no argument.
        let raw = unsafe { (api.create)() };
        if raw.is_null() {
            return Err(failed("Out of memory"));
        }
        let context = Context { api, raw };
        if let Some(socket) = &self.socket {
            let socket = CString::new(socket.as_os_str().as_bytes()).map_err(failed)?;
            // SAFETY: this option takes one string, which libmunge copies.
            context.check(unsafe { (api.set)(raw, MUNGE_OPT_SOCKET, socket.as_ptr()) })?;
        }
        Ok(context)
    }
}

fn failed(cause: impl ToString) -> MungeError {
    MungeError::Failed(cause.to_string())
}

struct Api {
    create: unsafe extern "C" fn() -> *mut c_void,
    destroy: unsafe extern "C" fn(*mut c_void),
    set: unsafe extern "C" fn(*mut c_void, c_int, ...) -> c_int,
    explain: unsafe extern "C" fn(*mut c_void) -> *const c_char,
    encode: unsafe extern "C" fn(*mut *mut c_char, *mut c_void, *const u8, c_int) -> c_int,
    decode: unsafe extern "C" fn(*const c_char, *mut c_void, *mut *mut c_char, *mut c_int, *mut u32, *mut u32) -> c_int,
    _library: Library,
}

impl Api {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: libmunge has no initialiser, these are the types of its ABI 2, and it stays loaded with them.
        unsafe {
            let library = Library::new(LIBRARY)?;
            Ok(Self {
                create: *library.get(c"munge_ctx_create")?,
                destroy: *library.get(c"munge_ctx_destroy")?,
                set: *library.get(c"munge_ctx_set")?,
                explain: *library.get(c"munge_ctx_strerror")?,
                encode: *library.get(c"munge_encode")?,
                decode: *library.get(c"munge_decode")?,
                _library: library,
            })
        }
    }
}

struct Context {
    api: &'static Api,
    raw: *mut c_void,
}

impl Context {
    fn check(&self, status: c_int) -> Result<(), MungeError> {
        if status == EMUNGE_SUCCESS {
            return Ok(());
        }
        // SAFETY: the context is live, and owns the string until its next use.
        let cause = unsafe { (self.api.explain)(self.raw).as_ref().map(|text| CStr::from_ptr(text)) };
        Err(cause.map_or_else(|| failed(format!("error {status}")), |cause| failed(cause.to_string_lossy())))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is live, and is not used again.
        unsafe { (self.api.destroy)(self.raw) }
    }
}

/// Memory from libmunge, which it may hand out even when a call fails.
struct Allocation(*mut c_char);

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the pointer is null or came from malloc, and is not used again.
        unsafe { libc::free(self.0.cast()) }
    }
}
