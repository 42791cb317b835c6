//! Slurm's own word on whether it has suspended a job, which only a slurmstepd has.
//!
//! From outside, a job that Slurm has suspended looks like one that its owner has stopped, who still holds the cores.
//! So each step listens on a socket of root's, and is asked when its job looks stopped.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, os};

use super::Folder;
use crate::domain::ledger::{Entry, Ledger};

/// The asker holds the ledger's lock, and asks again at its next sample.
const PATIENCE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Testimony {
    Suspended,
    NotSuspended,
    /// A step listens, but cannot be heard just now.
    Unheard,
    /// No step listens: they are of the first release, or their Slurm does not tell.
    Nobody,
}

pub struct Witness(UnixListener);

impl Witness {
    /// Call it as root, once the step is in the ledger.
    pub fn listen(folder: &Folder, job: u32, pid: u32) -> io::Result<Self> {
        let path = socket(folder, job, pid);
        let _ = fs::remove_file(&path);
        UnixListener::bind(path).map(Self)
    }

    /// Waits for one question. False if no more can come.
    pub fn answer(&self, is_suspended: impl Fn() -> bool) -> bool {
        self.0.accept().map(|(mut asker, _)| drop(asker.write(&[is_suspended().into()]))).is_ok()
    }
}

pub fn ask(folder: &Folder, job: u32, entry: &Entry) -> Testimony {
    for step in &entry.steps {
        match hear(socket(folder, job, step.pid)) {
            Ok(0) => return Testimony::NotSuspended,
            Ok(_) => return Testimony::Suspended,
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {}
            Err(_) => return Testimony::Unheard,
        }
    }
    Testimony::Nobody
}

/// A step is not root as it ends, and so cannot remove its own.
pub fn remove_stale(folder: &Folder, ledger: &Ledger) {
    let is_live = |name: &str| {
        let (job, pid) = name.split_once('.')?;
        ledger.job(job.parse().ok()?)?.step(pid.parse().ok()?)
    };
    for socket in folder.steps().read_dir().into_iter().flatten().flatten() {
        if socket.file_name().to_str().and_then(is_live).is_none() {
            let _ = fs::remove_file(socket.path());
        }
    }
}

fn hear(path: PathBuf) -> io::Result<u8> {
    // mio connects without waiting, where a stopped slurmstepd's full queue would hold std for good.
    let mut stream = UnixStream::from(os::fd::OwnedFd::from(mio::net::UnixStream::connect(path)?));
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut answer = [0];
    stream.read_exact(&mut answer).map(|()| answer[0])
}

fn socket(folder: &Folder, job: u32, pid: u32) -> PathBuf {
    folder.steps().join(format!("{job}.{pid}"))
}
