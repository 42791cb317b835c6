//! libslurm, through which the service talks to slurmdbd and slurmctld. Never for use inside Slurm's daemons.

mod array_trial;
mod controller;
mod dbd;
mod defaults;
mod list;
mod quick_ack;
mod rows;

use std::ffi::{CStr, OsString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{io, ptr};

use anyhow::{Context, anyhow};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_LOCAL};

pub use self::controller::Layout;
pub use self::dbd::{Dbd, Field, Standing, user_name};
pub(crate) use self::rows::rows_of;
use super::release::Release;
use super::sys;

#[derive(Clone, Debug, thiserror::Error)]
pub enum SlurmError {
    #[error("cannot load the libslurm of Slurm {built_for} ({cause}): install the build of slurm-ratio for your Slurm")]
    Missing { built_for: Release, cause: String },
    #[error("{daemon} does not answer: {cause}")]
    Failed { daemon: &'static str, cause: String },
    #[error("slurmdbd lets only root, SlurmUser and operators write records: run the service as SlurmUser")]
    Denied,
    #[error("slurmdbd would not store the record: {0}")]
    NotStored(&'static str),
}

type Pointer = *mut c_void;

/// Declares the functions and looks each up by its name. include/prototypes.c checks their types.
macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Libslurm {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Libslurm {
            fn bind(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: the build has checked these types, and the library stays loaded with its functions.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* _library: library }) }
            }
        }
    };
}

functions! {
    slurm_init: fn(*const c_char);
    slurm_strerror: fn(c_int) -> *const c_char;
    slurm_list_create: fn(Option<unsafe extern "C" fn(Pointer)>) -> Pointer;
    slurm_list_append: fn(Pointer, Pointer);
    slurm_list_destroy: fn(Pointer);
    slurm_list_iterator_create: fn(Pointer) -> Pointer;
    slurm_list_next: fn(Pointer) -> Pointer;
    slurm_list_iterator_destroy: fn(Pointer);
    slurmdb_connection_get: fn(*mut u16) -> Pointer;
    slurmdb_connection_commit: fn(Pointer, bool) -> c_int;
    slurmdb_connection_close: fn(*mut Pointer) -> c_int;
    slurmdb_jobs_get: fn(Pointer, *mut sys::slurmdb_job_cond_t) -> Pointer;
    slurmdb_job_modify: fn(Pointer, *mut sys::slurmdb_job_cond_t, *mut sys::slurmdb_job_rec_t) -> Pointer;
    slurmdb_users_get: fn(Pointer, *mut sys::slurmdb_user_cond_t) -> Pointer;
    slurmdb_associations_get: fn(Pointer, *mut sys::slurmdb_assoc_cond_t) -> Pointer;
    slurmdb_qos_get: fn(Pointer, *mut sys::slurmdb_qos_cond_t) -> Pointer;
    slurmdb_tres_get: fn(Pointer, *mut sys::slurmdb_tres_cond_t) -> Pointer;
    slurm_load_partitions: fn(libc::time_t, *mut *mut sys::partition_info_msg_t, u16) -> c_int;
    slurm_free_partition_info_msg: fn(*mut sys::partition_info_msg_t);
    slurm_load_node: fn(libc::time_t, *mut *mut sys::node_info_msg_t, u16) -> c_int;
    slurm_free_node_info_msg: fn(*mut sys::node_info_msg_t);
    slurm_load_job_user: fn(*mut *mut sys::job_info_msg_t, u32, u16) -> c_int;
    slurm_free_job_info_msg: fn(*mut sys::job_info_msg_t);
    slurm_init_job_desc_msg: fn(*mut sys::job_desc_msg_t);
    slurm_update_job2: fn(*mut sys::job_desc_msg_t, *mut *mut sys::job_array_resp_msg_t) -> c_int;
    slurm_free_job_array_resp: fn(*mut sys::job_array_resp_msg_t);
}

