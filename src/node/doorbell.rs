//! The pipe through which whoever fills the outbox wakes the courier.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;

use super::Folder;

pub struct Doorbell(Option<File>);

impl Doorbell {
    pub fn open(folder: &Folder) -> Self {
        let _ = nix::unistd::mkfifo(&folder.doorbell(), Mode::S_IRUSR | Mode::S_IWUSR);
        Self(open(folder, true).ok())
    }

    pub fn wait(&mut self, at_most: Duration) {
        let Some(pipe) = &mut self.0 else { return std::thread::sleep(at_most.min(Duration::from_secs(1))) };
        let _ = poll(
            &mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)],
            PollTimeout::try_from(at_most).unwrap_or(PollTimeout::MAX),
        );
        let _ = pipe.read(&mut [0; 4096]);
    }
}

pub fn ring(folder: &Folder) {
    // Opened for reading too, since a write to a pipe with no reader would kill this process.
    let _ = open(folder, true).and_then(|mut pipe| pipe.write(b"!"));
}

/// Whether slurmd's courier is listening: a pipe opens for writing only while it has a reader.
pub fn is_heard(folder: &Folder) -> bool {
    open(folder, false).is_ok()
}

fn open(folder: &Folder, to_read: bool) -> io::Result<File> {
    OpenOptions::new().read(to_read).write(true).custom_flags(libc::O_NONBLOCK).open(folder.doorbell())
}
