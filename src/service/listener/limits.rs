//! What clients may take of the service.

use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Descriptors kept back for the database, MUNGE and libslurm.
const RESERVED_FILES: u64 = 128;

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// For all requests that are coming in or being worked on.
    pub request_bytes: usize,
    /// For all unread replies but the newest: those in memory, and those in files.
    pub reply_bytes: u64,
    pub reply_file_bytes: u64,
    pub read_patience: Duration,
    pub write_patience: Duration,
    /// With every place taken, a client that has had this long gives way to a new one.
    pub crowded_patience: Duration,
}

impl Limits {
    pub const USUAL: Self = Self {
        connections: 2048,
        request_bytes: 32 << 20,
        reply_bytes: 16 << 20,
        reply_file_bytes: 256 << 20,
        read_patience: Duration::from_secs(10),
        write_patience: Duration::from_secs(60),
        crowded_patience: Duration::from_secs(1),
    };

    /// Raises the process's limit on open files, and makes do with fewer connections where it cannot.
    pub fn claim_files(self) -> nix::Result<Self> {
        let (_, allowed) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let files = allowed.min(self.connections as u64 + RESERVED_FILES);
        setrlimit(Resource::RLIMIT_NOFILE, files, allowed)?;
        Ok(Self { connections: files.saturating_sub(RESERVED_FILES).max(1) as usize, ..self })
    }
}