impl Libslurm {
    /// Loads and initialises it once. libslurm ends the process if it dislikes slurm.conf.
    pub fn get() -> Result<&'static Self, SlurmError> {
        static LOADED: OnceLock<Result<Libslurm, SlurmError>> = OnceLock::new();
        let loaded = LOADED.get_or_init(|| {
            let slurm = Self::load().map_err(missing)?;
            // SAFETY: null stands for the usual slurm.conf, and this runs once, outside Slurm's daemons.
            unsafe { (slurm.slurm_init)(ptr::null()) };
            match Release::running().filter(|found| !found.has_layouts_of(Release::BUILT_FOR)) {
                Some(found) => Err(missing(anyhow!("this is {found}, whose structures differ"))),
                None => Ok(slurm),
            }
        });
        loaded.as_ref().map_err(Clone::clone)
    }

    /// Whether it can be loaded. This reads no slurm.conf, and so never ends the process.
    pub(crate) fn check() -> Result<(), SlurmError> {
        Self::load().map(std::mem::forget).map_err(missing)
    }

    /// Public structs change with each major release, and so does the number in libslurm's name.
    ///
    /// Slurm's slurmdbd plugin needs symbols that only libslurmfull exports, some of them just when a
    /// connection breaks, and the loader then ends the process. So libslurm serves to find the
    /// libslurmfull of its release, which has the same public functions and is what sacct uses.
    fn load() -> anyhow::Result<Self> {
        let name = format!("libslurm.so.{}", Release::BUILT_FOR.library_number());
        let built_beside = ["lib64", "lib"].map(|folder| Path::new(env!("SLURM_PREFIX")).join(folder).join(&name));
        let public = built_beside.into_iter().find(|path| path.exists()).unwrap_or_else(|| name.into());
        let public = Self::open(&public, RTLD_LOCAL)?.file().context("its folder is unknown")?;
        let beside = ["slurm", "slurm-wlm"].map(|folder| public.with_file_name(folder).join("libslurmfull.so"));
        // Slurm's plugins find its symbols in the global scope. It has to find its own first, since its
        // `error` would otherwise be the C library's, which exits.
        Self::open(beside.iter().find(|full| full.exists()).unwrap_or(&public), RTLD_GLOBAL | libc::RTLD_DEEPBIND)
    }

    fn open(path: &Path, scope: c_int) -> anyhow::Result<Self> {
        // SAFETY: loading libslurm runs nothing that needs set-up.
        Ok(Self::bind(unsafe { Library::open(Some(path), RTLD_LAZY | scope) }?)?)
    }

    fn file(&self) -> Option<PathBuf> {
        let mut found = MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: on success dladdr has filled in the struct, whose name lives as long as the library.
        unsafe {
            let known = libc::dladdr(self.slurm_init as *const c_void, found.as_mut_ptr()) != 0;
            known.then(|| OsString::from_vec(bytes(found.assume_init().dli_fname)).into())
        }
    }

    /// The failure that libslurm has just left in `errno`.
    fn failure(&self, daemon: &'static str) -> SlurmError {
        match last_error() {
            sys::ESLURM_ACCESS_DENIED => SlurmError::Denied,
            0 => SlurmError::Failed { daemon, cause: "no connection".into() },
            // SAFETY: it gives a static string for any number.
            code => SlurmError::Failed { daemon, cause: unsafe { text((self.slurm_strerror)(code as c_int)) } },
        }
    }
}

fn missing(cause: anyhow::Error) -> SlurmError {
    SlurmError::Missing { built_for: Release::BUILT_FOR, cause: format!("{cause:#}") }
}

fn last_error() -> u32 {
    io::Error::last_os_error().raw_os_error().unwrap_or(0) as u32
}

/// Empty for null.
///
/// # Safety
/// `string` is null or NUL-terminated.
unsafe fn bytes(string: *const c_char) -> Vec<u8> {
    // SAFETY: the caller's promise.
    if string.is_null() { Vec::new() } else { unsafe { CStr::from_ptr(string) }.to_bytes().to_vec() }
}

/// # Safety
/// As for [`bytes`].
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { super::host::text(string) }.unwrap_or_default().into_owned()
}
