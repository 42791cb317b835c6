//! A socket on which slurmd tells a job's owner what the job has drawn on this node, with or without the service.
//!
//! The question is the job's id, in four bytes. The answer is a pulse that holds only that job, or none.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};

use super::Folder;
use crate::domain::live::{Progress, Pulse};

const QUESTION_PATIENCE: Duration = Duration::from_millis(50);
const ANSWER_PATIENCE: Duration = Duration::from_secs(2);
/// So that nobody can keep the ledger locked by asking.
const PAUSE: Duration = Duration::from_millis(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub struct Inquiries(UnixListener);

impl Inquiries {
    pub fn open(folder: &Folder) -> io::Result<Self> {
        let path = folder.inquiries();
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o666))?;
        Ok(Self(listener))
    }

    /// Waits for one question. `measure` gives the node's name, and the job as it is now.
    pub fn answer(&self, measure: impl FnOnce(u32) -> Option<(String, Progress)>) {
        let Ok((mut asker, _)) = self.0.accept() else { return sleep(PAUSE_AFTER_FAILURE) };
        let tell = move || -> io::Result<()> {
            let (uid, mut job) = (getsockopt(&asker, sockopt::PeerCredentials)?.uid(), [0; 4]);
            asker.set_read_timeout(Some(QUESTION_PATIENCE))?;
            asker.read_exact(&mut job)?;
            let own = measure(u32::from_le_bytes(job)).filter(|(_, progress)| uid == 0 || uid == progress.uid);
            let pulse = own.map(|(node, progress)| Pulse { node, jobs: vec![progress.coarse()], ..Pulse::default() });
            asker.set_nonblocking(true)?;
            asker.write_all(&serde_json::to_vec(&pulse.unwrap_or_default())?)
        };
        let _ = tell();
        sleep(PAUSE);
    }

    /// Ends a wait in [`Self::answer`].
    pub fn wake(folder: &Folder) {
        let _ = mio::net::UnixStream::connect(folder.inquiries());
    }
}

/// From inside a job, which knows the node's folder by its `results` file.
pub(crate) fn ask(results: &Path, job: u32) -> io::Result<Pulse> {
    let mut stream = UnixStream::connect(Folder::of_results(results).ok_or(io::ErrorKind::NotFound)?.inquiries())?;
    stream.set_read_timeout(Some(ANSWER_PATIENCE))?;
    stream.write_all(&job.to_le_bytes())?;
    Ok(serde_json::from_reader(io::BufReader::new(stream.take(MAX_ANSWER_BYTES)))?)
}
