//! Each step listens on a socket of root's, for what nobody can see from outside it.
//!
//! A job that Slurm has suspended looks like one that its owner has stopped, who still holds the cores. And a
//! slurmstepd in a pid namespace of its job's has no pid that means anything to another process.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;

use super::Folder;
use super::usage::{Steps, Testimony};
use crate::domain::ledger::{Entry, Ledger};

/// The asker holds the ledger's lock, and asks again at its next sample.
const PATIENCE: Duration = Duration::from_millis(50);
/// Set in the key of a step that is outside slurmd's pid namespace. No pid is that large.
const APART: u32 = 1 << 30;

pub struct Witness(UnixListener);

impl Witness {
    /// Call it as root, before the step enters the ledger.
    pub fn listen(folder: &Folder, key: u32) -> io::Result<Self> {
        let path = socket(folder, key);
        let _ = fs::remove_file(&path);
        UnixListener::bind(path).map(Self)
    }

    /// Waits for one question. False if no more can come.
    pub fn answer(&self, is_suspended: impl Fn() -> Option<bool>) -> bool {
        let tell = |mut asker: UnixStream| is_suspended().map(|answer| asker.write(&[answer.into()]));
        self.0.accept().map(|(asker, _)| tell(asker)).is_ok()
    }
}

/// The node's steps, as this process can see them.
pub struct View<'a> {
    pub folder: &'a Folder,
    pub is_beside_slurmd: bool,
}

impl View<'_> {
    /// What this process's step is known by in the ledger. `id` is Slurm's for it.
    pub fn own_key(&self, job: u32, id: u32) -> u32 {
        let name = crc32fast::hash([job, id].map(u32::to_le_bytes).as_flattened());
        if self.is_beside_slurmd { std::process::id() } else { APART | (name % APART) }
    }

    /// True unless it is known to be gone.
    pub fn is_alive(&self, key: u32) -> bool {
        if key & APART != 0 {
            return !self.connect(key).is_err_and(|cause| is_nobody(&cause));
        }
        !self.is_beside_slurmd || kill(Pid::from_raw(key.cast_signed()), None) != Err(Errno::ESRCH)
    }

    /// A step is not root as it ends, and so cannot remove its own socket.
    pub fn remove_stale(&self, ledger: &Ledger) {
        let sockets = self.folder.steps().read_dir().into_iter().flatten().flatten();
        for key in sockets.filter_map(|socket| socket.file_name().to_str()?.parse().ok()) {
            let is_listed = ledger.jobs().any(|(_, entry)| entry.step(key).is_some());
            if !is_listed && self.connect(key).is_err_and(|cause| is_nobody(&cause)) {
                let _ = fs::remove_file(socket(self.folder, key));
            }
        }
    }

    fn connect(&self, key: u32) -> io::Result<UnixStream> {
        // mio connects without waiting, where a stopped slurmstepd's full queue would hold std for good.
        Ok(OwnedFd::from(mio::net::UnixStream::connect(socket(self.folder, key))?).into())
    }

    fn hear(&self, key: u32) -> io::Result<bool> {
        let (mut stream, mut answer) = (self.connect(key)?, [0]);
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.read_exact(&mut answer).map(|()| answer != [0])
    }
}

impl Steps for View<'_> {
    fn sees_processes(&self) -> bool {
        self.is_beside_slurmd
    }

    fn pid(&self, key: u32) -> Option<u32> {
        if key & APART == 0 {
            return Some(key);
        }
        let peer = getsockopt(&self.connect(key).ok()?, sockopt::PeerCredentials).ok()?;
        u32::try_from(peer.pid()).ok().filter(|&pid| pid > 0)
    }

    fn ask(&self, entry: &Entry) -> Testimony {
        for step in &entry.steps {
            match self.hear(step.pid) {
                Ok(true) => return Testimony::Suspended,
                Ok(false) => return Testimony::NotSuspended,
                Err(cause) if is_nobody(&cause) || cause.kind() == ErrorKind::UnexpectedEof => {}
                Err(_) => return Testimony::Unheard,
            }
        }
        Testimony::Nobody
    }
}

pub fn pid_namespace() -> Option<u64> {
    fs::metadata("/proc/self/ns/pid").ok().map(|namespace| namespace.ino())
}

fn is_nobody(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

fn socket(folder: &Folder, key: u32) -> PathBuf {
    folder.steps().join(key.to_string())
}
