//! Upgrades the database, and keeps the log and systemd informed meanwhile.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use sd_notify::NotifyState;

use super::notify;
use crate::store::{self, Store, StoreError, UpgradeProgress};

/// An hour, since there is no news while a large file is being flushed to a slow disk.
const GRACE_MICROSECONDS: u32 = 3_600_000_000;

/// `stop` calls it off, which leaves the database as it was.
pub fn upgrade_database(state_dir: &Path, stop: &AtomicBool) -> Result<(), StoreError> {
    Store::upgrade(&state_dir.join(store::FILE_NAME), &mut |progress| {
        log::info!("{progress}");
        let status = if let UpgradeProgress::Working { .. } = progress { progress.to_string() } else { String::new() };
        notify(NotifyState::Status(&status));
        notify(NotifyState::ExtendTimeoutUsec(GRACE_MICROSECONDS));
        if stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
}
