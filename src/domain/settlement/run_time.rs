//! How long an attempt ran, by the clocks of its nodes.

use crate::domain::accounting::Attempt;
use crate::domain::receipt::Share;

/// A job runs on for two seconds after Slurm has called it suspended, and Slurm's times are whole seconds.
const NOTICE_SECONDS: f64 = 3.0;

/// The longest over its nodes. A suspension that one saw holds for all: where nothing was launched, slurmd waits ten
/// seconds before it suspends a job.
pub(super) fn of_shares<'a>(shares: impl Iterator<Item = &'a Share> + Clone, attempt: &Attempt) -> f64 {
    // A clock that steps forward looks like a suspension, but Slurm knows of none.
    let most_seen = shares.clone().map(suspension_seen).fold(0.0, f64::max).min(attempt.suspended_seconds);
    let ran =
        |share: &Share| on_node(share, attempt).min(share.seconds - (most_seen - suspension_seen(share)).max(0.0));
    shares.map(ran).fold(0.0, f64::max)
}

fn suspension_seen(share: &Share) -> f64 {
    (share.end.at.seconds_since(share.start.at) - share.seconds).max(0.0)
}

/// A share's seconds leave out the suspension that its node saw. That is nearer the truth than Slurm's count, unless
/// the node missed most of it: it had no step to watch, or ran the first release under cgroup v2.
fn on_node(share: &Share, attempt: &Attempt) -> f64 {
    let seen = suspension_seen(share);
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
