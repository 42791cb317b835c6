//! Tells the runs of a scrontab entry, which Slurm requeues under one id, from the attempts of one job.
//!
//! slurmdbd keeps no flag for them, and slurmctld's goes with the entry. But they have no command line, and each is put
//! off until a whole minute. Any other requeue puts a job off by the life of a credential.

use super::Row;
use super::matching::Run;
use crate::domain::job::Outcome;
use crate::domain::time::Timestamp;

/// `runs` are all of one id, oldest first. A run that was interrupted and requeued goes on in its next attempt.
pub(super) fn mark(runs: &mut [Run<'_>]) {
    let (mut is_entry, mut earlier) = (false, None::<&mut Run<'_>>);
    for run in runs {
        if earlier.as_ref().is_none_or(|earlier| !run.attempt.continues(&earlier.attempt)) {
            is_entry = due(run.row).is_some();
        }
        let requeued = earlier.filter(|earlier| earlier.attempt.outcome == Outcome::Requeued);
        run.due = due(run.row).filter(|_| is_entry);
        if let Some(finished) = requeued.filter(|_| run.due.is_some()) {
            finished.attempt.outcome = finished.row.script_outcome;
        }
        earlier = Some(run);
    }
}

fn due(row: &Row) -> Option<Timestamp> {
    let is_put_off = row.attempt.submit.is_some_and(|submit| submit < row.eligible);
    (!row.has_command_line && row.array.is_none() && is_put_off && row.eligible.seconds() % 60 == 0)
        .then_some(row.eligible)
}
