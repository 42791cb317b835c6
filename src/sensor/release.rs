//! An admin's request that slurmd let go of NVIDIA's driver, which refuses resets, MIG changes and unloading while
//! it has a client. The request is a file beside the feeds, whose time of change is when it runs out.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use super::feed::FeedReader;
use super::nvml;

/// What stands in the feed in place of readings.
pub(super) const RELEASED: &str = "the GPUs are released for maintenance, until a job starts at the latest";
/// Longer than the longest `sample-seconds`.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error("cannot use {}: {cause}; run this as root on the node, and give --node if slurmd has -N", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("a job is running on this node: drain it, and try again when it is empty")]
    Busy,
    #[error("slurmd has not released the GPUs within {} s: check that it runs, and its log", PATIENCE.as_secs())]
    NoAnswer,
}

pub(super) struct ReleaseRequest(PathBuf);

impl ReleaseRequest {
    pub fn among(feed_dir: &Path) -> Self {
        Self(feed_dir.join("release"))
    }

    /// None where there is no request, and false for one that has run out.
    pub fn stands(&self) -> Option<bool> {
        Some(self.0.metadata().ok()?.modified().ok()? > SystemTime::now())
    }

    pub fn withdraw(&self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Waits until slurmd has let go. False where it never used the driver. A `time` of zero ends a release.
pub fn release_gpus(feed_dir: &Path, time: Duration) -> Result<bool, ReleaseError> {
    let failed = |cause| ReleaseError::File { path: feed_dir.into(), cause };
    let request = ReleaseRequest::among(feed_dir);
    File::create(&request.0).and_then(|file| file.set_modified(SystemTime::now() + time)).map_err(failed)?;
    let mut feed = FeedReader::open(feed_dir, nvml::FAMILY);
    let is_used = feed_dir.join(nvml::FAMILY).exists();
    let deadline = Instant::now() + PATIENCE;
    while is_used && !time.is_zero() {
        let mut seen = feed.latest().unwrap_or_default().observations.into_iter();
        if request.stands().is_none() {
            return Err(ReleaseError::Busy);
        } else if seen.any(|seen| seen.reading.is_err_and(|cause| cause == RELEASED)) {
            break;
        } else if Instant::now() > deadline {
            request.withdraw();
            return Err(ReleaseError::NoAnswer);
        }
        sleep(Duration::from_millis(50));
    }
    Ok(is_used)
}
