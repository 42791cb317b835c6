//! How long an attempt ran, by the clocks of its nodes.

use crate::domain::accounting::Attempt;
use crate::domain::receipt::Share;

/// A job runs on for two seconds after Slurm has called it suspended, and Slurm's times are whole seconds.
const NOTICE_SECONDS: f64 = 3.0;

/// A share's seconds leave out the suspension that its node saw. That is nearer the truth than Slurm's count, unless
/// the node missed most of it: it had no step to watch, or ran the first release under cgroup v2.
pub(super) fn on_node(share: &Share, attempt: &Attempt) -> f64 {
    let seen = (share.end.at.seconds_since(share.start.at) - share.seconds).max(0.0);
    let missed = attempt.suspended_seconds - seen;
    // A row whose resumption was lost holds a date in place of the seconds.
    let is_duration = attempt.suspended_seconds <= attempt.end.seconds_since(attempt.start);
    if is_duration && missed > seen.max(NOTICE_SECONDS) {
        // A clock that steps back hides what the node saw, so Slurm's own run time is the floor.
        (share.seconds - missed).max(attempt.seconds().min(share.seconds))
    } else {
        share.seconds
    }
}
