//! The file through which a running job reports results. It belongs to the job's owner, so that
//! `sratio tag` needs no service and no rights, and its text is trusted no more than a comment.

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use super::{Folder, NodeError};
use crate::clock;
use crate::domain::tags::{MAX_TAG_BYTES, reports};

/// Tells a job's tasks where the file is.
pub const VARIABLE: &str = "SRATIO_RESULTS";

fn path(folder: &Folder, job: u32) -> PathBuf {
    folder.results().join(job.to_string())
}

pub(super) fn create(folder: &Folder, job: u32, uid: u32) -> Result<PathBuf, NodeError> {
    let path = path(folder, job);
    let file = open_plain(OpenOptions::new().append(true).create(true).mode(0o600), &path);
    file.and_then(|file| fchown(file, Some(uid), None)).map_err(NodeError::at(&path))?;
    Ok(path)
}

pub(super) fn read(folder: &Folder, job: u32) -> String {
    let text =
        open_plain(OpenOptions::new().read(true), &path(folder, job)).and_then(|file| head(&file)).unwrap_or_default();
    reports::merge([text.as_str()])
}

pub(super) fn remove(folder: &Folder, job: u32) {
    let _ = fs::remove_file(path(folder, job));
}

/// Adds `reported` to what the job has said so far. Tasks may call it at the same time.
pub fn add(path: &Path, reported: &str) -> io::Result<()> {
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    file.lock()?;
    let earlier = head(&file)?;
    let merged = reports::add(&earlier, reported, clock::now().wall);
    // One write that covers the old text, so that a kill leaves no half of either.
    file.write_all_at(format!("{merged:width$}", width = earlier.len()).as_bytes(), 0)
}

/// A job of root's can put anything in the file's place, and the reader holds the ledger's lock.
fn open_plain(options: &mut OpenOptions, path: &Path) -> io::Result<fs::File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

fn head(file: &fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_TAG_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
