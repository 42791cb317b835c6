//! Waits for a file's lock, but not for ever.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::NodeError;

pub(super) fn take(file: &File, path: &Path, has_waited_enough: impl Fn(Duration) -> bool) -> Result<(), NodeError> {
    let began = Instant::now();
    let mut pause = Duration::from_micros(100);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(cause)) => return Err(NodeError::at(path)(cause)),
            Err(TryLockError::WouldBlock) if has_waited_enough(began.elapsed()) => {
                return Err(NodeError::Locked { path: path.into() });
            }
            Err(TryLockError::WouldBlock) => sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(10));
    }
}
