//! Tells the runs of a scrontab entry, which Slurm requeues under one id, from the attempts of one job.
//!
//! slurmdbd keeps no flag for them, and slurmctld's goes with the entry. But they have no command line, and each is put
//! off until a whole minute. Any other requeue puts a job off by the life of a credential. A script that Slurm runs
//! again because it succeeded, as under `RequeueExit=0`, makes such runs too.

use super::run::Run;
use super::{Filed, Row};
use crate::domain::job::Outcome;
use crate::domain::time::Timestamp;

/// For how long after its end a run's row is read again. A slurmctld that is killed may still rewrite it.
const REREAD_SECONDS: f64 = 600.0;

/// `runs` are all of one id, oldest first. A run that was interrupted and requeued goes on in its next attempt.
pub(super) fn mark(runs: &mut [Run<'_>]) {
    let (mut is_entry, mut earlier) = (false, None::<&mut Run<'_>>);
    for run in runs {
        if earlier.as_ref().is_none_or(|earlier| !run.attempt.continues(&earlier.attempt)) {
            is_entry = due(run.row).is_some();
        }
        let requeued = earlier.filter(|earlier| earlier.attempt.outcome == Outcome::Requeued);
        let is_repeat = requeued.as_ref().is_some_and(|earlier| has_succeeded(earlier.row));
        let repeated = run.attempt.submit.filter(|_| is_repeat).map(|submit| submit.max(run.row.eligible));
        run.due = due(run.row).filter(|_| is_entry).or(repeated);
        if let Some(finished) = requeued.filter(|_| run.due.is_some()) {
            finished.attempt.outcome = finished.row.script_outcome;
        }
        earlier = Some(run);
    }
}

fn has_succeeded(row: &Row) -> bool {
    row.is_requeued_on_success && row.script_outcome == Outcome::Completed
}

fn due(row: &Row) -> Option<Timestamp> {
    let is_put_off = row.attempt.submit.is_some_and(|submit| submit < row.eligible);
    (!row.has_command_line && row.array.is_none() && is_put_off && row.eligible.seconds() % 60 == 0)
        .then_some(row.eligible)
}

/// The latest submit time before which an entry's rows and receipts need not be read again. `settled` are the runs of
/// its oldest jobs, which await nothing, and `rest` the others.
pub(super) fn horizon(settled: &[Run<'_>], rest: &[Run<'_>], now: Timestamp) -> Option<Timestamp> {
    let opened = |filed: &&Filed| filed.receipt.opened;
    let mut first_from = vec![None; settled.len() + rest.len()];
    let mut first = None::<Timestamp>;
    for (slot, run) in first_from.iter_mut().rev().zip(settled.iter().chain(rest).rev()) {
        first = run.receipts.iter().map(opened).chain(first).min();
        *slot = first;
    }
    let (mut horizon, mut last_before) = (None, None);
    let old = settled.iter().take_while(|run| now.seconds_since(run.attempt.end) > REREAD_SECONDS);
    for ((earlier, run), first_from) in old.zip(settled.iter().chain(rest).skip(1)).zip(first_from.into_iter().skip(1))
    {
        last_before = earlier.receipts.iter().map(opened).chain(last_before).max();
        let submit = run.attempt.submit;
        // A node's clock may be off, and each receipt must stay on the side of its own run.
        let parts_receipts = last_before < submit && first_from.is_none_or(|first| Some(first) >= submit);
        if run.due.is_some() && parts_receipts {
            horizon = submit;
        }
    }
    horizon
}
